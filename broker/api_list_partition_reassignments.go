package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/migrate"
	"github.com/weirmq/weir/protocol"
)

// listPartitionReassignments: null topics means all. Partitions that are unknown or at rest are left out.
func (n *Node) listPartitionReassignments(c *call, req *kmsg.ListPartitionReassignmentsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ListPartitionReassignmentsResponse)
	ctx, cancel := n.adminContext(c, req.TimeoutMillis)
	defer cancel()
	image, err := n.currentImage(ctx) // Tools take absence from the list for completion.
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = protocol.CodeOf(err), protocol.MessageOf(err)
		return resp
	}
	if asksForBalance(req) {
		return n.describeBalance(ctx, image, resp)
	}
	if command, asks := migrate.Payload(&req.UnknownTags); asks {
		return n.answerMigration(ctx, c, command, resp)
	}
	list := func(name protocol.TopicPartition, p *metadata.Partition) {
		if p == nil || !p.Reassigning() {
			return
		}
		if len(resp.Topics) == 0 || resp.Topics[len(resp.Topics)-1].Topic != name.Topic {
			resp.Topics = append(resp.Topics, kmsg.ListPartitionReassignmentsResponseTopic{Topic: name.Topic})
		}
		topic := &resp.Topics[len(resp.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
			Partition: name.Index, Replicas: p.Replicas, AddingReplicas: p.Adding, RemovingReplicas: p.Removing,
		})
	}
	if req.Topics == nil {
		for name, p := range allPartitions(image) {
			list(name, p)
		}
	}
	for _, topic := range req.Topics {
		for _, index := range topic.Partitions {
			list(protocol.TopicPartition{Topic: topic.Topic, Index: index}, image.Topic(topic.Topic).Partition(index))
		}
	}
	return resp
}
