package broker

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

// createPartitions: the versions differ only in encoding and throttling.
func (n *Node) createPartitions(c *call, req *kmsg.CreatePartitionsRequest) kmsg.Response {
	allowed, denied := authorizeAll(n, c, acl.Alter, req.Topics, func(t kmsg.CreatePartitionsRequestTopic) acl.Resource { return acl.Topic(t.Topic) })
	topics := make([]controller.NewPartitions, len(allowed))
	for i, topic := range allowed {
		topics[i] = controller.NewPartitions{Topic: topic.Topic, Count: topic.Count}
		if topic.Assignment != nil {
			topics[i].Assignments = make([][]int32, len(topic.Assignment))
		}
		for j, assignment := range topic.Assignment {
			topics[i].Assignments[j] = assignment.Replicas
		}
	}
	ctx, cancel := n.adminContext(c, req.TimeoutMillis)
	defer cancel()
	errs, err := n.cluster.Controller().CreatePartitions(ctx, topics, req.ValidateOnly)

	resp := req.ResponseKind().(*kmsg.CreatePartitionsResponse)
	answered := map[string]bool{}
	answer := func(topic string, err error) {
		if !answered[topic] {
			answered[topic] = true
			resp.Topics = append(resp.Topics, kmsg.CreatePartitionsResponseTopic{Topic: topic, ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err)})
		}
	}
	for _, topic := range denied {
		answer(topic.Topic, kerr.TopicAuthorizationFailed)
	}
	for i, topic := range topics {
		answer(topic.Topic, itemError(err, errs, i))
	}
	return resp
}
