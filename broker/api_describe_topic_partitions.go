package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

// describeTopicPartitions pages through topics in order of name (KIP-966). No topics means all.
func (n *Node) describeTopicPartitions(c *call, req *kmsg.DescribeTopicPartitionsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeTopicPartitionsResponse)
	var names []string
	for _, topic := range req.Topics {
		names = append(names, topic.Topic)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	var from kmsg.DescribeTopicPartitionsRequestCursor
	if req.Cursor != nil {
		from = *req.Cursor
		if from.Partition < 0 || len(names) > 0 && !slices.Contains(names, from.Topic) {
			for _, name := range names {
				resp.Topics = append(resp.Topics, undescribedTopic(name, kerr.InvalidRequest))
			}
			return resp
		}
	}
	start, _ := slices.BinarySearch(names, from.Topic)
	names, denied := authorizeAll(n, c, acl.Describe, names[start:], acl.Topic)
	image, finder := n.cluster.Image(), n.findTopics(c.ctx)
	if slices.ContainsFunc(names, func(name string) bool { return image.Topic(name) == nil }) && finder.catchUp() {
		image = n.cluster.Image()
	}
	room := max(min(int(req.ResponsePartitionLimit), n.static.MaxRequestPartitionSizeLimit), 1)
	if len(req.Topics) == 0 {
		for topic := range image.TopicsFrom(from.Topic) {
			if n.may(c, acl.Describe, acl.Topic(topic.Name)) {
				names = append(names, topic.Name)
			}
			if len(names) > room+1 { // Each but the cursor's takes some room, and one more is the next cursor.
				break
			}
		}
	}
	for _, name := range names {
		topic := image.Topic(name)
		if topic == nil {
			resp.Topics = append(resp.Topics, undescribedTopic(name, absentTopicError(name, finder.unsure)))
			continue
		}
		first := 0
		if name == from.Topic {
			first = min(int(from.Partition), len(topic.Partitions))
		}
		end := min(first+room, len(topic.Partitions))
		if room > 0 {
			resp.Topics = append(resp.Topics, describePartitions(image, topic, first, end, c.listener()))
		}
		if room -= end - first; end < len(topic.Partitions) {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: int32(end)}
			break
		}
	}
	for i := range resp.Topics {
		resp.Topics[i].AuthorizedOperations = n.authorizedOperations(c, acl.Topic(*resp.Topics[i].Topic))
	}
	for _, name := range denied {
		resp.Topics = append(resp.Topics, undescribedTopic(name, kerr.TopicAuthorizationFailed))
	}
	return resp
}

func absentTopicError(name string, unsure bool) error {
	if err := controller.ValidateTopicName(name); err != nil {
		return err
	}
	if unsure {
		return kerr.LeaderNotAvailable
	}
	return kerr.UnknownTopicOrPartition
}

func undescribedTopic(name string, err error) kmsg.DescribeTopicPartitionsResponseTopic {
	topic := kmsg.NewDescribeTopicPartitionsResponseTopic()
	topic.Topic, topic.ErrorCode = &name, protocol.CodeOf(err)
	return topic
}

func describePartitions(image *metadata.Image, topic *metadata.Topic, first, end int, listener string) kmsg.DescribeTopicPartitionsResponseTopic {
	described := kmsg.DescribeTopicPartitionsResponseTopic{
		Topic: &topic.Name, TopicID: topic.ID, IsInternal: protocol.IsInternalTopic(topic.Name),
	}
	for i, state := range topic.Partitions[first:end] {
		p := kmsg.DescribeTopicPartitionsResponseTopicPartition{
			Partition: int32(first + i), LeaderID: state.Leader, LeaderEpoch: state.LeaderEpoch, Replicas: state.Replicas, ISR: state.ISR,
			EligibleLeaderReplicas: append([]int32{}, state.ELR...), LastKnownELR: []int32{}, // Null would mean unsupported.
		}
		for _, id := range state.Replicas {
			if _, reachable := addressOf(image, id, listener); !reachable || slices.Contains(state.Offline, id) {
				p.OfflineReplicas = append(p.OfflineReplicas, id)
			}
		}
		if slices.Contains(p.OfflineReplicas, p.LeaderID) {
			p.LeaderID = -1
		}
		described.Partitions = append(described.Partitions, p)
	}
	return described
}
