package storage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/weirmq/weir/storage/vfs"
)

// The journal and the checkpoint file are runs of frames. A frame starts on a block boundary, so
// writing one never touches a block of an earlier one. Integers are little-endian.
//
//	frame:  checksum u32 | flags u32 | length u64 | generation u64 | position u64 | durable u64 | records
//	record: kind u8 | incarnation u64 | length u32 | payload
const (
	blockSize        = vfs.BlockSize
	frameHeaderSize  = 40
	recordHeaderSize = 13
	// damageSearchBytes is how far beyond a bad frame the reader looks for proof that it was synced.
	damageSearchBytes = 64 << 20
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	le         = binary.LittleEndian
)

func alignUp(position int64) int64   { return alignDown(position + blockSize - 1) }
func alignDown(position int64) int64 { return position &^ (blockSize - 1) }

type frameHeader struct {
	checksum uint32 // of the rest of the frame
	relaxed  bool   // this run has acknowledged, or is about to acknowledge, writes without a sync
	length   int64  // with the header, without the padding
	// generation and position tell a frame from one left by an earlier run or lap.
	generation, position int64
	durable              int64 // every frame before this position was synced when this one was written
}

func (h frameHeader) put(b []byte) {
	le.PutUint32(b, h.checksum)
	le.PutUint32(b[4:], uint32(bit(h.relaxed)))
	for i, v := range [...]int64{h.length, h.generation, h.position, h.durable} {
		le.PutUint64(b[8+8*i:], uint64(v))
	}
}

func parseFrameHeader(b []byte) frameHeader {
	at := func(i int) int64 { return int64(le.Uint64(b[i:])) }
	return frameHeader{le.Uint32(b), le.Uint32(b[4:]) == 1, at(8), at(16), at(24), at(32)}
}

type recordKind byte

type record struct {
	kind        recordKind
	incarnation int64
	payload     []byte
}

func (r record) header() (b [recordHeaderSize]byte) {
	b[0] = byte(r.kind)
	le.PutUint64(b[1:], uint64(r.incarnation))
	le.PutUint32(b[9:], uint32(len(r.payload)))
	return b
}

// eachRecord calls each with every record of a frame, and where in the frame the record ends.
func eachRecord(frame []byte, each func(r record, end int) error) error {
	for at := frameHeaderSize; at < len(frame); {
		rest := frame[at:]
		if len(rest) < recordHeaderSize || int(le.Uint32(rest[9:])) > len(rest)-recordHeaderSize {
			return errMalformed
		}
		size := recordHeaderSize + int(le.Uint32(rest[9:]))
		at += size
		if err := each(record{recordKind(rest[0]), int64(le.Uint64(rest[1:])), rest[recordHeaderSize:size]}, at); err != nil {
			return err
		}
	}
	return nil
}

// frameReader reads the frames of one generation, up to a position.
type frameReader struct {
	path       string
	source     io.ReaderAt
	generation int64
	limit      int64
	readAhead  int64
	buffer     []byte
	held       []byte // what buffer holds, from heldAt
	heldAt     int64
	tornBytes  int64 // the length that the bad frame at which each stopped claims, if it has a header
}

// each calls visit with the frames from position on, and returns where they end. What follows is a
// torn write, unless a later frame says that it was synced: that is an error.
func (r *frameReader) each(position int64, visit func(frameHeader, []byte) error) (int64, error) {
	for {
		h, frame, err := r.at(position)
		if err != nil {
			return 0, err
		}
		if frame == nil {
			if r.belongsAt(h, position) {
				r.tornBytes = min(h.length, r.limit-position)
			}
			return position, r.checkNeverSynced(position)
		}
		if err := visit(h, frame); err != nil {
			return 0, fmt.Errorf("%s at position %d: %w", r.path, position, err)
		}
		position += alignUp(h.length)
	}
}

func (r *frameReader) checkNeverSynced(end int64) error {
	for position := end + blockSize; position < min(r.limit, end+r.tornBytes+damageSearchBytes); position += blockSize {
		h, frame, err := r.at(position)
		if err != nil {
			return err
		}
		if frame != nil && h.durable > end {
			return fmt.Errorf("%s is damaged at position %d, in data that was synced", r.path, end)
		}
	}
	return nil
}

func (r *frameReader) belongsAt(h frameHeader, position int64) bool {
	return h.generation == r.generation && h.position == position && h.length >= frameHeaderSize
}

// at returns the frame at position, or nil if there is no intact one.
func (r *frameReader) at(position int64) (frameHeader, []byte, error) {
	b, err := r.bytes(position, frameHeaderSize)
	if b == nil {
		return frameHeader{}, nil, err
	}
	h := parseFrameHeader(b)
	if !r.belongsAt(h, position) {
		return h, nil, nil
	}
	if b, err = r.bytes(position, h.length); b == nil || crc32.Checksum(b[4:], castagnoli) != h.checksum {
		return h, nil, err
	}
	return h, b, nil
}

// bytes returns n bytes from position, or nil if the source ends first.
func (r *frameReader) bytes(position, n int64) ([]byte, error) {
	if n > r.limit-position {
		return nil, nil
	}
	if position < r.heldAt || position+n > r.heldAt+int64(len(r.held)) {
		want := int(alignUp(min(max(n, r.readAhead), r.limit-position)))
		if want > len(r.buffer) {
			r.buffer = vfs.Aligned(want)
		}
		got, err := r.source.ReadAt(r.buffer[:want], position)
		r.held, r.heldAt = r.buffer[:got], position
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if int64(got) < n {
			return nil, nil
		}
	}
	return r.held[position-r.heldAt:][:n], nil
}
