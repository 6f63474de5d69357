package storage

import (
	"errors"

	"github.com/weirmq/weir/protocol"
)

// sendfileBytes is the least for which sendfile beats a copy, which joins the reply's other bytes in one write.
const sendfileBytes = 16 << 10

// fileRead is the part of a read that one segment's file serves.
type fileRead struct {
	*reading
	*walker
	from, length int64            // of the batches taken
	copied       *protocol.Buffer // their bytes, for a scan
}

// read takes batches from the file, which holds at least those before fileEnd, and reports whether
// the read goes on.
func (v *segmentView) read(r *reading, fileEnd int64) (more bool, err error) {
	if more, served := v.readExtent(v.log.store.reads.find(v, r.next, v.log.store.now()), r, fileEnd); served {
		return more, nil
	}
	w, err := v.walk()
	if err != nil {
		return false, err
	}
	defer w.close()
	if err := w.enter(func(e indexEntry) bool { return e.lastOffset <= r.next }); err != nil {
		return false, err
	}
	if r.streaming > 0 && len(v.bad) == 0 {
		if more, served := v.readExtent(w.extentAt(r.next), r, fileEnd); served {
			return more, nil
		}
	}
	f := fileRead{reading: r, walker: w}
	more, err = f.takeBatches(fileEnd)
	if failure := f.addSpan(); failure != nil {
		return false, failure
	}
	return more, err
}

func (f *fileRead) takeBatches(fileEnd int64) (more bool, err error) {
	r, w := f.reading, f.walker
	limit := min(r.upto, fileEnd)
	for w.ahead = indexInterval + protocol.BatchHeaderSize; !w.done() && w.least < limit; {
		switch p, ok := w.peek(); {
		case !ok:
		case p.next <= r.next:
			if w.skip(p) {
				continue
			}
		case !r.fits(p.size):
			return false, nil
		default:
			w.ahead = min(r.room+protocol.BatchHeaderSize, walkWindow)
			if batchesLeft := (r.enough-p.base-1)/(p.next-p.base) + 1; r.enough > 0 && batchesLeft < walkWindow/p.size {
				w.ahead = min(w.ahead, batchesLeft*p.size+protocol.BatchHeaderSize) // if they are all like this one
			}
		}
		b, err := w.next()
		if bad, ok := errors.AsType[*BadRange](err); ok {
			if w.v.noteBad(bad); bad.Upto <= r.next {
				continue
			}
			if r.belowStart {
				return false, fatalDamage{bad} // A truncation cannot wait for a repair, which waits for the replica to be in sync.
			}
		}
		switch {
		case err != nil:
			return false, err
		case b == nil || b.NextOffset() <= r.next:
		case b.LastOffset() < limit:
			f.add(b)
		case b.LastOffset() < fileEnd:
			if f.length > 0 {
				r.next = min(limit, b.BaseOffset())
			}
			return false, nil
		}
	}
	r.next = limit
	return true, nil
}

// add takes the batch that the walker has just passed.
func (f *fileRead) add(b protocol.Batch) {
	size := int64(len(b))
	if f.length == 0 {
		if f.from = f.position - size; f.scanning {
			f.copied = protocol.GetBuffer(int(min(max(f.room, size), f.v.written-f.from)))
		}
	}
	if f.scanning {
		copy(f.copied.B[f.length:], b)
	}
	f.take(size)
	f.length, f.reading.next = f.length+size, b.NextOffset()
}

func (f *fileRead) addSpan() error {
	switch {
	case f.length == 0:
	case f.scanning:
		f.spans = append(f.spans, protocol.Span{Bytes: f.copied.B[:f.length], Pin: f.copied})
	// What is not committed is copied, since it could be cut and written anew while it is being sent.
	case f.length >= sendfileBytes && f.reading.next <= f.v.committed && !f.file.cache.crowded():
		f.spans = append(f.spans, protocol.Span{File: f.file, Offset: f.from, Length: int(f.length), Pin: f.file})
		f.file = nil // the span releases it
	default:
		buffer := protocol.GetBuffer(int(f.length))
		f.spans = append(f.spans, protocol.Span{Bytes: buffer.B, Pin: buffer})
		_, err := f.file.ReadAt(buffer.B, f.from)
		return err
	}
	return nil
}
