package txn

import (
	"cmp"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirmq/weir/protocol"
)

var (
	// errEnding asks for the request to be run again once the previous transaction's markers are written.
	errEnding       = protocol.Errorf(kerr.ConcurrentTransactions, "the previous transaction is still ending")
	errNoProducerID = protocol.Errorf(kerr.CoordinatorLoadInProgress, "no producer ID has come from the controller yet")
)

// initProducer gives id to a new client, or a new epoch to the client that claims to hold it. Either way
// every earlier epoch is fenced and its transaction aborted.
func (m *machine) initProducer(id string, timeoutMs int32, claimed Producer) (Producer, error) {
	if timeoutMs <= 0 || int64(timeoutMs) > m.config().TransactionMaxTimeout.Milliseconds() {
		return NoProducer, kerr.InvalidTransactionTimeout
	}
	next := record{Producer: NoProducer, lastEpoch: none, timeoutMs: timeoutMs, previousID: none, nextID: none, startMs: none}
	e := m.entries[id]
	switch {
	case e == nil && !m.hasRoom(len(id), 4):
		m.host.Logger().Warn("refusing a new transactional ID: there is no room for more; lower transactional.id.expiration.ms or raise memory.max.bytes",
			zap.String("transactional_id", id), zap.Int("held", len(m.entries)))
		return NoProducer, kerr.PolicyViolation
	case e == nil:
	case claimed != NoProducer && claimed != e.holder() && !e.succeeds(claimed):
		return NoProducer, kerr.ProducerFenced
	case e.ending():
		return NoProducer, errEnding
	case e.state == kmsg.TransactionStateOngoing:
		abort := e.decided(false, true)
		if claimed == NoProducer {
			abort.lastEpoch = none
		}
		if err := m.write(id, abort); err != nil {
			return NoProducer, err
		}
		return NoProducer, errEnding
	default:
		next.Producer, next.previousID, next.lastEpoch = e.Producer, e.previousID, claimed.Epoch
	}

	switch repeated := e != nil && e.succeeds(claimed); {
	case repeated && next.Epoch <= lastClientEpoch: // the epoch it asks for is there already
	case e != nil && next.Epoch < lastClientEpoch:
		next.Epoch++
	default:
		fresh, ok := m.takeID()
		if !ok {
			return NoProducer, errNoProducerID
		}
		next.Producer, next.previousID = Producer{fresh, 0}, next.ID
	}
	return next.Producer, m.write(id, next)
}

// heldBy returns the entry of id if p is its current client and may use it now.
func (m *machine) heldBy(id string, p Producer) (*entry, error) {
	e := m.entries[id]
	switch {
	case e == nil || p.ID != e.ID && p.ID != e.holder().ID && !e.succeeds(p):
		return nil, kerr.InvalidProducerIDMapping
	case p != e.holder() || p.Epoch == math.MaxInt16:
		return nil, kerr.ProducerFenced
	case e.ending():
		return nil, errEnding
	}
	return e, nil
}

// addPartitions adds to p's transaction, and opens one if there is none.
func (m *machine) addPartitions(id string, p Producer, partitions []protocol.TopicPartition, v2 bool) error {
	e, err := m.heldBy(id, p)
	if err != nil {
		return err
	}
	next := e.record
	if e.state != kmsg.TransactionStateOngoing {
		next.state, next.startMs = kmsg.TransactionStateOngoing, m.host.Now().UnixMilli()
		next.lastEpoch, next.timedOut = none, false
	} else if !slices.Contains(e.includes(partitions), false) {
		if v2 {
			return nil
		}
		return m.confirm(e)
	}
	next.v2, next.partitions = v2, slices.Concat(e.partitions, partitions)
	slices.SortFunc(next.partitions, protocol.TopicPartition.Compare)
	next.partitions = slices.Compact(next.partitions)
	if !m.hasRoom(partitionBytes*(len(next.partitions)-len(e.partitions)), 5) {
		return protocol.Errorf(kerr.PolicyViolation, "the open transactions of this coordinator hold too many partitions")
	}
	return m.write(id, next)
}

// verifyPartitions reports, for each of partitions, whether p's transaction includes it.
func (m *machine) verifyPartitions(id string, p Producer, partitions []protocol.TopicPartition) ([]bool, error) {
	e, err := m.heldBy(id, p)
	if err != nil {
		return nil, err
	}
	return e.includes(partitions), nil
}

// endTransaction logs the outcome of p's transaction, and returns the identity for the next one.
func (m *machine) endTransaction(id string, p Producer, commit, v2 bool) (Producer, error) {
	if e := m.entries[id]; e != nil {
		if repeated, err := e.repeatedEnd(p, commit, v2); repeated {
			if !e.v2 {
				err = cmp.Or(m.confirm(e), err)
			}
			return e.holder(), err
		}
	}
	e, err := m.heldBy(id, p)
	if err != nil {
		return NoProducer, err
	}
	// In v2 a client cannot know whether a failed write opened a transaction, so it may always abort.
	if e.state != kmsg.TransactionStateOngoing && (commit || !v2) {
		return NoProducer, kerr.InvalidTxnState
	}
	next := e.decided(commit, v2)
	if e.state != kmsg.TransactionStateOngoing {
		next.startMs = m.host.Now().UnixMilli() // the empty transaction starts as it ends
	}
	if next.Epoch > lastClientEpoch {
		var ok bool
		if next.nextID, ok = m.takeID(); !ok {
			return NoProducer, errNoProducerID
		}
	}
	if len(next.partitions) == 0 {
		next = next.completed()
	}
	return next.holder(), m.write(id, next)
}

// repeatedEnd answers an EndTxn for a transaction that is already decided. A repeat may come from a
// new connection that speaks the other protocol version, as when Flink recovers.
func (r *record) repeatedEnd(p Producer, commit, v2 bool) (repeated bool, err error) {
	switch {
	case !r.committed() && !r.aborted():
		return false, nil
	case r.v2 && !r.succeeds(p):
		return false, nil
	case !r.v2 && (p != r.Producer || v2 && !commit):
		return false, nil
	case r.timedOut && (commit || !v2 || r.Epoch > lastClientEpoch):
		return true, kerr.ProducerFenced
	case commit != r.committed():
		return true, kerr.InvalidTxnState
	}
	return true, nil
}

// decided returns the record that fixes the transaction's outcome. With raiseEpoch, nothing sent during
// the transaction can be taken for part of the next.
func (r *record) decided(commit, raiseEpoch bool) record {
	next := *r
	next.state, next.v2, next.timedOut = kmsg.TransactionStatePrepareAbort, raiseEpoch, false
	if commit {
		next.state = kmsg.TransactionStatePrepareCommit
	}
	if raiseEpoch {
		next.lastEpoch = r.Epoch
		next.Epoch++
	}
	return next
}

// completed returns the record that says every partition has its marker.
func (r *record) completed() record {
	next := *r
	next.state, next.partitions = kmsg.TransactionStateCompleteAbort, nil
	if r.committed() {
		next.state = kmsg.TransactionStateCompleteCommit
	}
	if r.nextID != none {
		next.Producer, next.previousID, next.nextID = r.holder(), r.ID, none
	}
	return next
}
