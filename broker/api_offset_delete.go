package broker

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/security/acl"
)

func (n *Node) offsetDelete(c *call, req *kmsg.OffsetDeleteRequest) kmsg.Response {
	var denied []kmsg.OffsetDeleteRequestTopic
	req.Topics, denied = authorizeAll(n, c, acl.Read, req.Topics, func(t kmsg.OffsetDeleteRequestTopic) acl.Resource { return acl.Topic(t.Topic) })
	finder := n.findTopics(c.ctx)
	for _, topic := range req.Topics {
		for _, p := range topic.Partitions {
			finder.holding(replication.TopicRef{Name: topic.Topic}, p.Partition) // catches up before a miss is reported
		}
	}
	answer := awaiting(n.groups.DeleteOffsets)(c, req)
	if resp, ok := answer.(*kmsg.OffsetDeleteResponse); ok && resp.ErrorCode == 0 {
		for _, topic := range denied {
			resp.Topics = append(resp.Topics, kmsg.OffsetDeleteResponseTopic{Topic: topic.Topic,
				Partitions: mapped(topic.Partitions, func(p kmsg.OffsetDeleteRequestTopicPartition) kmsg.OffsetDeleteResponseTopicPartition {
					return kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: kerr.TopicAuthorizationFailed.Code}
				})})
		}
	}
	return answer
}
