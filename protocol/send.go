package protocol

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
)

const (
	// maxLoadedSpan is the size up to which a file span is read into memory. One read, and a share
	// of a writev, then replace a write and a sendfile that would each send a small packet.
	maxLoadedSpan = 32 << 10
	// loadBudget bounds how much of files one connection holds in memory.
	loadBudget = 256 << 10
)

// socket holds a queue's system calls. The callbacks are made once and return their results in
// fields, because a closure that is passed to a RawConn is allocated.
type socket struct {
	vectors    vectors
	try        func(fd uintptr)
	writeReady func(fd uintptr) (done bool)
	err        error
}

// TryWrite writes what the non-blocking socket takes in one system call, stopping before any file
// span. It never waits, and ignores deadlines. After an error the Output is empty.
func (o *Output) TryWrite(raw syscall.RawConn) (done bool, err error) {
	if o.sealing != nil {
		return o.trySealed(raw)
	}
	q := o.queue
	if q == nil {
		return true, nil
	}
	if err = q.err; err == nil && q.nextFile() == nil {
		q.bind()
		if err = raw.Control(q.socket.try); err == nil {
			err = q.socket.err
		}
	}
	done = err == nil && q.length == 0
	if done || err != nil {
		o.Discard()
	}
	return done, err
}

// Write writes everything, waiting for as long as conn's deadline allows. The Output is then
// empty, also after an error.
func (o *Output) Write(conn net.Conn) error {
	if o.sealing != nil {
		return o.writeSealed(conn)
	}
	q := o.queue
	if q == nil {
		return nil
	}
	defer o.Discard()
	if q.err != nil {
		return q.err
	}
	var raw syscall.RawConn
	if direct, ok := conn.(syscall.Conn); ok {
		var err error
		if raw, err = direct.SyscallConn(); err != nil {
			return err
		}
	}
	for q.length > 0 {
		if err := q.loadSmallFiles(); err != nil {
			return err
		}
		if err := q.writeSome(conn, raw); err != nil {
			return err
		}
	}
	return nil
}

// writeSome writes the next file span, or some of the memory before it. raw is nil if conn is not
// a plain socket.
func (q *queue) writeSome(conn net.Conn, raw syscall.RawConn) error {
	if span := q.nextFile(); span != nil {
		if raw != nil {
			n, err := sendFile(raw, span)
			if q.advance(n); !errors.Is(err, errors.ErrUnsupported) {
				return err
			}
		}
		return q.copyFile(conn, span)
	}
	if raw != nil {
		q.bind()
		if err := raw.Write(q.socket.writeReady); err != nil {
			return err
		}
		return q.socket.err
	}
	q.gather()
	pieces := net.Buffers(q.pieces)
	n, err := pieces.WriteTo(conn)
	clear(q.pieces)
	q.advance(int(n))
	return err
}

func (q *queue) bind() {
	if q.socket.try == nil {
		q.socket.writeReady = q.writeOnce
		q.socket.try = func(fd uintptr) { q.writeOnce(fd) }
	}
}

// writeOnce makes one write, and returns false if the socket is full.
func (q *queue) writeOnce(fd uintptr) bool {
	q.gather()
	n, err := q.socket.vectors.write(fd, q.pieces)
	clear(q.pieces)
	q.socket.err = nil
	switch {
	case err == nil:
		q.advance(n)
	case errors.Is(err, syscall.EAGAIN):
		return false
	case !errors.Is(err, syscall.EINTR):
		q.socket.err = os.NewSyscallError("writev", err)
	}
	return true
}

// loadSmallFiles turns the small file spans at the front of the queue into memory spans.
func (q *queue) loadSmallFiles() error {
	ahead := 0
	for i := q.head; i < len(q.splices) && ahead < loadBudget; i++ {
		span := &q.splices[i].Span
		ahead += span.Len()
		if span.File == nil {
			continue
		}
		if span.Length > maxLoadedSpan {
			break
		}
		buffer, err := readSpan(span, span.Length)
		if err != nil {
			return err
		}
		span.Release()
		*span = Span{Bytes: buffer.B, Pin: buffer}
	}
	return nil
}

// copyFile writes the front of span through memory.
func (q *queue) copyFile(conn net.Conn, span *Span) error {
	buffer, err := readSpan(span, min(span.Length, loadBudget))
	if err != nil {
		return err
	}
	defer buffer.Release()
	n, err := conn.Write(buffer.B)
	q.advance(n)
	return err
}

// readSpan returns the first n bytes of a file span.
func readSpan(span *Span, n int) (*Buffer, error) {
	buffer := GetBuffer(n)
	if read, err := span.File.ReadAt(buffer.B, span.Offset); read < n {
		buffer.Release()
		return nil, spanError(span, err)
	}
	return buffer, nil
}

// spanError keeps a file that ends early from looking like a client that hung up.
func spanError(span *Span, err error) error {
	if errors.Is(err, io.EOF) {
		err = errors.New("the file ends before them")
	}
	return fmt.Errorf("%w: reading %d bytes of records at file position %d: %w", ErrUnsendable, span.Length, span.Offset, err)
}
