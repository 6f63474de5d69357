package cleaner

import (
	"math"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
)

// filter decides what stays of each batch. It must see the log in order from its start.
type filter struct {
	keys      *keyMap
	end       int64 // the map covers the offsets below it
	last      int64 // the end of the sealed segments that the pass chose
	purge     barrier
	horizonMs int64 // given to tombstones and markers seen for the first time
	aborted   abortedSet
	active    map[int64]producers.Producer
	// unmarked holds the producers with a batch kept since their last marker.
	unmarked map[int64]bool

	nextHorizonMs  int64
	droppedMarkers []int64
}

func newFilter(p *pass, keys *keyMap, end int64) *filter {
	f := &filter{
		keys: keys, end: end, last: p.segments[len(p.segments)-1].End, purge: p.purge,
		horizonMs: p.nowMs + min(p.topic.DeleteRetentionMs, math.MaxInt64/4),
		aborted:   newAbortedSet(p.log.AbortedIn(p.segments[0].Base, end)),
		active:    map[int64]producers.Producer{}, unmarked: map[int64]bool{},
	}
	for _, producer := range p.log.Producers() {
		f.active[producer.ID] = producer
	}
	return f
}

// apply returns what is left of b, or nil.
func (f *filter) apply(b protocol.Batch) (protocol.Batch, error) {
	switch {
	case b.BaseOffset() >= f.end:
		return b, nil
	case b.IsControl():
		return f.applyToMarker(b)
	}
	aborted, expired, hasTombstone := f.aborted.holds(b), f.expired(b), false
	kept, err := b.Filter(func(r protocol.Record) bool {
		if r.Offset >= f.end {
			return true
		}
		if aborted || r.Key == nil || r.Value == nil && expired || f.keys.supersedes(r.Key, r.Offset) {
			return false
		}
		hasTombstone = hasTombstone || r.Value == nil
		return true
	}, -1)
	if err != nil || kept.RecordCount() == 0 && !f.mustStay(b) {
		return nil, err
	}
	if b.IsTransactional() {
		f.unmarked[b.ProducerID()] = true
	}
	if hasTombstone && b.NextOffset() <= f.end {
		return f.awaitHorizon(kept)
	}
	return kept, nil
}

// applyToMarker starts a marker's clock only when nothing is left of its transaction.
func (f *filter) applyToMarker(b protocol.Batch) (protocol.Batch, error) {
	needed := f.unmarked[b.ProducerID()] || f.mustStay(b)
	delete(f.unmarked, b.ProducerID())
	switch {
	case needed:
		return b, nil
	case f.expired(b):
		f.droppedMarkers = append(f.droppedMarkers, b.LastOffset())
		return nil, nil
	default:
		return f.awaitHorizon(b)
	}
}

// mustStay protects the last batch of the pass, so that readers can reach the end of the log, and
// the batches from which a rebuild would learn an active producer's epoch and sequences.
func (f *filter) mustStay(b protocol.Batch) bool {
	producer, active := f.active[b.ProducerID()]
	return b.NextOffset() >= f.last || active && producer.NeedsBatch(b)
}

func (f *filter) expired(b protocol.Batch) bool {
	horizonMs, ok := b.DeleteHorizon()
	return ok && horizonMs <= f.purge.timeMs && b.NextOffset() <= f.purge.offset
}

// awaitHorizon gives b a delete horizon if it has none (KIP-534), and schedules a pass for then.
func (f *filter) awaitHorizon(b protocol.Batch) (protocol.Batch, error) {
	horizonMs, stamped := b.DeleteHorizon()
	if !stamped {
		horizonMs = f.horizonMs
	}
	if horizonMs = max(horizonMs, 1); f.nextHorizonMs == 0 || horizonMs < f.nextHorizonMs {
		f.nextHorizonMs = horizonMs
	}
	if stamped {
		return b, nil
	}
	return b.Filter(func(protocol.Record) bool { return true }, horizonMs)
}

// abortedSet holds each producer's aborted transactions, in order.
type abortedSet map[int64][]producers.Aborted

func newAbortedSet(transactions []producers.Aborted) abortedSet {
	set := abortedSet{}
	for _, t := range transactions {
		set[t.ProducerID] = append(set[t.ProducerID], t)
	}
	return set
}

// holds reports whether b was aborted. It must be asked about batches in order.
func (s abortedSet) holds(b protocol.Batch) bool {
	if !b.IsTransactional() {
		return false
	}
	later := s[b.ProducerID()]
	for len(later) > 0 && later[0].LastOffset < b.BaseOffset() {
		later = later[1:]
		s[b.ProducerID()] = later
	}
	return len(later) > 0 && later[0].Holds(b)
}
