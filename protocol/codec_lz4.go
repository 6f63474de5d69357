package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/pierrec/lz4/v4"
)

const (
	lz4Magic = 0x184D2204

	// The bits of the flag byte that follows the magic.
	lz4Version           = 0x40
	lz4IndependentBlocks = 0x20
	lz4BlockChecksums    = 0x10
	lz4ContentSize       = 0x08
	lz4ContentChecksum   = 0x04

	lz4BlockSizeMask = 1<<31 - 1

	// Kafka maps its default level to the fast compressor and all others to the thorough one.
	lz4DefaultLevel = 9
)

var (
	errLz4Frame  = errors.New("not exactly one LZ4 frame without a dictionary")
	errLz4Linked = errors.New("the LZ4 frame has linked blocks, which Java consumers cannot read")
)

type lz4Decoder struct {
	source bytes.Reader
	reader *lz4.Reader
}

var lz4Decoders pool[lz4Decoder]

func decompressLz4(dst, src []byte, limit int) ([]byte, error) {
	if err := checkLz4Frame(src); err != nil {
		return nil, err
	}
	d := lz4Decoders.get()
	defer lz4Decoders.put(d)
	if d.reader == nil {
		d.reader = lz4.NewReader(nil)
	}
	d.source.Reset(src)
	defer d.source.Reset(nil)
	d.reader.Reset(&d.source)
	return readBounded(dst, d.reader, limit)
}

// checkLz4Frame refuses what the library would read but Kafka's Java client would not.
func checkLz4Frame(src []byte) error {
	at := 7 // the magic, two descriptor bytes and their checksum
	if len(src) < at || binary.LittleEndian.Uint32(src) != lz4Magic {
		return errLz4Frame
	}
	flags, blockSize := src[4], src[5]
	if flags&lz4IndependentBlocks == 0 {
		return errLz4Linked
	}
	if flags&^(lz4BlockChecksums|lz4ContentSize|lz4ContentChecksum) != lz4Version|lz4IndependentBlocks || blockSize&^0x70 != 0 {
		return errLz4Frame
	}
	ifSet := func(flag byte, size int) int {
		if flags&flag == 0 {
			return 0
		}
		return size
	}
	for at += ifSet(lz4ContentSize, 8); at+4 <= len(src); {
		size := int(binary.LittleEndian.Uint32(src[at:]) & lz4BlockSizeMask)
		if size == 0 {
			if at+4+ifSet(lz4ContentChecksum, 4) == len(src) {
				return nil
			}
			break
		}
		at += 4 + size + ifSet(lz4BlockChecksums, 4)
	}
	return errLz4Frame
}

func compressLz4(dst, src []byte, level int) ([]byte, error) {
	effort := lz4.Fast
	if level != defaultLevel && level != lz4DefaultLevel {
		effort = lz4.Level1 << (min(max(level, 1), 9) - 1)
	}
	out := bytes.NewBuffer(dst)
	w := lz4.NewWriter(out) // The library pools the buffers and tables behind it.
	if err := w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false), lz4.CompressionLevelOption(effort)); err != nil {
		return nil, err
	}
	err := writeAndClose(w, src)
	return out.Bytes(), err
}
