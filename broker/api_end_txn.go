package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/txn"
)

// endTxn: v2 adds PRODUCER_FENCED, v5 raises the epoch and returns it (transactions v2).
func (n *Node) endTxn(c *call, req *kmsg.EndTxnRequest) kmsg.Response {
	producer := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	next, err := n.txns.End(c.ctx, req.TransactionalID, producer, req.Commit, req.Version >= 5)
	resp := req.ResponseKind().(*kmsg.EndTxnResponse)
	resp.ErrorCode, resp.ProducerID, resp.ProducerEpoch = txnCode(err, req.Version >= 2), next.ID, next.Epoch
	return resp
}
