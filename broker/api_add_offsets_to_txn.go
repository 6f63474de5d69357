package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/coordinator/txn"
	"github.com/weirmq/weir/protocol"
)

// addOffsetsToTxn adds the partition that holds a group's offsets. v2 adds PRODUCER_FENCED.
func (n *Node) addOffsetsToTxn(c *call, req *kmsg.AddOffsetsToTxnRequest) kmsg.Response {
	offsets, err := n.ensureInternalTopic(c.ctx, protocol.OffsetsTopic)
	if err == nil {
		partition := protocol.TopicPartition{Topic: offsets.Name, Index: coordinator.PartitionFor(req.Group, len(offsets.Partitions))}
		producer := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
		err = n.txns.AddPartitions(req.TransactionalID, producer, []protocol.TopicPartition{partition}, false)
	}
	resp := req.ResponseKind().(*kmsg.AddOffsetsToTxnResponse)
	resp.ErrorCode = txnCode(err, req.Version >= 2)
	return resp
}
