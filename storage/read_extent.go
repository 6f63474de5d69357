package storage

import (
	"sort"
	"time"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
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
	again    bool  // the same bytes were loaded a short while ago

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

// leastStreamed is the smallest read, and rest of a file, that is worth an extent.
func (l Limits) leastStreamed() int64 { return l.ChunkBytes / 8 }

// extentAt returns an extent for a walker that has entered the file at or before offset, or nil.
func (w *walker) extentAt(offset int64) *extent {
	w.ahead = indexInterval + protocol.BatchHeaderSize
	p, ok := w.peek()
	for ok && p.next <= offset && w.skip(p) {
		p, ok = w.peek()
	}
	if !ok || p.next <= offset {
		return nil
	}
	e, load := w.v.claimExtent(offset, w.boundary, p.size)
	if load != nil {
		load()
	}
	return e
}

// claimExtent returns an extent, to be released, that begins with the batch of the given size. If
// nobody else is loading it, the caller must call load, for which it need not hold Log.files.
func (v *segmentView) claimExtent(offset int64, at boundary, batchSize int64) (e *extent, load func()) {
	s := v.log.store
	start := alignDown(at.position)
	margins := at.position - start + protocol.BatchHeaderSize
	size := (batchSize + margins + s.limits.ChunkBytes - 1) / s.limits.ChunkBytes * s.limits.ChunkBytes
	if size > s.limits.ReadBytes/2 || v.written-at.position < s.limits.leastStreamed() {
		return nil, nil
	}
	// What follows the last whole batch is read in vain, so the read ends where it would if all were like the first.
	end := min(start+margins+(size-margins)/batchSize*batchSize, v.written)
	e, isNew := s.reads.claim(v, offset, at.position, size, s.now())
	if !isNew {
		return e, nil
	}
	w, err := v.walk()
	if err != nil {
		return e, func() { s.reads.publish(e) }
	}
	w.boundary = at
	// The page cache costs several times a direct read. It is filled only once a second reader shows that it may pay.
	var direct vfs.File
	if !e.again && !vfs.Cached(w.file.File, max(start, end-s.limits.leastStreamed()/4), end) {
		direct, _ = s.fs.Open(v.log.path(v.fileName(logFile)), vfs.Direct) // Without it, the file that is open serves.
	}
	return e, func() {
		defer s.reads.publish(e)
		defer w.close()
		source := w.file.File
		if direct != nil {
			source = direct
			defer direct.Close() //nolint:errcheck // nothing was written
		}
		if e.memory.mapped && !e.memory.huge {
			e.memory.useHugePages()
		}
		got, _ := source.ReadAt(e.memory.bytes[:alignUp(end)-start], start) // A failure only shortens the extent.
		e.check(w, start, min(start+int64(got), v.written))
	}
}

// check lists the sound batches in the file's bytes from start to end, which are in e's memory.
func (e *extent) check(w *walker, start, end int64) {
	w.held, w.heldAt = e.memory.bytes[:end-start], start
	for !w.done() {
		p, ok := w.peek()
		if !ok {
			return
		}
		// A batch is checked against the header after it.
		if min(w.position+p.size+protocol.BatchHeaderSize, w.v.written) > end {
			e.following = p.size
			return
		}
		if b, _ := w.next(); b == nil {
			return
		}
		e.batches = append(e.batches, extentBatch{p.next, w.position})
	}
}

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
	more = end == last.end && r.fits(e.following)
	if start := alignDown(e.position); end > from {
		r.spans = append(r.spans, protocol.Span{Bytes: e.memory.bytes[from-start : end-start : end-start], Pin: e})
	} else {
		e.Release()
	}
	return more, true
}

// readAhead loads what comes after last while the reply is on its way. A store driven by hand does so at once.
func (v *segmentView) readAhead(last extentBatch, batchSize int64) {
	s := v.log.store
	switch e, load := v.claimExtent(last.next, boundary{position: last.end, least: last.next}, batchSize); {
	case e == nil:
	case load == nil:
		e.Release()
	case s.running.Load():
		s.reads.loads.Go(func() { load(); e.Release() })
	default:
		load()
		e.Release()
	}
}
