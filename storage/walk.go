package storage

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"syscall"

	"github.com/weirmq/weir/protocol"
)

const (
	// walkWindow is small enough for its bytes to be still in the processor's cache when they are checked.
	walkWindow = 256 << 10
	// trustedBatchBytes is the longest batch that is given memory on the word of its header alone.
	trustedBatchBytes = 8 << 20
)

var (
	errBadChecksum = errors.New("a batch does not match its checksum")
	errMisplaced   = errors.New("a batch's offsets, epoch or length do not fit its place")
	errOverlap     = errors.New("two batches claim the same offsets")
)

// walker is the only reader of batches in a segment's file. It hands out none that it has not checked:
// against its checksum and, since that leaves out the base offset and the leader epoch, against its
// neighbours and the log's epochs.
type walker struct {
	v      *segmentView
	file   *openFile
	source io.ReaderAt
	boundary

	ahead  int64 // how much to read at once
	buffer *protocol.Buffer
	held   []byte
	heldAt int64
}

// boundary is where a batch should begin.
type boundary struct {
	position int64
	least    int64 // the offset after the batch before position
	// entered is the index entry for position, while nothing before position has been seen.
	entered *indexEntry
}

// place is where a header says that its batch lies.
type place struct{ base, next, size int64 }

// walk starts at the segment's first batch. The caller holds Log.files for the call, and closes the walker.
func (v *segmentView) walk() (*walker, error) {
	w := &walker{v: v, boundary: boundary{least: v.base}, ahead: walkWindow}
	if v.written == 0 {
		return w, nil
	}
	var err error
	w.file, err = v.open(logFile)
	w.source = w.file
	return w, err
}

func (w *walker) close() {
	if w.buffer != nil {
		w.buffer.Release()
	}
	if w.file != nil {
		w.file.Release()
	}
}

func (w *walker) done() bool { return w.position >= w.v.written }

// enter moves to the last indexed batch that satisfies before.
func (w *walker) enter(before func(indexEntry) bool) error {
	entry, n, err := w.v.search(before)
	w.boundary = w.v.boundaryAt(entry, n)
	return err
}

// boundaryAt turns the result of a search into a place to walk from.
func (v *segmentView) boundaryAt(entry indexEntry, n int64) boundary {
	if n == 0 {
		return boundary{least: v.base}
	}
	return boundary{entry.position, v.base, &entry}
}

// bytes returns the file's contents from position on: n bytes, unless it ends first, or more.
func (w *walker) bytes(position, n int64) ([]byte, error) {
	rest := w.v.written - position
	if at := position - w.heldAt; at >= 0 && at+min(n, rest) <= int64(len(w.held)) {
		return w.held[at:], nil
	}
	size := int(min(max(n, w.ahead), rest))
	if w.buffer == nil || cap(w.buffer.B) < size {
		if w.buffer != nil {
			w.buffer.Release()
		}
		w.buffer = protocol.GetBuffer(size)
	}
	got, err := w.source.ReadAt(w.buffer.B[:size], position)
	if w.held, w.heldAt = w.buffer.B[:got], position; int64(got) >= min(n, rest) {
		err = nil // whatever went wrong lies further on
	}
	return w.held, err
}

// placeOf reads a header that is at position, in data, and follows the offsets before least.
func (v *segmentView) placeOf(data []byte, position, least int64) (place, error) {
	if len(data) < protocol.BatchHeaderSize {
		return place{}, errMisplaced
	}
	header := protocol.Batch(data)
	if err := header.CheckHeader(); err != nil {
		return place{}, err
	}
	p := place{header.BaseOffset(), header.NextOffset(), int64(header.Size())}
	if p.base < least || p.next <= p.base || p.next > v.end || p.size > v.written-position || header.LeaderEpoch() != v.epochs.at(p.base) {
		return place{}, errMisplaced
	}
	return p, nil
}

func (w *walker) placeAt(position, least int64) (place, error) {
	data, err := w.bytes(position, protocol.BatchHeaderSize)
	if err != nil {
		return place{}, err
	}
	return w.v.placeOf(data, position, least)
}

// peek returns what the next header says, which nothing has confirmed yet.
func (w *walker) peek() (p place, ok bool) {
	p, err := w.placeAt(w.position, w.least)
	return p, err == nil && (w.entered == nil || w.entered.lastOffset+1 == p.next)
}

// skip passes the batch that peek described without reading it, if the following header bears that out.
func (w *walker) skip(p place) bool {
	following, err := w.placeAt(w.position+p.size, p.next)
	if err != nil || following.base != p.next {
		return false
	}
	w.pass(p)
	return true
}

func (w *walker) pass(p place) { w.position, w.least, w.entered = w.position+p.size, p.next, nil }

