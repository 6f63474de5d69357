package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/security/acl"
)

// offsetForLeaderEpoch lets a consumer detect truncation (KIP-320).
func (n *Node) offsetForLeaderEpoch(c *call, req *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
	finder, asNode := n.findTopics(c.ctx), n.may(c, acl.ClusterAction, acl.Cluster)
	for _, topic := range req.Topics {
		results := make([]kmsg.OffsetForLeaderEpochResponseTopicPartition, len(topic.Partitions))
		for i, asked := range topic.Partitions {
			result := kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: asked.Partition, LeaderEpoch: -1, EndOffset: -1}
			var p *replication.Partition
			var err error
			if asNode {
				p, err = finder.replica(replication.TopicRef{Name: topic.Topic}, asked.Partition)
			} else {
				p, err = finder.permittedReplica(c, acl.Describe, topic.Topic, asked.Partition)
			}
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
