package broker

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/weirmq/weir/memory"
	"github.com/weirmq/weir/protocol"
)

const (
	lengthSize = 4
	// minReadBuffer is the most that a connection holds without drawing on the node's budget.
	minReadBuffer = 4 << 10
	maxReadBuffer = 256 << 10
)

// frameReader cuts a socket's bytes into requests. It holds no buffer while the socket is quiet.
type frameReader struct {
	raw      syscall.RawConn
	maxFrame int
	budget   *budget
	ahead    int // what the buffer has of budget.readAhead
	// reserved is held for a buffer that is exactly one frame. receiving is set until all of that has arrived.
	reserved  memory.Holding
	receiving atomic.Bool
	region    memory.Region // holds a frame too large for a pooled buffer
	// served counts the frames that have been read.
	served int

	buffer     *protocol.Buffer
	start, end int // the unconsumed bytes
	size       int // of the next buffer; it follows the traffic

	// receive reads without waiting, and returns EAGAIN if nothing has arrived. TLS replaces it.
	receive func(fd uintptr, into []byte) (int, error)
	read    func(fd uintptr) bool
	readErr error
}

func (r *frameReader) init(raw syscall.RawConn, maxFrame int, budget *budget) {
	*r = frameReader{raw: raw, maxFrame: maxFrame, budget: budget, size: minReadBuffer, receive: readSocket}
	r.read = r.readOnce
}

// needed returns the size of the next frame with its length, as far as it is known.
func (r *frameReader) needed() int {
	if r.end-r.start < lengthSize {
		return lengthSize
	}
	return lengthSize + int(binary.BigEndian.Uint32(r.buffer.B[r.start:]))
}

// buffered returns the next frame if it has arrived whole. It is valid until next is called.
func (r *frameReader) buffered() (frame []byte, ok bool) {
	size := r.needed()
	if r.end-r.start < size || size-lengthSize > r.maxFrame {
		return nil, false
	}
	frame = r.buffer.B[r.start+lengthSize : r.start+size : r.start+size]
	r.start, r.served = r.start+size, r.served+1
	return frame, true
}

// next waits for a frame.
func (r *frameReader) next(ctx context.Context) ([]byte, error) {
	for {
		size := r.needed()
		if length := size - lengthSize; length > r.maxFrame {
			return nil, fmt.Errorf("a request claims %d bytes, outside 0 to socket.request.max.bytes=%d; is this a Kafka client, and is it using plaintext?",
				int32(length), r.maxFrame)
		}
		if err := r.makeRoom(ctx, size); err != nil {
			return nil, hangUp{err}
		}
		if err := r.raw.Read(r.read); err != nil || r.readErr != nil {
			return nil, hangUp{errors.Join(err, r.readErr)}
		}
		if frame, ok := r.buffered(); ok {
			if r.receiving.Load() {
				r.receiving.Store(false)
			}
			return frame, nil
		}
	}
}

// makeRoom leaves space for a frame of the given size to end within the buffer.
func (r *frameReader) makeRoom(ctx context.Context, size int) error {
	if r.start == r.end {
		r.release()
		return nil
	}
	if r.start+size <= len(r.buffer.B) {
		return nil
	}
	r.size = min(max(r.size, 2*size), maxReadBuffer)
	if size <= minReadBuffer && r.size <= len(r.buffer.B) {
		r.start, r.end = 0, copy(r.buffer.B, r.buffer.B[r.start:r.end])
		return nil
	}
	var larger *protocol.Buffer
	ahead := 0
	switch {
	case size <= r.size && r.budget.readAhead.TryTake(int64(r.size)):
		larger, ahead = protocol.GetBuffer(r.size), r.size
	case size <= minReadBuffer:
		larger = protocol.GetBuffer(minReadBuffer)
	default:
		var err error
		if larger, err = r.reserve(ctx, size); err != nil {
			return err
		}
	}
	r.start, r.end = 0, copy(larger.B, r.buffer.B[r.start:r.end])
	r.releaseBuffer()
	r.buffer, r.ahead = larger, ahead
	return nil
}

// reserve returns a buffer for exactly one frame. The whole frame is reserved at once, so that
// half-read frames cannot deadlock each other.
func (r *frameReader) reserve(ctx context.Context, size int) (*protocol.Buffer, error) {
	b, bytes, usual := r.budget, int64(size), r.budget.frames
	if bytes > usual.Size()/4 {
		usual = b.largeFrames
	}
	if !r.reserved.TryTake(usual, bytes) && !r.reserved.TryTake(b.largeFrames, bytes) {
		if err := r.reserved.Take(ctx, usual, bytes, r.ticket(time.Now())); err != nil {
			return nil, err
		}
	}
	r.receiving.Store(true)
	if bytes <= b.PooledFrame {
		return protocol.GetBuffer(size), nil
	}
	var err error
	buffer := new(protocol.Buffer)
	r.region, buffer.B, err = memory.Map(size)
	return buffer, err
}

// ticket is the connection's place among those that wait for memory.
func (r *frameReader) ticket(arrived time.Time) memory.Ticket {
	const establishedAfter = 8 // requests: more than any client's greeting
	return memory.Ticket{Since: arrived, Established: r.served > establishedAfter}
}

// readOnce returns false to wait until the socket is readable.
func (r *frameReader) readOnce(fd uintptr) bool {
	if r.buffer == nil {
		if r.size > minReadBuffer && r.budget.readAhead.TryTake(int64(r.size)) {
			r.ahead = r.size
		}
		r.buffer = protocol.GetBuffer(max(r.ahead, minReadBuffer))
	}
	n, err := r.receive(fd, r.buffer.B[r.end:])
	switch {
	case errors.Is(err, syscall.EAGAIN):
		if r.start == r.end {
			r.release()
		}
		return false
	case errors.Is(err, syscall.EINTR):
	case err != nil:
		r.readErr = err
	case n == 0:
		r.readErr = io.EOF
	default:
		if r.end += n; r.end == len(r.buffer.B) {
			r.size = min(2*r.size, maxReadBuffer)
		}
	}
	return true
}

func (r *frameReader) releaseBuffer() {
	r.buffer.Release()
	if r.ahead > 0 {
		r.budget.readAhead.Charge(int64(-r.ahead))
	}
}

// release gives back all the memory, and with it any bytes that are unconsumed.
func (r *frameReader) release() {
	if r.buffer == nil {
		return
	}
	r.region.Release()
	r.releaseBuffer()
	r.reserved.Release()
	r.buffer, r.start, r.end, r.ahead = nil, 0, 0, 0
}
