package storage

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
)

// reading is a read in progress.
type reading struct {
	next, upto int64
	room       int64 // bytes
	mustTake   bool  // the next batch is taken even if it does not fit
	// belowStart admits offsets that the log has given up but still holds, for rebuilding state.
	belowStart bool
	scanning   bool // the spans are used at once, so they are all memory
	// enough, unless 0, ends the read with the batch that reaches it.
	enough int64
	// streaming, unless 0, is the room of a read that is likely to be followed by one from where it ends.
	streaming int64
	spans     []protocol.Span
}

func (r *reading) fits(size int64) bool {
	return (size <= r.room || r.mustTake) && (r.enough == 0 || r.next < r.enough)
}

func (r *reading) take(size int64) bool {
	if !r.fits(size) {
		return false
	}
	r.room, r.mustTake = r.room-size, false
	return true
}

// Read appends to dst the whole batches whose last offset is in [from, upto), as many as fit in
// maxBytes, and returns the offset to read on from. With atLeastOne the first batch always fits.
// The caller releases the spans. An offset outside the log is OFFSET_OUT_OF_RANGE. A read stops short
// of damaged records, and one that starts in them fails with their *BadRange.
func (l *Log) Read(from, upto int64, maxBytes int, atLeastOne bool, dst []protocol.Span) (spans []protocol.Span, next int64, err error) {
	return l.ReadEnough(from, 0, upto, maxBytes, atLeastOne, dst)
}

// ReadEnough is Read, but stops after the batch that holds the offset before enough.
func (l *Log) ReadEnough(from, enough, upto int64, maxBytes int, atLeastOne bool, dst []protocol.Span) (spans []protocol.Span, next int64, err error) {
	r := reading{next: from, enough: enough, upto: upto, room: int64(maxBytes), mustTake: atLeastOne, spans: dst}
	if enough == 0 && r.room >= l.store.limits.leastStreamed() {
		r.streaming = r.room
	}
	err = l.read(&r)
	if _, damaged := errors.AsType[*BadRange](err); err != nil && (!damaged || len(r.spans) == len(dst)) {
		protocol.ReleaseSpans(r.spans[len(dst):])
		return dst, from, err
	}
	return r.spans, r.next, nil
}

func (l *Log) read(r *reading) error {
	for {
		inFiles, err := l.readRecent(r)
		if err != nil || !inFiles {
			return err
		}
		if more, err := l.readSegment(r); err != nil || !more {
			return err
		}
	}
}

func (l *Log) floor(belowStart bool) int64 {
	if belowStart {
		return l.segments[0].base
	}
	return l.start
}

func (l *Log) checkRange(r *reading) error {
	if err := l.err(); err != nil {
		return err
	}
	if r.next < l.floor(r.belowStart) || r.next > l.end {
		return protocol.Errorf(kerr.OffsetOutOfRange, "offset %d is outside %s, which runs from %d to %d", r.next, l.name, l.start, l.end)
	}
	return nil
}

// readRecent finishes a read from the tail, unless its next batch has left the tail.
func (l *Log) readRecent(r *reading) (inFiles bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.checkRange(r); err != nil || r.next >= r.upto {
		return false, err
	}
	if r.next < l.recentFrom {
		return true, nil
	}
	refs, size := l.recent[l.recentAt(r.next):], int64(0)
	for i, ref := range refs {
		if ref.lastOffset >= r.upto || !r.take(ref.size) {
			refs = refs[:i]
			break
		}
		r.next, size = ref.lastOffset+1, size+ref.size
	}
	// A span keeps its whole chunk, so readers that stall could keep any amount for a few bytes each.
	t := l.home().journal.tail
	if size > 0 && t.lentBytes.Load() >= l.store.limits.lendableBytes() {
		buffer, source := protocol.GetBuffer(int(size)), batchSource{tail: t, refs: refs}
		source.fill(buffer.B)
		r.spans = append(r.spans, protocol.Span{Bytes: buffer.B, Pin: buffer})
		return false, nil
	}
	for _, ref := range refs {
		for at, end := ref.position, ref.position+ref.size; at < end; {
			c, piece := t.piece(at, end)
			c.pins.Add(1)
			r.spans = append(r.spans, protocol.Span{Bytes: piece, Pin: c})
			at += int64(len(piece))
		}
	}
	return false, nil
}

// readSegment takes what it can from one segment's file, and reports whether the read goes on.
func (l *Log) readSegment(r *reading) (more bool, err error) {
	l.files.RLock()
	defer l.files.RUnlock()
	l.mu.Lock()
	err = l.checkRange(r)
	v := l.view(l.segmentAt(r.next))
	fileEnd := min(v.end, l.recentFrom)
	l.mu.Unlock()
	if err != nil || r.next >= fileEnd {
		return err == nil, err
	}
	more, err = v.read(r, fileEnd)
	return more, l.checkRead(err)
}

// fatalDamage is damage that the log cannot work around.
type fatalDamage struct{ bad *BadRange }

func (d fatalDamage) Error() string { return d.bad.Error() }

// checkRead turns a failure to read the log's files into an error for clients. The loss of a file takes
// the log offline, and a failing disk its whole directory.
func (l *Log) checkRead(err error) error {
	if _, local := errors.AsType[*BadRange](err); local || err == nil {
		return err
	}
	if _, fatal := errors.AsType[fatalDamage](err); fatal || errors.Is(err, fs.ErrNotExist) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.takeOffline(err)
		return l.offline
	}
	if errors.Is(err, syscall.EIO) {
		return l.home().check(err)
	}
	return protocol.Errorf(kerr.KafkaStorageError, "reading %s: %v", l.name, err)
}

// Scan calls each with the batches whose last offset is in [from, upto), skipping what is before
// the log's start. A batch is valid only during its call, which may use the log.
func (l *Log) Scan(from, upto int64, each func(protocol.Batch) error) error {
	return l.scan(reading{next: from, upto: upto}, each)
}

func (l *Log) scan(r reading, each func(protocol.Batch) error) error {
	r.scanning = true
	// A lookup wants one batch and a load wants them all, so the steps grow.
	for step := int64(2 * indexInterval); ; step = min(2*step, 1<<20) {
		l.mu.Lock()
		r.next, r.upto = max(r.next, l.floor(r.belowStart)), min(r.upto, l.end)
		l.mu.Unlock()
		if r.next >= r.upto {
			return l.Err()
		}
		from := r.next
		r.room, r.mustTake, r.spans = step, true, r.spans[:0]
		err := l.read(&r)
		if errors.Is(err, kerr.OffsetOutOfRange) {
			err = nil // the log's bounds moved during the read
		} else if err == nil && r.next == from {
			return nil
		}
		if err == nil {
			err = eachBatch(r.spans, each)
		}
		protocol.ReleaseSpans(r.spans)
		if err != nil {
			return err
		}
	}
}

func eachBatch(spans []protocol.Span, each func(protocol.Batch) error) error {
	var split []byte // a batch that lies in more than one chunk of the tail
	for _, span := range spans {
		data := span.Bytes
		if len(split) > 0 {
			data = append(split, data...)
		}
		for len(data) > 0 {
			b, rest, err := protocol.NextBatch(data)
			if errors.Is(err, protocol.ErrShortBatch) {
				break
			}
			if err == nil {
				err = each(b)
			}
			if err != nil {
				return err
			}
			data = rest
		}
		split = append(split[:0], data...)
	}
	return nil
}
