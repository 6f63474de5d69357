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

// transactor is a transactional producer in one epoch. Its ID is also its group's.
type transactor struct {
	txn.Producer
	id        string
	v2        bool
	sequences map[*partition]int32
}

// tooLate reports whether t serves a request of the older protocol whose sender has given up. No
// broker can keep such a request out of the next transaction, so the network drops it.
func (t *task) tooLate(v2 bool) bool { return !v2 && t.serves.ended }

// transact commits, aborts and abandons transactions. After any failure it starts over as a new
// client with the same transactional ID, which may speak the other protocol.
func (w writer) transact() {
	var self *transactor
	w.repeat(func() bool {
		if self == nil {
			producer, err := w.askCoordinator(true, func(c *txn.Stepper, done func(txn.Producer, error)) {
				c.InitProducer(w.name, txnTimeoutMs, txn.NoProducer, done)
			})
			w.fail(err)
			self = &transactor{producer, w.name, !w.chance(w.shape.olderTransactions), map[*partition]int32{}}
			w.notef("%s is %+v, with v2 %v", w.name, producer, self.v2)
		}
		if w.chance(0.5) {
			w.fetchOffset(w.registerOf(w.name))
		}
		next, err := w.runTransaction(self)
		if err != nil {
			w.notef("%s starts over: %v", w.name, err)
			self, w.clients.busy[w.name] = nil, err
			if !endsTransaction(err) {
				w.fail(fmt.Errorf("%s: %w", w.name, err))
			}
		} else if self.v2 {
			self = &transactor{next, w.name, true, map[*partition]int32{}}
		}
		return err == nil
	})
}

// endsTransaction reports whether err can follow from a timeout, a stray InitProducerId or a deletion.
func endsTransaction(err error) bool {
	return errors.Is(err, errAbandoned) || errors.Is(err, errDeleted) || errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch) ||
		errors.Is(err, kerr.InvalidTxnState) || errors.Is(err, kerr.InvalidProducerIDMapping)
}

func (w writer) askCoordinator(v2 bool, ask func(*txn.Stepper, func(txn.Producer, error))) (txn.Producer, error) {
	return insist(w, w.partitionNamed(protocol.TransactionsTopic, 0), func(t *task, p *process) (txn.Producer, error) {
		if t.tooLate(v2) {
			return txn.NoProducer, errTimedOut
		}
		return result(t, func(done func(txn.Producer, error)) { ask(p.txns, done) })
	})
}

// announce adds a partition to the transaction, where the protocol leaves that to the client.
func (w writer) announce(self *transactor, p *partition) (err error) {
	if !self.v2 {
		_, err = w.askCoordinator(false, func(c *txn.Stepper, done func(txn.Producer, error)) {
			c.AddPartition(self.id, self.Producer, p.name, false, done)
		})
	}
	return err
}

// runTransaction returns the identity for the next transaction.
func (w writer) runTransaction(self *transactor) (next txn.Producer, err error) {
	transaction := new(history.Txn)
	p := w.partitionNamed(keptTopic, w.random.Int32N(2))
	for range 1 + w.random.IntN(3) {
		if err := w.writeWithin(self, transaction, p); err != nil {
			return next, err
		}
		p = pick(w.simulation, w.writable...)
	}
	if w.chance(0.5) {
		if err := w.commitOffsetWithin(self, transaction); err != nil {
			return next, err
		}
	}
	if w.chance(0.05) {
		return next, errAbandoned
	}
	commit := w.chance(0.7)
	if commit {
		w.history.Committing(transaction)
	}
	next, err = w.askCoordinator(self.v2, func(c *txn.Stepper, done func(txn.Producer, error)) {
		c.End(self.id, self.Producer, commit, self.v2, done)
	})
	w.notef("%s %+v ends with commit %v: %v", w.name, self.Producer, commit, err)
	if err == nil && commit {
		if w.counts["transaction committed"]++; !self.v2 {
			w.counts["transaction committed by the older protocol"]++
		}
		w.history.Committed(transaction)
	}
	return next, err
}

func (w writer) writeWithin(self *transactor, transaction *history.Txn, p *partition) error {
	if err := w.announce(self, p); err != nil {
		return err
	}
	header := protocol.BatchHeader{ProducerID: self.ID, ProducerEpoch: self.Epoch, BaseSequence: self.sequences[p], Transactional: true}
	b := w.newBatch(p, header, history.Write{Producer: w.name, Txn: transaction})
	b.within = self
	self.sequences[p] += int32(len(b.writes))
	return w.deliver(b)
}

func (w writer) commitOffsetWithin(self *transactor, transaction *history.Txn) error {
	r, offsets := w.registerOf(w.name), w.partitionNamed(protocol.OffsetsTopic, 0)
	if err := w.announce(self, offsets); err != nil {
		return err
	}
	w.clients.written++
	c := offsetCommit{group: r.group, partition: r.partition, offset: w.clients.written, within: self}
	attempt := w.history.CommittingOffset(r.String(), c.offset, transaction)
	_, err := insist(w, offsets, func(t *task, p *process) (struct{}, error) { return struct{}{}, c.serve(t, p) })
	if err == nil {
		w.history.CommittedOffset(attempt)
	}
	return err
}
