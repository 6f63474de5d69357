package producers

import (
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
)

// Origin says who wrote a batch, which decides the checks it gets.
type Origin uint8

const (
	// FromClient batches have their sequence numbers checked.
	FromClient Origin = iota
	// FromCoordinator batches are coordinator records or markers, which carry no sequence.
	FromCoordinator
	// FromCoordinatorV2 is a marker of transactions v2, whose epoch is above its transaction's.
	FromCoordinatorV2
)

// Duplicate is where the original of a resent batch lies.
type Duplicate struct {
	BaseOffset, LastOffset, Timestamp int64
}

// Check decides whether a leader may append b. It changes nothing. A transactional batch that
// would open a transaction needs the guard from BeginVerification.
func (s *State) Check(b protocol.Batch, origin Origin, guard Guard) (dup Duplicate, isDup bool, err error) {
	id := b.ProducerID()
	if id < 0 {
		if b.IsTransactional() {
			err = protocol.Errorf(kerr.InvalidRecord, "a transactional batch needs a producer ID")
		}
		return Duplicate{}, false, err
	}
	_, p := s.search(id)
	epoch := b.ProducerEpoch()
	if p != nil && epoch < p.epoch {
		return Duplicate{}, false, staleEpoch(id, epoch, p.epoch)
	}
	if b.IsControl() {
		return Duplicate{}, false, checkMarker(p, b, origin)
	}
	sameEpoch := p != nil && epoch == p.epoch
	if origin == FromClient && sameEpoch {
		if dup, isDup = p.findDuplicate(b); isDup {
			return dup, true, nil
		}
	}
	open := p != nil && p.inTransaction()
	switch transactional := b.IsTransactional(); {
	case transactional && (!open || !sameEpoch) && !s.holdsGuard(id, guard):
		err = protocol.Errorf(kerr.InvalidTxnState, "producer %d has no ongoing transaction that includes this partition", id)
	case !transactional && open:
		err = protocol.Errorf(kerr.InvalidTxnState, "producer %d sent a plain batch while its transaction is open", id)
	case origin == FromClient:
		err = s.checkSequence(p, b)
	}
	return Duplicate{}, false, err
}

func staleEpoch(id int64, epoch, current int16) error {
	return protocol.Errorf(kerr.InvalidProducerEpoch, "epoch %d of producer %d is fenced: the partition has seen epoch %d", epoch, id, current)
}

func (p *producer) findDuplicate(b protocol.Batch) (Duplicate, bool) {
	last, delta := b.LastSequence(), b.LastOffsetDelta()
	for i := range p.count {
		if w := &p.batches[i]; w.lastSequence == last && w.lastOffsetDelta == delta {
			return Duplicate{w.lastOffset - int64(delta), w.lastOffset, w.timestamp}, true
		}
	}
	return Duplicate{}, false
}

func (s *State) checkSequence(p *producer, b protocol.Batch) error {
	sequence := b.BaseSequence()
	var expected int32
	switch {
	case p == nil:
		// The state may have expired, so any start is believable, unless an earlier batch is known to be on its way.
		v, verifying := s.verifications[b.ProducerID()]
		if !verifying {
			return nil
		}
		if !v.v2 {
			expected = min(sequence, v.lowestSequence)
		}
	case b.ProducerEpoch() == p.epoch:
		expected = (p.lastSequence() + 1) & math.MaxInt32
	}
	if sequence != expected {
		return protocol.Errorf(kerr.OutOfOrderSequenceNumber, "producer %d at epoch %d sent sequence %d, expected %d",
			b.ProducerID(), b.ProducerEpoch(), sequence, expected)
	}
	return nil
}

func checkMarker(p *producer, b protocol.Batch, origin Origin) error {
	_, coordinatorEpoch, err := b.Marker()
	if err != nil || p == nil {
		return err
	}
	// A v2 marker at the epoch of the open transaction is a late copy of the one that ended the
	// previous transaction (KIP-1228). The last epoch is exempt: nothing is above it.
	if origin == FromCoordinatorV2 && p.inTransaction() && b.ProducerEpoch() == p.epoch && p.epoch != math.MaxInt16 {
		return protocol.Errorf(kerr.InvalidProducerEpoch, "the marker of producer %d at epoch %d belongs to an earlier transaction", b.ProducerID(), p.epoch)
	}
	if coordinatorEpoch < p.coordinatorEpoch {
		return protocol.Errorf(kerr.TransactionCoordinatorFenced, "coordinator epoch %d is fenced: producer %d has a marker from epoch %d",
			coordinatorEpoch, b.ProducerID(), p.coordinatorEpoch)
	}
	return nil
}
