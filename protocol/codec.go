package protocol

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/weirmq/weir/memory"
)

// Codec is the compression of a batch's records.
type Codec int8

// The codecs, numbered as in a batch's attributes.
const (
	CodecNone Codec = iota
	CodecGzip
	CodecSnappy
	CodecLz4
	CodecZstd
)

// MaxDecompressedSize bounds the records of one compressed batch. It exceeds the largest request
// that Kafka's defaults allow, so whatever can be sent uncompressed can be sent compressed.
const MaxDecompressedSize = 128 << 20

// defaultLevel stands for each codec's own default.
const defaultLevel = 0

var (
	errUnknownCodec         = errors.New("no such codec")
	errDecompressedTooLarge = errors.New("the records are too large before compression")
)

// codecNames holds the codecs as compression.type spells them.
var codecNames = []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"}

func (c Codec) String() string {
	if c < CodecNone || c > CodecZstd {
		return fmt.Sprintf("codec %d", int8(c))
	}
	return codecNames[c]
}

// decompress returns the plain form of src, reusing the capacity of buffer. limit is
// l.usualBytes, or less than that capacity.
func (l *codecLimits) decompress(c Codec, buffer, src []byte, limit int) ([]byte, error) {
	switch c {
	case CodecGzip:
		return decompressGzip(buffer[:0], src, limit)
	case CodecSnappy:
		return decompressSnappy(buffer[:0], src, limit)
	case CodecLz4:
		return decompressLz4(buffer[:0], src, limit)
	case CodecZstd:
		return l.decompressZstd(buffer[:0], src, limit)
	default:
		return nil, errUnknownCodec
	}
}

// compress returns the compressed form of src, reusing the capacity of buffer. Levels are Kafka's.
func (c Codec) compress(buffer, src []byte, level int) ([]byte, error) {
	if len(src) > MaxDecompressedSize {
		return nil, errDecompressedTooLarge
	}
	switch c {
	case CodecGzip:
		return compressGzip(buffer[:0], src, level)
	case CodecSnappy:
		return compressSnappy(buffer[:0], src), nil
	case CodecLz4:
		return compressLz4(buffer[:0], src, level)
	case CodecZstd:
		return compressZstd(buffer[:0], src, level)
	default:
		return nil, errUnknownCodec
	}
}

// pool is a typed sync.Pool of values whose zero value is ready.
type pool[T any] struct{ free sync.Pool }

func (p *pool[T]) get() *T {
	if v, ok := p.free.Get().(*T); ok {
		return v
	}
	return new(T)
}

func (p *pool[T]) put(v *T) { p.free.Put(v) }

type gzipDecoder struct {
	source bytes.Reader
	reader gzip.Reader
}

var (
	gzipDecoders pool[gzipDecoder]
	gzipWriters  [gzip.BestCompression + 1]sync.Pool // by level
)

func decompressGzip(dst, src []byte, limit int) ([]byte, error) {
	d := gzipDecoders.get()
	defer gzipDecoders.put(d)
	d.source.Reset(src)
	defer d.source.Reset(nil)
	if err := d.reader.Reset(&d.source); err != nil {
		return nil, err
	}
	return readBounded(dst, &d.reader, limit)
}

func compressGzip(dst, src []byte, level int) ([]byte, error) {
	if level < gzip.BestSpeed || level > gzip.BestCompression {
		level = 6 // zlib's default, and so Kafka's
	}
	w, ok := gzipWriters[level].Get().(*gzip.Writer)
	if !ok {
		var err error
		if w, err = gzip.NewWriterLevel(nil, level); err != nil {
			return nil, err
		}
	}
	defer gzipWriters[level].Put(w)
	out := bytes.NewBuffer(dst)
	w.Reset(out)
	err := writeAndClose(w, src)
	return out.Bytes(), err
}

// largeZstd takes any window, and fills no more than the capacity that it is given.
var largeZstd = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxDecompressedSize), zstd.WithDecodeAllCapLimit(true))
})

// zstdRoom lets the decoder take its fastest path on a frame that does not give its size, as Java's do
// not. That path needs space for a whole block, of 128 KiB, beyond what has been decoded.
const zstdRoom = 512 << 10

var zstdEncoders [zstd.SpeedBestCompression + 1]sync.Pool // by speed

func (l *codecLimits) decompressZstd(dst, src []byte, limit int) ([]byte, error) {
	open := l.usualZstd
	if limit > l.usualBytes {
		open = largeZstd
	}
	decoder, err := open()
	if err != nil {
		return nil, err
	}
	dst, err = decoder.DecodeAll(src, slices.Grow(dst, zstdRoom))
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) && limit < MaxDecompressedSize || len(dst) > limit {
		memory.Discard(dst) // The decoder may have moved it all to a larger slice.
		return nil, errDecompressedTooLarge
	}
	return dst, err
}

func compressZstd(dst, src []byte, level int) ([]byte, error) {
	speed := zstd.SpeedDefault
	if level != defaultLevel {
		speed = zstd.EncoderLevelFromZstd(level)
	}
	encoder, ok := zstdEncoders[speed].Get().(*zstd.Encoder)
	if !ok {
		var err error
		encoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(speed), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false))
		if err != nil {
			return nil, err
		}
	}
	defer zstdEncoders[speed].Put(encoder)
	return encoder.EncodeAll(src, dst), nil
}

// readBounded appends all of r to dst, up to limit.
func readBounded(dst []byte, r io.Reader, limit int) ([]byte, error) {
	for {
		if len(dst) == cap(dst) {
			dst = slices.Grow(dst, min(max(len(dst), 64<<10), limit+1-len(dst)))
		}
		n, err := r.Read(dst[len(dst):cap(dst)])
		dst = dst[:len(dst)+n]
		switch {
		case len(dst) > limit:
			return nil, errDecompressedTooLarge
		case errors.Is(err, io.EOF):
			return dst, nil
		case err != nil:
			return nil, err
		}
	}
}

func writeAndClose(w io.WriteCloser, src []byte) error {
	_, err := w.Write(src)
	return errors.Join(err, w.Close())
}
