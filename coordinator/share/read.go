package share

import (
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/storage/producers"
)

// reading is whole batches, in order. The log holds nothing else from where the read began up to next.
type reading struct {
	spans   []protocol.Span
	batches []batch
	next    int64
}

// readPlan reads the batches that overlap wanted, as far as maxBytes allows.
func readPlan(partition *replication.Partition, wanted stretch, bounds replication.Bounds, maxBytes int, atLeastOne bool) (r reading, err error) {
	if r.spans, r.next, err = partition.ReadWithin(bounds, wanted.first, wanted.next, max(maxBytes, 0), atLeastOne); err != nil {
		return r, err
	}
	var aborted []producers.Aborted
	if bounds.ReadCommitted && len(r.spans) > 0 {
		if aborted, err = partition.Log().AbortedInRead(wanted.first, r.next); err != nil {
			protocol.ReleaseSpans(r.spans)
			return reading{}, err
		}
	}
	err = protocol.EachHeader(r.spans, func(b protocol.Batch) {
		r.batches = append(r.batches, batch{stretch{b.BaseOffset(), b.NextOffset()}, b.Size(), !b.IsControl() && producers.IsAborted(b, aborted)})
	})
	return r, err
}

// trim returns the batches that overlap kept, and releases the rest.
func (r *reading) trim(kept stretch) []protocol.Span {
	skip, length := 0, 0
	for _, b := range r.batches {
		if b.next <= kept.first {
			skip += b.bytes
		} else if b.first < kept.next {
			length += b.bytes
		}
	}
	return protocol.CutSpans(r.spans, skip, length)
}
