package protocol

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"

	"github.com/weirmq/weir/memory"
)

// minUsualBytes covers the window of every zstd level up to 19.
const minUsualBytes = 8 << 20

// codecLimits bound the records that the process holds decompressed. A few batches of a usual size
// are held at once, since the work is all CPU. Larger ones start again and go one at a time, so
// they hold up only each other.
type codecLimits struct {
	usualBytes, producedBytes int
	usualTurns, largeTurn     chan struct{}
	usualZstd                 func() (*zstd.Decoder, error)
}

var currentCodecLimits atomic.Pointer[codecLimits]

func init() { LimitCodecs(1 << 40) }

// LimitCodecs sizes the process's decompression. A produced batch may expand to bytes, or
// MaxDecompressedSize if that is less; all those of a usual size share half as much again.
func LimitCodecs(bytes int64) {
	turns := max(min(int64(runtime.GOMAXPROCS(0)), bytes/2/minUsualBytes), 2)
	usual := min(max(bytes/2/turns, minUsualBytes), MaxDecompressedSize)
	currentCodecLimits.Store(&codecLimits{
		usualBytes: int(usual), producedBytes: int(min(max(bytes, usual+1), MaxDecompressedSize)),
		usualTurns: make(chan struct{}, turns), largeTurn: make(chan struct{}, 1),
		usualZstd: sync.OnceValues(func() (*zstd.Decoder, error) {
			return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(uint64(usual)))
		}),
	})
}

// expansion is decompressed records, and the turn under which they are held.
type expansion struct {
	records []byte
	scratch *scratch      // holds usual records
	large   memory.Region // holds others
	turn    chan struct{}
}

// expand decompresses up to limit bytes. The caller releases the result before it expands another.
func (l *codecLimits) expand(codec Codec, src []byte, limit int) (e expansion, err error) {
	// A stored batch may have been accepted by a node with more memory.
	for _, size := range [...]int{l.usualBytes, l.producedBytes, limit} {
		if e, err = l.expandUpTo(codec, src, size); !errors.Is(err, errDecompressedTooLarge) {
			return e, err
		}
		if size >= limit {
			break
		}
	}
	return e, fmt.Errorf("%w: the limit on this broker is %d bytes", errDecompressedTooLarge, limit)
}

func (l *codecLimits) expandUpTo(codec Codec, src []byte, size int) (expansion, error) {
	e, done := expansion{turn: l.usualTurns}, false
	if size > l.usualBytes {
		e.turn = l.largeTurn
	}
	e.turn <- struct{}{}
	defer func() { // A panic ends only its connection, and must not keep the turn.
		if !done {
			e.release()
		}
	}()
	var err error
	if size > l.usualBytes {
		if e.large, e.records, err = memory.Map(size + 1); err == nil {
			e.records, err = l.decompress(codec, e.records, src, size)
		}
	} else {
		e.scratch = getScratch()
		if e.records, err = l.decompress(codec, e.scratch.bytes, src, size); err == nil {
			e.scratch.bytes = e.records
		}
	}
	if done = err == nil; !done {
		return expansion{}, err
	}
	return e, nil
}

func (e *expansion) release() {
	e.large.Release()
	if e.scratch != nil {
		e.scratch.release()
	}
	if e.turn != nil {
		<-e.turn
	}
}
