package simulator

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/coordinator/txn"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/simulator/history"
)

const txnTimeoutMs = 2500

var errAbandoned = errors.New("the client died")

// transact commits, aborts and abandons transactions. After any failure it starts over as a new
// client with the same transactional ID.
func (w writer) transact() {
	producer := txn.NoProducer
	w.repeat(func() bool {
		var err error
		if producer == txn.NoProducer {
			producer, err = w.askCoordinator(func(c *txn.Stepper, done func(txn.Producer, error)) {
				c.InitProducer(w.name, txnTimeoutMs, txn.NoProducer, done)
			})
			w.fail(err)
			w.notef("%s is %+v", w.name, producer)
		}
		if w.chance(0.5) {
			w.fetchOffset()
		}
		if producer, err = w.runTransaction(producer); err != nil {
			w.notef("%s starts over: %v", w.name, err)
			producer, w.clients.busy[w.name] = txn.NoProducer, err
			if !endsTransaction(err) {
				w.fail(fmt.Errorf("%s: %w", w.name, err))
			}
		}
		return err == nil
	})
}

// endsTransaction reports whether err can follow from a timeout, or from a stray InitProducerId.
func endsTransaction(err error) bool {
	return errors.Is(err, errAbandoned) || errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch) ||
		errors.Is(err, kerr.InvalidTxnState) || errors.Is(err, kerr.InvalidProducerIDMapping)
}

func (w writer) askCoordinator(ask func(*txn.Stepper, func(txn.Producer, error))) (txn.Producer, error) {
	return insist(w, w.partitionNamed(protocol.TransactionsTopic, 0), func(t *task, p *process) (txn.Producer, error) {
		return result(t, func(done func(txn.Producer, error)) { ask(p.txns, done) })
	})
}

// runTransaction returns the identity for the next transaction.
func (w writer) runTransaction(producer txn.Producer) (txn.Producer, error) {
	transaction, sequences := new(history.Txn), map[*partition]int32{}
	choices := w.partitionsWith(history.Keep)
	for range 1 + w.random.IntN(3) {
		p := pick(w.simulation, choices...)
		header := protocol.BatchHeader{ProducerID: producer.ID, ProducerEpoch: producer.Epoch, BaseSequence: sequences[p], Transactional: true}
		b := w.newBatch(p, header, history.Write{Producer: w.name, Txn: transaction})
		if err := w.deliver(b); err != nil {
			return producer, err
		}
		sequences[p] += int32(len(b.writes))
		choices = w.partitionsWith(history.Keep, history.Expire, history.Compact)
	}
	if w.chance(0.5) {
		w.clients.written++
		offset := w.clients.written
		commit := w.history.CommittingOffset(w.name, offset, transaction)
		if _, err := insist(w, w.partitionNamed(protocol.OffsetsTopic, 0), func(t *task, p *process) (int64, error) {
			return offset, p.commitOffset(t, w.name, offset, producer)
		}); err != nil {
			return producer, err
		}
		w.history.CommittedOffset(commit)
	}
	if w.chance(0.05) {
		return producer, errAbandoned
	}
	commit := w.chance(0.7)
	if commit {
		w.history.Committing(transaction)
	}
	next, err := w.askCoordinator(func(c *txn.Stepper, done func(txn.Producer, error)) { c.End(w.name, producer, commit, done) })
	w.notef("%s %+v ends with commit %v: %v", w.name, producer, commit, err)
	if err == nil && commit {
		w.counts["transaction committed"]++
		w.history.Committed(transaction)
	}
	return next, err
}
