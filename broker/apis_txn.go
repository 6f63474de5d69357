package broker

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/coordinator/txn"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

func (n *Node) txnAPIs() []api {
	return []api{
		serve(0, 5, n.initProducerID, checkedBy(acl.Write, acl.TransactionalID, admitProducer)),
		serve(0, 5, n.addPartitionsToTxn, checkedBy(acl.Write, acl.TransactionalID, admitEnrolment), onEach(acl.Write, acl.Topic)),
		serve(0, 4, n.addOffsetsToTxn, onTransactionalID(acl.Write), onGroup(acl.Read)),
		serve(0, 5, n.endTxn, onTransactionalID(acl.Write)),
		serve(1, 2, n.writeTxnMarkers, checkedBy(acl.ClusterAction, theCluster, admitMarkers)),
		serve(0, 0, n.describeProducers, onEach(acl.Read, acl.Topic)),
		serve(0, 0, n.describeTransactions, onEach(acl.Describe, acl.TransactionalID)),
		serve(0, 2, n.listTransactions, listsOnly(acl.Describe, acl.TransactionalID)),
	}
}

// newTxnCoordinator runs before the node joins its cluster, which the coordinator uses only once it runs.
func (n *Node) newTxnCoordinator() *txn.Coordinator {
	txns := txn.New(txn.Options{
		Logger: n.log.Named("txn"), Now: time.Now, Config: n.config, Cluster: markerRoutes{n},
		Partitions: func() int {
			if topic := n.cluster.Image().Topic(protocol.TransactionsTopic); topic != nil {
				return len(topic.Partitions)
			}
			return 0
		},
		AllocateIDs: func(ctx context.Context) (first, count int64, err error) {
			return n.cluster.Controller().AllocateProducerIDs(ctx)
		},
	})
	n.replicas.Observe(protocol.TransactionsTopic, txns.Observer())
	return txns
}

// txnCode is err's wire code. Versions from before PRODUCER_FENCED say INVALID_PRODUCER_EPOCH instead.
func txnCode(err error, knowsFenced bool) int16 {
	if !knowsFenced && errors.Is(err, kerr.ProducerFenced) {
		return kerr.InvalidProducerEpoch.Code
	}
	return protocol.CodeOf(err)
}
