package security

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
)

// maxUnsent bounds what TLS itself may want to send, in answer to key updates, between two replies.
const maxUnsent = 16 << 10

// maxWithoutData is more than any one record. crypto/tls would gather a handshake message of 256 KiB
// at any time, before a client has logged in too.
const maxWithoutData = 20 << 10

var errNoData = errors.New("the client sends TLS records that hold no data")

// ReadFunc reads from a socket without waiting. It returns EAGAIN if nothing has arrived, and 0 at the end.
type ReadFunc = func(fd uintptr, into []byte) (int, error)

// Stream is the server's side of a TLS connection whose socket stays with the caller. After the
// handshake it never waits: Receive reads only what has arrived, and Seal only fills a buffer. One
// goroutine may receive while another seals.
type Stream struct {
	conn *tls.Conn
	wire wire
}

// Handshake waits for a client's handshake on socket, which afterwards is read only through read.
func Handshake(socket net.Conn, config *tls.Config, read ReadFunc) (*Stream, error) {
	s := &Stream{wire: wire{Conn: socket}}
	s.conn = tls.Server(&s.wire, config)
	if err := s.conn.Handshake(); err != nil { // the caller ends it by shutting the socket down
		return nil, err
	}
	s.wire.read = read
	return s, nil
}

// State describes the handshake.
func (s *Stream) State() tls.ConnectionState { return s.conn.ConnectionState() }

// Receive is a ReadFunc that decrypts. It may hold bytes back, so the caller must see EAGAIN before
// it waits for the socket.
func (s *Stream) Receive(fd uintptr, into []byte) (total int, err error) {
	s.wire.fd, s.wire.emptied = fd, false
	for total < len(into) && err == nil {
		s.wire.optional = total > 0
		var n int
		if n, err = s.conn.Read(into[total:]); n > 0 {
			total, s.wire.sinceData = total+n, 0
		}
	}
	if total > 0 || errors.Is(err, io.EOF) {
		return total, nil // crypto/tls repeats a lasting error.
	}
	return 0, err
}

// Seal appends to dst the records that carry plain. All that it returns must be sent, in order.
func (s *Stream) Seal(dst, plain []byte) ([]byte, error) {
	w := &s.wire
	w.mu.Lock()
	w.out, w.sealing = append(dst, w.out...), true
	w.mu.Unlock()
	_, err := s.conn.Write(plain)
	w.mu.Lock()
	defer w.mu.Unlock()
	dst, w.out, w.sealing = w.out, nil, false
	return dst, err
}

// wire is the connection that crypto/tls sees. It takes EAGAIN for a passing error, and keeps its place.
type wire struct {
	net.Conn
	read ReadFunc // nil during the handshake

	fd uintptr
	// emptied is set once a read has come back short. Another is then skipped if it is optional:
	// one that precedes a wait is not, because only it would notice the end of the stream.
	emptied, optional bool
	sinceData         int // the bytes read since some were last decrypted to data

	mu      sync.Mutex
	out     []byte
	sealing bool
}

func (w *wire) Read(p []byte) (int, error) {
	if w.read == nil {
		return w.Conn.Read(p)
	}
	if w.emptied && w.optional {
		return 0, syscall.EAGAIN
	}
	if w.sinceData > maxWithoutData {
		return 0, errNoData
	}
	n, err := w.read(w.fd, p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	w.emptied, w.sinceData = n < len(p), w.sinceData+max(n, 0)
	return n, err
}

func (w *wire) Write(p []byte) (int, error) {
	if w.read == nil {
		return w.Conn.Write(p)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.sealing && len(w.out) > maxUnsent {
		return 0, errors.New("the client asks for new TLS keys without end")
	}
	w.out = append(w.out, p...)
	return len(p), nil
}
