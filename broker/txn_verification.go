package broker

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/txn"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/storage/producers"
)

const (
	firstProduceAbortable = 11
	firstProduceTxnV2     = 12
	enrolTimeout          = 10 * time.Second
)

// verifyWrites makes sure that the coordinator will send a marker to every partition on which the
// request would open a transaction (KIP-890). One question covers them all. It blocks the connection,
// which keeps later batches behind this one.
func (n *Node) verifyWrites(ctx context.Context, req *kmsg.ProduceRequest, writes []partitionWrite) {
	e := enrolment{transactionalID: *req.TransactionID, v2: req.Version >= firstProduceTxnV2}
	var opening []*partitionWrite
	for i := range writes {
		w := &writes[i]
		if w.err != nil || !w.batch.IsTransactional() {
			continue
		}
		producer := txn.Producer{ID: w.batch.ProducerID(), Epoch: w.batch.ProducerEpoch()}
		claim := producers.Claim{ProducerID: producer.ID, Epoch: producer.Epoch, Sequence: w.batch.BaseSequence(), V2: e.v2}
		switch w.guard, w.err = beginVerification(w.partition, claim); {
		case w.guard == 0:
		case len(opening) > 0 && producer != e.producer:
			w.err = protocol.Errorf(kerr.InvalidProducerIDMapping, "the request mixes producer IDs or epochs")
		default:
			opening, e.producer, e.partitions = append(opening, w), producer, append(e.partitions, w.partition.Log().Name())
		}
	}
	if len(opening) == 0 {
		return
	}
	for i, err := range n.enrol(ctx, &e) {
		opening[i].err = produceVerificationError(err, req.Version)
	}
}

// verifyTransaction is verifyWrites for one write by a coordinator. It returns the guard to append with.
func (n *Node) verifyTransaction(ctx context.Context, p *replication.Partition, transactionalID string, claim producers.Claim) (producers.Guard, error) {
	guard, err := beginVerification(p, claim)
	if guard == 0 {
		return 0, err
	}
	return guard, n.enrol(ctx, &enrolment{
		transactionalID: transactionalID, producer: txn.Producer{ID: claim.ProducerID, Epoch: claim.Epoch},
		partitions: []protocol.TopicPartition{p.Log().Name()}, v2: claim.V2,
	})[0]
}

func beginVerification(p *replication.Partition, claim producers.Claim) (producers.Guard, error) {
	if err := p.CheckLeader(-1); err != nil {
		return 0, err
	}
	return p.Log().BeginVerification(claim)
}

// enrol asks the transaction's coordinator, wherever it is. In v2 the leader adds partitions for the
// client; an older client has added them itself. A coordinator that cannot answer now gives
// COORDINATOR_NOT_AVAILABLE, whatever the cause.
func (n *Node) enrol(ctx context.Context, e *enrolment) []error {
	e.verifyOnly = !e.v2
	if e.verifyOnly && !n.config().TransactionPartitionVerificationEnable {
		return make([]error, len(e.partitions))
	}
	results, err := n.askCoordinator(ctx, e)
	if err != nil {
		return sameForAll(len(e.partitions), protocol.Errorf(kerr.CoordinatorNotAvailable, "the transaction's coordinator cannot be reached: %v", err))
	}
	for i, err := range results {
		switch {
		case errors.Is(err, kerr.ProducerFenced):
			results[i] = protocol.Errorf(kerr.InvalidProducerEpoch, "epoch %d of producer %d is fenced", e.producer.Epoch, e.producer.ID)
		case coordinatorAbsent(err), errors.Is(err, kerr.OperationNotAttempted):
			results[i] = protocol.Errorf(kerr.CoordinatorNotAvailable, "the transaction's coordinator cannot answer now: %v", err)
		}
	}
	return results
}

func (n *Node) askCoordinator(ctx context.Context, e *enrolment) ([]error, error) {
	topic, err := n.ensureInternalTopic(ctx, protocol.TransactionsTopic)
	if err != nil {
		return nil, err
	}
	node := coordinatorOf(topic, e.transactionalID)
	if node == n.id {
		return n.enrolHere(e), nil
	}
	asked := kmsg.AddPartitionsToTxnRequestTransaction{
		TransactionalID: e.transactionalID, ProducerID: e.producer.ID, ProducerEpoch: e.producer.Epoch, VerifyOnly: e.verifyOnly,
	}
	for name, indexes := range txn.ByTopic(e.partitions) {
		topic := kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: name, Partitions: indexes}
		n.tagWithTopicID(&topic.UnknownTags, name)
		asked.Topics = append(asked.Topics, topic)
	}
	ctx, cancel := context.WithTimeout(ctx, enrolTimeout)
	defer cancel()
	resp, err := n.sendUnlessFenced(ctx, node, &kmsg.AddPartitionsToTxnRequest{Version: 5, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{asked}})
	if err != nil {
		return nil, err
	}
	var results []error // Our own handler answers in the order asked.
	for _, transaction := range resp.(*kmsg.AddPartitionsToTxnResponse).Transactions {
		for _, topic := range transaction.Topics {
			for _, partition := range topic.Partitions {
				results = append(results, kerr.ErrorForCode(partition.ErrorCode))
			}
		}
	}
	return results, checkAnswered(node, results, len(e.partitions))
}

func coordinatorAbsent(err error) bool {
	return errors.Is(err, kerr.NotCoordinator) || errors.Is(err, kerr.CoordinatorLoadInProgress) || errors.Is(err, kerr.CoordinatorNotAvailable)
}

// produceVerificationError picks, as Kafka does, an error that a producer of this version understands.
func produceVerificationError(err error, version int16) error {
	switch {
	case errors.Is(err, kerr.CoordinatorNotAvailable), errors.Is(err, kerr.ConcurrentTransactions) && version < firstProduceTxnV2:
		// Every producer retries this one.
		return protocol.Errorf(kerr.NotEnoughReplicas, "the transaction could not be verified: %v", err)
	case errors.Is(err, kerr.TransactionAbortable):
		kind := kerr.TransactionAbortable
		if version < firstProduceAbortable {
			kind = kerr.InvalidTxnState
		}
		return protocol.Errorf(kind, "the partition was not added to the transaction")
	}
	return err
}
