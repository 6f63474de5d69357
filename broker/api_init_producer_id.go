package broker

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/txn"
	"github.com/weirmq/weir/security/acl"
)

// initProducerID: v3 lets a producer ask for a new epoch for itself (KIP-360), v4 adds PRODUCER_FENCED.
func (n *Node) initProducerID(c *call, req *kmsg.InitProducerIDRequest) kmsg.Response {
	claimed := txn.NoProducer
	if req.Version >= 3 {
		claimed = txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	}
	assigned := txn.NoProducer
	var err error
	switch {
	case (claimed.ID == -1) != (claimed.Epoch == -1):
		err = kerr.InvalidRequest
	case req.TransactionalID == nil:
		assigned, err = n.txns.NewProducer(c.ctx)
	default:
		assigned, err = n.txns.InitProducer(c.ctx, *req.TransactionalID, req.TransactionTimeoutMillis, claimed)
	}
	resp := req.ResponseKind().(*kmsg.InitProducerIDResponse)
	resp.ErrorCode, resp.ProducerID, resp.ProducerEpoch = txnCode(err, req.Version >= 4), assigned.ID, assigned.Epoch
	return resp
}

// admitProducer lets anyone who may write to some topic be idempotent (KIP-679).
func admitProducer(n *Node, c *call, req *kmsg.InitProducerIDRequest) error {
	switch {
	case req.TransactionalID != nil:
		return n.authorize(c, acl.Write, acl.TransactionalID(*req.TransactionalID))
	case n.acls != nil && n.acls.MayWriteSomeTopic(c.subject()):
		return nil
	default:
		return n.authorize(c, acl.IdempotentWrite, acl.Cluster)
	}
}
