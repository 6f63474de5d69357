package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/protocol"
)

// alterPartitionReassignments: null replicas cancel a move. v1 can forbid a change of factor (KIP-860).
func (n *Node) alterPartitionReassignments(c *call, req *kmsg.AlterPartitionAssignmentsRequest) kmsg.Response {
	keepFactor := req.Version >= 1 && !req.AllowReplicationFactorChange
	var moves []controller.Reassignment
	for _, topic := range req.Topics {
		for _, p := range topic.Partitions {
			moves = append(moves, controller.Reassignment{
				Partition: protocol.TopicPartition{Topic: topic.Topic, Index: p.Partition}, Replicas: p.Replicas, KeepFactor: keepFactor,
			})
		}
	}
	ctx, cancel := n.adminContext(c, req.TimeoutMillis)
	defer cancel()
	errs, err := n.cluster.Controller().Reassign(ctx, moves)

	resp := req.ResponseKind().(*kmsg.AlterPartitionAssignmentsResponse)
	resp.AllowReplicationFactorChange, resp.ErrorCode, resp.ErrorMessage = !keepFactor, protocol.CodeOf(err), protocol.MessageOf(err)
	next := 0
	for _, topic := range req.Topics {
		answer := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			err := itemError(err, errs, next)
			next++
			answer.Partitions = append(answer.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{
				Partition: p.Partition, ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err),
			})
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}
