package storage

import (
	"sort"
	"time"

	"github.com/weirmq/weir/protocol"
)

// extent is a run of a segment's batches that one large read brought into memory. They are checked
// once, and any number of replies are sent from there. An extent ends before whatever is damaged or
// cannot be read, and leaves that for a read of the file to report.
type extent struct {
	cache    *readCache
	memory   *chunk // the file, from the block that holds position
	segment  *segment
	rewrites int64 // a truncation makes the extent unreachable
	position int64 // of the first batch
	streamed bool  // it is not for a lookup
	// cacheable means that a slow disk was asked for the same bytes a short while ago.
	cacheable bool

	// Valid once ready is closed.
	ready     chan struct{}
	batches   []extentBatch
	following int64 // the size of the next batch in the file, or 0

	// Guarded by the cache's lock.
	from, upto int64 // a read from these offsets begins here
	users      int
	used       time.Time
	spent      bool
}

// extentBatch is the offset and the file position after a batch.
type extentBatch struct{ next, end int64 }

func (e *extent) size() int64 { return int64(len(e.memory.bytes)) }

// readExtent takes what it can from e, releases it, and reports whether the read goes on. If e is nil
// or has come up short, nothing is served.
func (v *segmentView) readExtent(e *extent, r *reading, fileEnd int64) (more, served bool) {
	if e == nil {
		return false, false
	}
	<-e.ready
	first := sort.Search(len(e.batches), func(i int) bool { return e.batches[i].next > r.next })
	if first == len(e.batches) {
		e.Release()
		return false, false
	}
	from, last := e.position, e.batches[len(e.batches)-1]
	if first > 0 {
		from = e.batches[first-1].end
	}
	end := from
	for _, b := range e.batches[first:] {
		if b.next > r.upto || !r.take(b.end-end) {
			break
		}
		end, r.next = b.end, b.next
	}
	if end == last.end || r.next >= fileEnd {
		e.cache.markSpent(e)
	}
	if last.end-end < r.streaming && e.following > 0 && last.next < min(fileEnd, r.upto) {
		v.readAhead(last, e.following)
	}
	more = end == last.end && r.fits(e.following) && !r.scanning // A scan may have found what it wants.
	if start := alignDown(e.position); end > from {
		r.spans = append(r.spans, protocol.Span{Bytes: e.memory.bytes[from-start : end-start : end-start], Pin: e})
	} else {
		e.Release()
	}
	return more, true
}
