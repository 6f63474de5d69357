package protocol

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// DefaultMaxReplySize leaves room for a full Fetch response and one batch of the largest size
	// that a request can carry by default.
	DefaultMaxReplySize = 256 << 20

	minReplyBuffer = 4 << 10
	// maxKeptReplyBuffer holds a follower's largest usual reply, so catching up allocates nothing.
	maxKeptReplyBuffer = 32 << 20
)

// Conn is the client's side of a connection to a broker, for one request at a time.
type Conn struct {
	// MaxReplySize bounds what a reply may make the connection allocate.
	MaxReplySize int

	conn          net.Conn
	formatter     *kmsg.RequestFormatter
	correlationID int32
	request       []byte
	reply         []byte
	// failure is why the connection was closed. After a failed exchange, nobody knows where in the
	// stream the next reply starts.
	failure error
}

// NewConn takes over conn.
func NewConn(conn net.Conn, clientID string) *Conn {
	return &Conn{
		MaxReplySize: DefaultMaxReplySize,
		conn:         conn,
		formatter:    kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)),
	}
}

// RoundTrip sends req at its own version and returns the reply, whose byte slices are valid until
// the next call. Any error, the end of ctx included, closes the connection for good.
func (c *Conn) RoundTrip(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	if c.failure != nil {
		return nil, c.failure
	}
	resp, err := c.exchangeWithin(ctx, req)
	if err != nil {
		c.failure = errors.Join(fmt.Errorf("%s request to %s: %w", kmsg.NameForKey(req.Key()), c.conn.RemoteAddr(), err), c.Close())
		return nil, c.failure
	}
	return resp, nil
}

// Close closes the connection, unless a failure already has. It may be called during a RoundTrip.
func (c *Conn) Close() error {
	if err := c.conn.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

func (c *Conn) exchangeWithin(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() {
		_ = c.conn.Close() // This only interrupts the exchange; RoundTrip closes again and reports.
	})
	resp, err := c.exchange(req)
	if !stop() {
		return nil, ctx.Err()
	}
	return resp, err
}

func (c *Conn) exchange(req kmsg.Request) (kmsg.Response, error) {
	c.correlationID++
	c.request = c.formatter.AppendRequest(emptied(c.request), req, c.correlationID)
	if c.request == nil {
		return nil, errors.New("a field is too long for the wire format")
	}
	if _, err := c.conn.Write(c.request); err != nil {
		return nil, err
	}
	frame, err := c.readFrame()
	if err != nil {
		return nil, err
	}
	if id := int32(binary.BigEndian.Uint32(frame)); id != c.correlationID {
		return nil, fmt.Errorf("the reply has correlation ID %d, not %d", id, c.correlationID)
	}
	resp, body := req.ResponseKind(), frame[4:]
	if responseHeaderHasTags(resp) {
		if body, err = skipTags(body); err != nil {
			return nil, err
		}
	}
	if err := resp.ReadFrom(body); err != nil {
		return nil, fmt.Errorf("decoding the reply: %w", err)
	}
	return resp, nil
}

// readFrame reads straight into the reused buffer. Only one reply can be on its way, so the first
// read may take as much as has arrived.
func (c *Conn) readFrame() ([]byte, error) {
	if len(c.reply) == 0 || len(c.reply) > maxKeptReplyBuffer {
		c.reply = make([]byte, minReplyBuffer)
	}
	have, err := io.ReadAtLeast(c.conn, c.reply, frameLengthSize)
	if err != nil {
		return nil, err
	}
	size := int(int32(binary.BigEndian.Uint32(c.reply)))
	if size < 4 || size > c.MaxReplySize {
		return nil, fmt.Errorf("the reply claims %d bytes, outside the range of 4 to %d", size, c.MaxReplySize)
	}
	end := frameLengthSize + size
	if have > end {
		return nil, fmt.Errorf("%d bytes follow the reply", have-end)
	}
	if end > len(c.reply) {
		_, rounded := bufferClass(end)
		grown := make([]byte, rounded)
		copy(grown, c.reply[:have])
		c.reply = grown
	}
	if _, err := io.ReadFull(c.conn, c.reply[have:end]); err != nil {
		return nil, err
	}
	return c.reply[frameLengthSize:end:end], nil
}
