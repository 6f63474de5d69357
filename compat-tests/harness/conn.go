package harness

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxReplyBytes bounds what a broken length prefix can make us allocate.
const maxReplyBytes = 256 << 20

// Conn sends requests exactly as given: no negotiation, routing or retry.
type Conn struct {
	net.Conn
	ClientID string
	Timeout  time.Duration // for each read and write
	sent     int32
}

// Dial connects to a broker.
func Dial(addr string) (*Conn, error) {
	conn, err := net.DialTimeout("tcp", addr, 10*time.Second)
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: conn, ClientID: "compat", Timeout: Patience}, nil
}

// Connect opens a connection that is closed with the test.
func Connect(t testing.TB, addr string) *Conn {
	t.Helper()
	conn, err := Dial(addr)
	require.NoError(t, err)
	t.Cleanup(func() {
		if err := conn.Close(); !errors.Is(err, net.ErrClosed) {
			require.NoError(t, err)
		}
	})
	return conn
}

// Ask makes one request that needs no waiting, on a connection of its own. It soon gives up on a
// frozen broker.
func Ask(addr string, request kmsg.Request) (kmsg.Response, error) {
	conn, err := Dial(addr)
	if err != nil {
		return nil, err
	}
	conn.Timeout = 5 * time.Second
	reply, err := conn.RoundTrip(request)
	return reply, errors.Join(err, conn.Close())
}

// Frame encodes a request at its own version under the next correlation ID.
func (c *Conn) Frame(request kmsg.Request) (frame []byte, correlationID int32) {
	c.sent++
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.ClientID)).AppendRequest(nil, request, c.sent), c.sent
}

// Send writes a request without waiting for its reply.
func (c *Conn) Send(request kmsg.Request) (correlationID int32, err error) {
	frame, correlationID := c.Frame(request)
	if err := c.SetWriteDeadline(time.Now().Add(c.Timeout)); err != nil {
		return 0, err
	}
	_, err = c.Write(frame)
	return correlationID, err
}

// ReadFrame returns the next reply without its length prefix.
func (c *Conn) ReadFrame() ([]byte, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.Timeout)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > maxReplyBytes {
		return nil, fmt.Errorf("the reply claims %d bytes", size)
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(c, frame)
	return frame, err
}

// Receive reads the next reply, which must be the one to the given request.
func (c *Conn) Receive(request kmsg.Request, correlationID int32) (kmsg.Response, error) {
	frame, err := c.ReadFrame()
	if err != nil {
		return nil, err
	}
	header := kbin.Reader{Src: frame}
	if got := header.Int32(); got != correlationID {
		return nil, fmt.Errorf("got the reply to request %d, not to %d", got, correlationID)
	}
	reply := request.ResponseKind()
	if reply.IsFlexible() && kmsg.Key(reply.Key()) != kmsg.ApiVersions {
		kmsg.SkipTags(&header)
	}
	return reply, errors.Join(header.Complete(), reply.ReadFrom(header.Src))
}

// RoundTrip sends a request at its own version and returns the reply.
func (c *Conn) RoundTrip(request kmsg.Request) (kmsg.Response, error) {
	correlationID, err := c.Send(request)
	if err != nil {
		return nil, err
	}
	return c.Receive(request, correlationID)
}

// Request is a kmsg request whose reply has the type R.
type Request[R kmsg.Response] interface {
	kmsg.Request
	RequestWith(context.Context, kmsg.Requestor) (R, error)
}

// Do sends a request at an exact version and returns the reply.
func Do[R kmsg.Response](t testing.TB, conn *Conn, version int16, request Request[R]) R {
	t.Helper()
	return Begin(t, conn, version, request)()
}

// Begin sends a request at an exact version and returns the function that reads its reply.
func Begin[R kmsg.Response](t testing.TB, conn *Conn, version int16, request Request[R]) func() R {
	t.Helper()
	request.SetVersion(version)
	correlationID, err := conn.Send(request)
	require.NoError(t, err)
	return func() R {
		t.Helper()
		request.SetVersion(version)
		reply, err := conn.Receive(request, correlationID)
		require.NoError(t, err, "%s v%d", kmsg.NameForKey(request.Key()), version)
		return reply.(R)
	}
}

// RequireCode checks an error code from a reply. A nil want means success.
func RequireCode(t testing.TB, want *kerr.Error, got int16, context ...any) {
	t.Helper()
	require.Equal(t, CodeName(want), CodeName(kerr.TypedErrorForCode(got)), context...)
}

// CodeName is the protocol's name for an error code.
func CodeName(err *kerr.Error) string {
	if err == nil {
		return "NONE"
	}
	return err.Message
}
