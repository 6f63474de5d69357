package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
)

// offsetForLeaderEpoch lets a consumer detect truncation (KIP-320).
func (n *Node) offsetForLeaderEpoch(c *call, req *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
	finder := n.findTopics(c.ctx)
	for _, topic := range req.Topics {
		results := make([]kmsg.OffsetForLeaderEpochResponseTopicPartition, len(topic.Partitions))
		for i, asked := range topic.Partitions {
			result := kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: asked.Partition, LeaderEpoch: -1, EndOffset: -1}
			p, err := finder.replica(replication.TopicRef{Name: topic.Topic}, asked.Partition)
			if err == nil {
				result.LeaderEpoch, result.EndOffset, err = p.EndOfEpoch(asked.CurrentLeaderEpoch, asked.LeaderEpoch)
			}
			result.ErrorCode = protocol.CodeOf(err)
			results[i] = result
		}
		resp.Topics = append(resp.Topics, kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic, Partitions: results})
	}
	return resp
}
