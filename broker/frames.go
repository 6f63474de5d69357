package broker

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"syscall"

	"golang.org/x/sync/semaphore"

	"github.com/weirmq/weir/protocol"
)

const (
	lengthSize    = 4
	minReadBuffer = 4 << 10
	// maxReadBuffer is the most that a connection holds without drawing on the node's budget.
	maxReadBuffer = 256 << 10
)

// frameReader cuts a socket's bytes into requests. It holds no buffer while the socket is quiet.
type frameReader struct {
	raw      syscall.RawConn
	maxFrame int
	budget   *semaphore.Weighted
	reserved int64
	pace     framePace // runs while a frame that has a reservation arrives

	buffer     *protocol.Buffer
	start, end int // the unconsumed bytes
	size       int // of the next buffer; it follows the traffic

	// receive reads without waiting, and returns EAGAIN if nothing has arrived. TLS replaces it.
	receive func(fd uintptr, into []byte) (int, error)
	read    func(fd uintptr) bool
	readErr error
}

func (r *frameReader) init(raw syscall.RawConn, maxFrame int, budget *semaphore.Weighted, giveUp func()) {
	*r = frameReader{raw: raw, maxFrame: maxFrame, budget: budget, size: minReadBuffer, receive: readSocket}
	r.read, r.pace.budget, r.pace.giveUp = r.readOnce, budget, giveUp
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
	r.start += size
	return frame, true
}

// next waits for a frame.
func (r *frameReader) next(ctx context.Context) ([]byte, error) {
	defer func() {
		if r.reserved > 0 {
			r.pace.stop()
		}
	}()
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
			if r.pace.gaveUp.Load() {
				return nil, errTooSlow
			}
			return nil, hangUp{errors.Join(err, r.readErr)}
		}
		if frame, ok := r.buffered(); ok {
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
	if size > maxReadBuffer && r.reserved == 0 {
		// The whole frame is reserved at once, so that half-read frames cannot deadlock each other.
		if err := r.budget.Acquire(ctx, int64(size-lengthSize)); err != nil {
			return err
		}
		r.reserved = int64(size - lengthSize)
		r.pace.start()
	}
	r.size = min(max(r.size, 2*size), maxReadBuffer)
	larger := protocol.GetBuffer(max(size, r.size))
	r.start, r.end = 0, copy(larger.B, r.buffer.B[r.start:r.end])
	r.buffer.Release()
	r.buffer = larger
	return nil
}

// readOnce returns false to wait until the socket is readable.
func (r *frameReader) readOnce(fd uintptr) bool {
	if r.buffer == nil {
		r.buffer = protocol.GetBuffer(r.size)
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
		if r.reserved > 0 {
			r.pace.arrived.Add(int64(n))
		}
		if r.end += n; r.end == len(r.buffer.B) {
			r.size = min(2*r.size, maxReadBuffer)
		}
	}
	return true
}

func (r *frameReader) release() {
	if r.buffer != nil {
		r.buffer.Release()
	}
	if r.reserved > 0 {
		r.budget.Release(r.reserved)
	}
	r.buffer, r.start, r.end, r.reserved = nil, 0, 0, 0
}