// next returns the next batch, which is valid until another call. If that batch is damaged, the error
// is a *BadRange and the walker is past it. With neither, the walker has stepped back to see where
// damage begins, and some batches will come again.
func (w *walker) next() (protocol.Batch, error) {
	least := w.least
	if p, ok := w.peek(); ok && w.entered != nil {
		least = p.base
	}
	b, p, err := w.check(w.position, least)
	if err == nil && w.entered != nil && w.entered.lastOffset+1 != p.next {
		err = errMisplaced
	}
	switch {
	case err == nil:
		w.pass(p)
		return b, nil
	case !isDamage(err):
		return nil, err
	}
	bad := w.v.badRangeAt(w.position)
	if bad == nil && w.entered != nil {
		// Without the batch before, the first damaged offset is unknown.
		w.position, w.least, w.entered = 0, w.v.base, nil
		return nil, nil
	}
	if bad == nil {
		if bad, err = w.survey(p, err); err != nil {
			return nil, err
		}
	}
	w.position, w.least, w.entered = bad.Position+bad.Length, bad.Upto, nil
	return nil, bad
}

// isDamage tells bytes that are wrong or unreadable from a read that failed for another reason.
func isDamage(err error) bool {
	for _, kind := range [...]error{errBadChecksum, errMisplaced, errOverlap, protocol.ErrMalformedBatch, io.EOF, syscall.EIO} {
		if errors.Is(err, kind) {
			return true
		}
	}
	return false
}

// check returns the batch at position. On an error the place is what its header said, if that fitted.
func (w *walker) check(position, least int64) (protocol.Batch, place, error) {
	p, err := w.placeAt(position, least)
	if err == nil && p.size > trustedBatchBytes {
		err = w.checkInPieces(position, p)
	}
	if err != nil {
		return nil, p, err
	}
	data, err := w.bytes(position, p.size+protocol.BatchHeaderSize)
	if int64(len(data)) < p.size {
		return nil, p, err
	}
	b := protocol.Batch(data[:p.size:p.size])
	if !b.ChecksumOK() {
		return nil, p, errBadChecksum
	}
	// A gap before a batch is compaction's doing, unless the batch has been pushed onto the next one.
	if p.base > least {
		if following, err := w.v.placeOf(data[p.size:], position+p.size, least); err == nil && following.base < p.next {
			if following.base-least == p.next-p.base {
				return nil, p, errMisplaced
			}
			return nil, p, errOverlap
		}
	}
	return b, p, nil
}

func (w *walker) checkInPieces(position int64, p place) error {
	data, err := w.bytes(position, protocol.BatchHeaderSize)
	if err != nil {
		return err
	}
	header := protocol.Batch(data[:protocol.BatchHeaderSize])
	want, sum := header.Checksum(), crc32.Checksum(header.Checksummed(), castagnoli)
	for at, end := position+protocol.BatchHeaderSize, position+p.size; at < end; at += int64(len(data)) {
		if data, err = w.bytes(at, min(walkWindow, end-at)); err != nil {
			return err
		}
		data = data[:min(int64(len(data)), end-at)]
		sum = crc32.Update(sum, castagnoli, data)
	}
	if sum != want {
		return errBadChecksum
	}
	return nil
}

// survey finds where the damage that begins with the next batch ends.
func (w *walker) survey(stated place, cause error) (*BadRange, error) {
	least := w.least + 1
	if errors.Is(cause, errOverlap) {
		least = stated.next // either of the two may be the wrong one
	}
	end, upto, err := w.resume(stated, least)
	if errors.Is(cause, io.EOF) {
		cause = errors.New("the file is too short")
	}
	return w.v.newBadRange(w.position, end, w.least, upto, cause), err
}

// resume returns the position and base offset of the first sound batch after the next one, or the
// file's end.
func (w *walker) resume(stated place, least int64) (position, base int64, err error) {
	w.ahead = walkWindow
	// The stated length comes first, because a record's value can itself hold batches.
	if position = w.position + stated.size; stated.size > 0 {
		if position == w.v.written && stated.next == w.v.end {
			return position, w.v.end, nil
		}
		if _, p, err := w.check(position, least); err == nil && p.base == stated.next {
			return position, p.base, nil
		}
	}
	var unreadable int64 // in a row
	for position = w.position + protocol.BatchHeaderSize; w.v.written-position >= protocol.BatchHeaderSize; position++ {
		data, err := w.bytes(position, protocol.BatchHeaderSize)
		if errors.Is(err, syscall.EIO) {
			// Each failure can take a disk seconds, so the steps grow through a long run of them.
			step := max(blockSize, alignDown(unreadable/8))
			position, unreadable = alignDown(position)+step-1, unreadable+step
			continue
		}
		if unreadable = 0; err != nil && !isDamage(err) {
			return 0, 0, err
		} else if err != nil {
			break
		}
		if i := bytes.IndexByte(data[protocol.MagicAt:], protocol.BatchMagic); i != 0 {
			if i < 0 {
				i = len(data) - protocol.MagicAt
			}
			position += int64(i - 1)
		} else if _, p, err := w.check(position, least); err == nil || !isDamage(err) {
			return position, p.base, err
		}
	}
	return w.v.written, w.v.end, nil
}

// each visits the batches and bad ranges from the walker's position until it is at or past end.
func (w *walker) each(end int64, sound func(protocol.Batch) error, damaged func(*BadRange) error) error {
	for w.position < min(end, w.v.written) {
		b, err := w.next()
		if bad, ok := errors.AsType[*BadRange](err); ok {
			err = damaged(bad)
		} else if b != nil {
			err = sound(b)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
