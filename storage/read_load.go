package storage

import (
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

// leastStreamed is the smallest read, and rest of a file, that is worth an extent.
func (l Limits) leastStreamed() int64 { return l.ChunkBytes / 8 }

// loadPlan is what an extent is to hold.
type loadPlan struct {
	boundary
	offset   int64 // the least from which a read begins at the boundary
	end      int64 // the position after the last batch that is wanted
	size     int64 // of its memory
	streamed bool
}

// planLoad makes room, in whole units, for the batches up to end and the header after them.
func planLoad(offset int64, at boundary, end, unit int64) loadPlan {
	size := end + protocol.BatchHeaderSize - alignDown(at.position)
	return loadPlan{boundary: at, offset: offset, end: end, size: roundUp(size, unit)}
}

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }

// claimStreamed is claimExtent for a reader that will want all that follows a batch of the given size.
func (v *segmentView) claimStreamed(offset int64, at boundary, batchSize int64) (e *extent, load func()) {
	limits := v.log.store.limits
	if v.written-at.position < limits.leastStreamed() {
		return nil, nil
	}
	p := planLoad(offset, at, at.position+batchSize, limits.ChunkBytes)
	// What follows the last whole batch is read in vain, so the read ends where it would if all were like the first.
	spare := alignDown(at.position) + p.size - protocol.BatchHeaderSize - p.end
	p.end, p.streamed = p.end+spare-spare%batchSize, true
	return v.claimExtent(p)
}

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
	return loaded(w.v.claimStreamed(offset, w.boundary, p.size))
}

// extentBetween returns an extent of the batches from the nth index entry to end, or nil. One read
// then serves a lookup, where the kernel would make several, and read ahead in vain.
func (v *segmentView) extentBetween(entry indexEntry, n, end int64) *extent {
	least := v.log.store.limits.leastStreamed()
	if v.written < least || entry.position >= v.written || len(v.bad) > 0 {
		return nil
	}
	return loaded(v.claimExtent(planLoad(entry.lastOffset, v.boundaryAt(entry, n), min(end, v.written), alignUp(least))))
}

func loaded(e *extent, load func()) *extent {
	if load != nil {
		load()
	}
	return e
}

// readAhead loads what comes after last while the reply is on its way. A store driven by hand does so at once.
func (v *segmentView) readAhead(last extentBatch, batchSize int64) {
	s := v.log.store
	switch e, load := v.claimStreamed(last.next, boundary{position: last.end, least: last.next}, batchSize); {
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

// claimExtent returns an extent, to be released, or nil. If nobody else is loading it, the caller must
// call load, for which it need not hold Log.files.
func (v *segmentView) claimExtent(p loadPlan) (e *extent, load func()) {
	s := v.log.store
	if p.size > s.limits.ReadBytes/2 {
		return nil, nil
	}
	e, isNew := s.reads.claim(v, p, s.now())
	if !isNew {
		return e, nil
	}
	w, err := v.walk()
	if err != nil {
		return e, func() { s.reads.publish(e) }
	}
	w.boundary = p.boundary
	start, end := alignDown(p.position), min(p.end+protocol.BatchHeaderSize, v.written)
	// Filling the page cache takes several times the CPU of a direct read, but what is there already spares the disk.
	const sampledBytes = 64 << 10 // at the end, which the kernel is least likely to have read ahead
	var direct vfs.File
	if !e.cacheable && !vfs.Cached(w.file.File, max(start, end-sampledBytes), end) {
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
		if p.streamed && e.memory.mapped && !e.memory.huge {
			e.memory.useHugePages()
		}
		began := s.now()
		got, _ := source.ReadAt(e.memory.bytes[:alignUp(end)-start], start) // A failure only shortens the extent.
		if direct != nil && p.streamed && got > 0 {
			s.reads.observe(v.log.home(), got, s.now().Sub(began))
		}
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
