package broker

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/coordinator/txn"
	"github.com/weirmq/weir/protocol"
)

func (n *Node) txnAPIs() []api {
	return []api{
		serve(0, 5, n.initProducerID),
		serve(0, 5, n.addPartitionsToTxn),
		serve(0, 4, n.addOffsetsToTxn),
		serve(0, 5, n.endTxn),
		serve(1, 2, n.writeTxnMarkers),
		serve(0, 0, n.describeProducers),
		serve(0, 0, n.describeTransactions),
		serve(0, 2, n.listTransactions),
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
