package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/protocol"
)

// createPartitions: the versions differ only in encoding and throttling.
func (n *Node) createPartitions(c *call, req *kmsg.CreatePartitionsRequest) kmsg.Response {
	topics := make([]controller.NewPartitions, len(req.Topics))
	for i, topic := range req.Topics {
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
	for i, topic := range topics {
		if err := itemError(err, errs, i); !answered[topic.Topic] {
			answered[topic.Topic] = true
			resp.Topics = append(resp.Topics, kmsg.CreatePartitionsResponseTopic{
				Topic: topic.Topic, ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err),
			})
		}
	}
	return resp
}
