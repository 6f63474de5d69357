package broker

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

// deleteRecords answers once every live replica has durably moved its log start.
func (n *Node) deleteRecords(c *call, req *kmsg.DeleteRecordsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DeleteRecordsResponse)
	finder := n.findTopics(c.ctx)
	deadline := time.Now().Add(time.Duration(req.TimeoutMillis) * time.Millisecond)
	waiting := map[*kmsg.DeleteRecordsResponseTopicPartition]outcome{}
	for _, topic := range req.Topics {
		results := make([]kmsg.DeleteRecordsResponseTopicPartition, len(topic.Partitions))
		for i, asked := range topic.Partitions {
			result, done := &results[i], newOutcome()
			result.Partition, result.LowWatermark = asked.Partition, -1
			p, err := finder.permittedReplica(c, acl.Delete, topic.Topic, asked.Partition)
			if err == nil && protocol.IsInternalTopic(topic.Topic) {
				err = kerr.InvalidTopicException
			}
			if err == nil {
				result.LowWatermark, err = p.DeleteRecords(asked.Offset, done, deadline)
			}
			if result.ErrorCode = protocol.CodeOf(err); err == nil {
				waiting[result] = done
			}
		}
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic, Partitions: results})
	}
	for result, done := range waiting {
		select {
		case err := <-done:
			if result.ErrorCode = protocol.CodeOf(err); err != nil {
				result.LowWatermark = -1
			}
		case <-c.ctx.Done():
			return nil
		}
	}
	return resp
}
