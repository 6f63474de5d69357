package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/golang/snappy"
)

// Java clients wrap snappy in the xerial framing: this header (a magic and two versions), then
// blocks that each follow a big-endian int32 length. Other clients send one bare block.
const (
	xerialMagic     = "\x82SNAPPY\x00"
	xerialHeader    = xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01"
	xerialChunkSize = 32 << 10
)

// maxSnappyRatio is above the best that the format can do, which is 64 bytes from 3.
const maxSnappyRatio = 22

var errXerialCut = errors.New("the xerial framing is cut short")

func decompressSnappy(dst, src []byte, limit int) ([]byte, error) {
	if !bytes.HasPrefix(src, []byte(xerialMagic)) {
		return appendSnappyBlock(dst, src, limit)
	}
	if len(src) < len(xerialHeader) {
		return nil, errXerialCut
	}
	for src = src[len(xerialHeader):]; len(src) > 0; {
		if len(src) < 4 || int64(binary.BigEndian.Uint32(src)) > int64(len(src)-4) {
			return nil, errXerialCut
		}
		end := 4 + int(binary.BigEndian.Uint32(src))
		var err error
		if dst, err = appendSnappyBlock(dst, src[4:end], limit); err != nil {
			return nil, err
		}
		src = src[end:]
	}
	return dst, nil
}

func appendSnappyBlock(dst, block []byte, limit int) ([]byte, error) {
	size, err := snappy.DecodedLen(block)
	switch {
	case err != nil:
		return nil, err
	case size > maxSnappyRatio*len(block):
		return nil, snappy.ErrCorrupt
	case size > limit-len(dst):
		return nil, errDecompressedTooLarge
	}
	start := len(dst)
	dst = slices.Grow(dst, size)[:start+size]
	_, err = snappy.Decode(dst[start:], block)
	return dst, err
}

func compressSnappy(dst, src []byte) []byte {
	dst = append(dst, xerialHeader...)
	for chunk := range slices.Chunk(src, xerialChunkSize) {
		start := len(dst) + 4
		dst = slices.Grow(dst, 4+snappy.MaxEncodedLen(len(chunk)))
		size := len(snappy.Encode(dst[start:cap(dst)], chunk))
		dst = binary.BigEndian.AppendUint32(dst, uint32(size))[:start+size]
	}
	return dst
}
