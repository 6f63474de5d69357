package broker

import (
	"context"
	"fmt"
	"net"

	"github.com/weirmq/weir/memory"
)

const (
	// maxUncountedHandshake holds a client's hello and a usual chain of certificates.
	maxUncountedHandshake = 8 << 10
	maxHandshakeBytes     = 64 << 10
	// largeHandshakeMemory is what crypto/tls may come to hold for that much.
	largeHandshakeMemory = 4 * maxHandshakeBytes
)

// handshakeSocket bounds what a stranger's TLS handshake makes the node hold. A large one draws on
// a pool of its own, so stalled ones are evicted and keep nothing from clients that have logged in.
type handshakeSocket struct {
	net.Conn
	owner *conn
	read  int
}

func (s *handshakeSocket) Read(p []byte) (int, error) {
	limit := maxHandshakeBytes
	switch c := s.owner; {
	case s.read >= maxHandshakeBytes:
		return 0, fmt.Errorf("the TLS handshake takes more than %d bytes", maxHandshakeBytes)
	case s.read < maxUncountedHandshake:
		limit = maxUncountedHandshake
	case c.decoded.Bytes() == 0:
		ctx, cancel := context.WithTimeout(c.ctx, authenticationTimeout)
		defer cancel()
		if err := c.decoded.Take(ctx, c.node.budget.handshakes, largeHandshakeMemory, memory.Ticket{Since: c.now}); err != nil {
			return 0, fmt.Errorf("waiting for memory for a large TLS handshake: %w", err)
		}
		c.writing.Store(true) // From here on the node waits for the client.
	}
	n, err := s.Conn.Read(p[:min(len(p), limit-s.read)])
	s.read += n
	return n, err
}

func (s *handshakeSocket) release() {
	s.owner.writing.Store(false)
	s.owner.decoded.Release()
}
