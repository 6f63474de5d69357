package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/share"
	"github.com/weirmq/weir/protocol"
)

// lingerOnStop is how long a stopping node lets a connection finish the replies it owes.
const lingerOnStop = time.Second

// conn is one client connection. Its goroutine reads and handles requests in order. Produce
// requests overlap, as do offset commits: each is appended as it arrives and answered once it is
// durable. Any other request first waits for the replies before it.
type conn struct {
	call
	node    *Node
	socket  *net.TCPConn
	frames  frameReader
	replies replyQueue
	gate    *gate
	session saslSession
	holdings
	producers producerGate
	shares    share.Connection

	// now is when the bytes of the current request were read.
	now          time.Time
	idleDeadline time.Time
	arrived      time.Time // now, before the request began to wait
	requestSize  int

	// Reused from one request to the next.
	produceRequest kmsg.ProduceRequest
	fetchRequest   kmsg.FetchRequest
	fetchTimer     *time.Timer
	lastUsage      *usage
}

// call is what a handler knows about the request it serves.
type call struct {
	identity
	ctx          context.Context
	header       protocol.RequestHeader
	listenerName string
	host         netip.Addr
	usage        *usage // nil unless a quota applies to the request
	grants       grants
}

func (c *call) clientID() string { return string(c.header.ClientID) }

// clientHost is in the form that Kafka's tools show.
func (c *call) clientHost() string { return "/" + c.host.String() }

func (c *call) listener() string { return c.listenerName }

// hangUp is the end of a connection that is nobody's fault.
type hangUp struct{ error }

// serveConn returns why the connection ended.
func (n *Node) serveConn(ctx context.Context, l *listener, socket *net.TCPConn, host netip.Addr) (err error) {
	defer n.containPanic(&err)
	raw, err := socket.SyscallConn()
	if err == nil {
		err = setSocketBuffers(socket, raw, n.config())
	}
	if err != nil {
		return hangUp{err}
	}
	c := &conn{node: n, socket: socket, call: call{ctx: ctx, listenerName: l.name, host: host}}
	c.frames.init(raw, n.static.SocketRequestMaxBytes, n.budget)
	c.replies.init(socket, raw, &n.ready, n.budget)
	defer c.enterBudget()(&err)
	defer c.frames.release()
	defer c.replies.close()
	defer c.closeShares()
	defer context.AfterFunc(ctx, func() {
		_ = socket.CloseRead() // It fails only if the socket has closed already.
		time.AfterFunc(lingerOnStop, c.replies.abort)
	})()
	err = c.authenticate(l.gate)
	for err == nil {
		err = c.serveNext()
		if c.endRequest(); err == nil {
			err = c.endUsage()
		}
	}
	// Requests before the one that ends the connection are still answered.
	if unsent := c.replies.drain(); errors.Is(unsent, protocol.ErrUnsendable) {
		return unsent
	}
	return err
}

func (c *conn) serveNext() error {
	body, err := c.nextRequest()
	if err != nil {
		return err
	}
	if c.session.lapsed(c.header.Key, c.now) {
		return errSessionExpired
	}
	c.beginUsage(c.requestSize)
	return c.dispatch(body)
}

// endRequest lets go of all that points into the last frame or was copied from it, since the budget
// counts nothing for an idle connection.
func (c *conn) endRequest() {
	c.decoded.Release()
	c.header.ClientID = nil
	switch kmsg.Key(c.header.Key) {
	case kmsg.Produce:
		c.produceRequest = kmsg.ProduceRequest{Topics: c.produceRequest.Topics}
	case kmsg.Fetch:
		c.fetchRequest = kmsg.FetchRequest{Topics: c.fetchRequest.Topics[:0]}
	default:
	}
}

func (c *conn) nextFrame() (frame []byte, err error) {
	frame, ok := c.frames.buffered()
	if ok {
		return frame, nil
	}
	if err = c.extendDeadline(); err != nil {
		return nil, hangUp{err}
	}
	frame, err = c.frames.next(c.ctx)
	c.now = time.Now()
	return frame, err
}

// nextRequest sets the header of the next request, and returns its body.
func (c *conn) nextRequest() (body []byte, err error) {
	frame, err := c.nextFrame()
	if err != nil {
		return nil, err
	}
	c.header, body, err = protocol.ParseRequestHeader(frame)
	c.arrived, c.requestSize = c.now, len(frame)
	return body, err
}

func (c *conn) dispatch(body []byte) error {
	header := &c.header
	api := c.node.apis.find(header.Key)
	switch {
	case api == nil:
		return fmt.Errorf("API %d (%s) is not served", header.Key, kmsg.NameForKey(header.Key))
	case header.Key == kmsg.ApiVersions.Int16() && header.Version > api.max:
		return c.respond(func() kmsg.Response { return api.tooNew() })
	case header.Version < api.min || header.Version > api.max:
		return fmt.Errorf("%s v%d is not served; the versions are %d to %d", kmsg.NameForKey(header.Key), header.Version, api.min, api.max)
	case api.stream != nil:
		return api.stream(c, body)
	}
	req := kmsg.RequestForKey(header.Key)
	if err := c.decode(req, body); err != nil {
		return err
	}
	return c.respond(func() kmsg.Response { return api.handle(&c.call, req) })
}

func (c *conn) decode(req kmsg.Request, body []byte) error {
	req.SetVersion(c.header.Version)
	if err := c.decodeWithinLimits(req, body); err != nil {
		return fmt.Errorf("cannot read a %s v%d request: %w", kmsg.NameForKey(c.header.Key), c.header.Version, err)
	}
	return nil
}

// respond runs handle after every earlier request has been answered, and sends its reply.
func (c *conn) respond(handle func() kmsg.Response) error {
	if err := c.replies.drain(); err != nil {
		return err
	}
	resp := handle()
	if resp == nil {
		return hangUp{context.Canceled}
	}
	c.usage.announce(resp)
	c.replies.out.AddResponse(c.header.CorrelationID, resp)
	c.now = time.Now()
	return c.send()
}

// send writes what has been added to a drained reply queue.
func (c *conn) send() error {
	c.countReply()
	err := c.extendDeadline()
	if err == nil {
		err = c.write()
	}
	c.observeCurrent()
	return sendFailure(err)
}

// sendFailure tells a client that has gone from a reply that cannot be encoded or read from disk.
func sendFailure(err error) error {
	if err != nil && !errors.Is(err, protocol.ErrUnsendable) {
		return hangUp{err}
	}
	return err
}

// extendDeadline closes connections that neither send nor read for connections.max.idle.ms.
// Moving a deadline is dear, so it is set with slack and moved only when that is used up.
func (c *conn) extendDeadline() error {
	idle := c.node.static.ConnectionsMaxIdle
	if c.now.IsZero() {
		c.now = time.Now()
	}
	if idle <= 0 || c.idleDeadline.Sub(c.now) >= idle {
		return nil
	}
	c.idleDeadline = c.now.Add(idle).Add(min(idle/8, time.Second))
	return c.socket.SetDeadline(c.idleDeadline)
}
