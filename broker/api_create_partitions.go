package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

// createPartitions: the versions differ only in encoding and throttling.
func (n *Node) createPartitions(c *call, req *kmsg.CreatePartitionsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.CreatePartitionsResponse)
	answer := func(topic string, err error) {
		resp.Topics = append(resp.Topics, kmsg.CreatePartitionsResponseTopic{Topic: topic, ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err)})
	}
	var topics []controller.NewPartitions
	var charged []int
	for topic, repeated := range distinct(req.Topics, func(t *kmsg.CreatePartitionsRequestTopic) string { return t.Topic }) {
		added := 0
		if known := n.cluster.Image().Topic(topic.Topic); known != nil {
			added = int(topic.Count) - len(known.Partitions)
		}
		if repeated {
			answer(topic.Topic, errRepeatedTopic)
		} else if err := n.authorize(c, acl.Alter, acl.Topic(topic.Topic)); err != nil {
			answer(topic.Topic, err)
		} else if err := c.usage.admitMutation(added, req.Version >= 3); err != nil {
			answer(topic.Topic, err)
		} else {
			topics, charged = append(topics, newPartitions(topic)), append(charged, added)
		}
	}
	ctx, cancel := n.adminContext(c, req.TimeoutMillis)
	defer cancel()
	errs, err := n.cluster.Controller().CreatePartitions(ctx, topics, req.ValidateOnly)
	for i, topic := range topics {
		if answer(topic.Topic, itemError(err, errs, i)); err == nil {
			c.usage.refundMutation(charged[i], errs[i])
		}
	}
	return resp
}

func newPartitions(topic *kmsg.CreatePartitionsRequestTopic) controller.NewPartitions {
	parsed := controller.NewPartitions{Topic: topic.Topic, Count: topic.Count}
	if topic.Assignment != nil {
		parsed.Assignments = mapped(topic.Assignment, func(a kmsg.CreatePartitionsRequestTopicAssignment) []int32 { return a.Replicas })
	}
	return parsed
}
