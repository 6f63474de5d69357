// Package producers tracks, for one partition, what idempotent and transactional producers have
// written: enough to recognise a resent batch, fence an old epoch and find the last stable offset.
//
// It does no I/O and takes no lock. Every method may modify the State, so calls must not overlap.
package producers

import (
	"math"
	"slices"

	"github.com/weirmq/weir/protocol"
)

const (
	// remembered is how many batches a producer may have in flight, and so may resend.
	remembered = 5
	none       = -1
)

// State is the producer state of one partition. The zero value is empty and ready.
type State struct {
	producers     []slot // ascending ID
	unstable      unstable
	verifications map[int64]verification
}

// slot keeps the ID beside the pointer, so that a search touches one array.
type slot struct {
	id int64
	*producer
}

type producer struct {
	epoch            int16
	count            uint8 // of batches
	coordinatorEpoch int32
	txnFirstOffset   int64 // none unless a transaction is open
	lastOffset       int64 // of the latest batch or marker
	lastTimestamp    int64
	// idleSinceMs is when Expire first saw the latest write, or 0 if it has not yet. Record
	// timestamps are the client's to choose, so expiring by them could forget a live producer.
	idleSinceMs int64
	batches     [remembered]written // newest first, all in the current epoch
}

type written struct {
	lastOffset, timestamp         int64
	lastSequence, lastOffsetDelta int32
}

func (p *producer) inTransaction() bool { return p.txnFirstOffset != none }

func (p *producer) lastSequence() int32 {
	if p.count == 0 {
		return none
	}
	return p.batches[0].lastSequence
}

// Producer describes one producer's state. Fields that do not apply are -1.
type Producer struct {
	ID               int64
	Epoch            int16
	LastSequence     int32
	LastTimestamp    int64
	CoordinatorEpoch int32
	TxnFirstOffset   int64

	oldest written // of the batches that it may resend, if LastSequence is not -1
}

// NeedsBatch reports whether a replica that learns of the producer from the log alone needs b, which the producer wrote.
// It needs those that may be resent, and the one before them, which is the latest if they are all truncated.
func (p Producer) NeedsBatch(b protocol.Batch) bool {
	switch {
	case b.ProducerEpoch() != p.Epoch:
		return false
	case b.IsControl():
		return p.LastSequence == none
	}
	before := (p.oldest.lastSequence - p.oldest.lastOffsetDelta - 1) & math.MaxInt32
	return p.LastSequence != none && (b.LastOffset() >= p.oldest.lastOffset || b.LastSequence() == before)
}

// search returns where id is or belongs. It is written out because it runs twice for every
// batch, and slices.BinarySearchFunc pays for an indirect call at each step.
func (s *State) search(id int64) (index int, p *producer) {
	low, high := 0, len(s.producers)
	for low < high {
		if mid := int(uint(low+high) >> 1); s.producers[mid].id < id {
			low = mid + 1
		} else {
			high = mid
		}
	}
	if low < len(s.producers) && s.producers[low].id == id {
		return low, s.producers[low].producer
	}
	return low, nil
}

// Apply records a batch that is now in the log, at its final offsets. Leaders, followers and
// recovery all use it. Only the header is read, unless b is a control batch.
func (s *State) Apply(b protocol.Batch) (aborted Aborted, isAbort bool) {
	id := b.ProducerID()
	if id < 0 {
		return Aborted{}, false
	}
	p := s.findOrAdd(id)
	if epoch := b.ProducerEpoch(); epoch != p.epoch {
		p.epoch, p.count = epoch, 0
	}
	p.lastOffset, p.lastTimestamp, p.idleSinceMs = b.LastOffset(), b.MaxTimestamp(), 0
	if b.IsControl() {
		return s.applyMarker(id, p, b)
	}
	if b.BaseSequence() >= 0 {
		copy(p.batches[1:], p.batches[:])
		p.batches[0] = written{p.lastOffset, p.lastTimestamp, b.LastSequence(), b.LastOffsetDelta()}
		p.count = min(p.count+1, remembered)
	}
	// A batch that compaction emptied hides nothing, and its marker may be gone too.
	if b.IsTransactional() && b.RecordCount() > 0 {
		delete(s.verifications, id)
		if !p.inTransaction() {
			p.txnFirstOffset = b.BaseOffset()
			s.unstable.begin(p.txnFirstOffset)
		}
	}
	return Aborted{}, false
}

func (s *State) applyMarker(id int64, p *producer, b protocol.Batch) (Aborted, bool) {
	commit, coordinatorEpoch, err := b.Marker()
	if err != nil {
		// Check admits only real markers, so this one was emptied by compaction after its transaction's data.
		return Aborted{}, false
	}
	s.revokeGuard(id, p.epoch)
	p.coordinatorEpoch = coordinatorEpoch
	if !p.inTransaction() {
		return Aborted{}, false
	}
	first := p.txnFirstOffset
	p.txnFirstOffset = none
	lastStable := s.unstable.end(first, p.lastOffset)
	if commit {
		return Aborted{}, false
	}
	return Aborted{ProducerID: id, FirstOffset: first, LastOffset: p.lastOffset, LastStable: lastStable}, true
}

func (s *State) findOrAdd(id int64) *producer {
	index, p := s.search(id)
	if p != nil {
		return p
	}
	if len(s.producers) >= maxProducers && len(s.unstable.open) < len(s.producers)/2 {
		s.ForgetOldest()
		index, _ = s.search(id)
	}
	p = &producer{epoch: none, coordinatorEpoch: none, txnFirstOffset: none}
	s.producers = slices.Insert(s.producers, index, slot{id, p})
	return p
}

// ForgetOldest drops a quarter of the idle producers at once, which spreads the cost of the sort.
func (s *State) ForgetOldest() {
	offsets := make([]int64, 0, len(s.producers))
	for _, p := range s.producers {
		if !p.inTransaction() {
			offsets = append(offsets, p.lastOffset)
		}
	}
	if len(offsets) == 0 {
		return
	}
	slices.Sort(offsets)
	cutoff := offsets[len(offsets)/4]
	s.forget(func(p *producer) bool { return p.lastOffset <= cutoff })
}

// forget drops the producers that match, except those with an open transaction.
func (s *State) forget(match func(*producer) bool) {
	s.producers = slices.DeleteFunc(s.producers, func(p slot) bool { return match(p.producer) && !p.inTransaction() })
	if len(s.producers) <= cap(s.producers)/4 {
		s.producers = append([]slot(nil), s.producers...)
	}
}

// Expire forgets producers that have written nothing for maxAgeMs and have no open transaction.
// Age counts from the first call after a producer's latest write.
func (s *State) Expire(nowMs, maxAgeMs int64) {
	s.forget(func(p *producer) bool { return p.silentFor(nowMs) >= maxAgeMs })
	s.expireVerifications(nowMs - maxAgeMs)
}

// Active lists the producers by ascending ID.
func (s *State) Active() []Producer {
	active := make([]Producer, len(s.producers))
	for i, p := range s.producers {
		active[i] = Producer{
			ID: p.id, Epoch: p.epoch, LastSequence: p.lastSequence(),
			LastTimestamp: p.lastTimestamp, CoordinatorEpoch: p.coordinatorEpoch, TxnFirstOffset: p.txnFirstOffset,
		}
		if p.count > 0 {
			active[i].oldest = p.batches[p.count-1]
		}
	}
	return active
}

// Empty reports whether there is nothing to snapshot or expire.
func (s *State) Empty() bool {
	return len(s.producers) == 0 && len(s.unstable.ended) == 0 && len(s.verifications) == 0
}
