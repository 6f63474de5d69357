package peer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

const (
	dialTimeout = 3 * time.Second
	// silenceLimit is how long a connection may leave requests unanswered before it is replaced.
	// A host that vanished or changed its address never closes its side.
	silenceLimit = 10 * time.Second
)

// DialFunc opens a connection to a controller listener.
type DialFunc func(ctx context.Context, address string) (net.Conn, error)

// Client calls other nodes, over one connection to each. It is safe for concurrent use.
type Client struct {
	dial    DialFunc
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu    sync.Mutex
	conns map[string]*connection
}

// NewClient returns a client that connects on first use, and again after a connection breaks.
func NewClient(dial DialFunc) *Client {
	ctx, cancel := context.WithCancel(context.Background())
	return &Client{dial: dial, ctx: ctx, cancel: cancel, conns: map[string]*connection{}}
}

// Call sends one request on behalf of a cluster and waits for the reply. It fails as soon as the
// connection breaks and never retries: after an error the request may or may not have been carried out.
func (c *Client) Call(ctx context.Context, address, clusterID string, kind Kind, body []byte) ([]byte, error) {
	request := frame{version: Version, kind: kind, clusterID: clusterID, body: body}
	if err := request.checkSize(); err != nil {
		return nil, err
	}
	reply, err := c.connection(address).roundTrip(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	return reply, nil
}

// Close breaks every connection and fails the calls in progress.
func (c *Client) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.workers.Wait()
}

func (c *Client) connection(address string) *connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn := c.conns[address]; conn != nil && conn.ctx.Err() == nil {
		return conn
	}
	conn := &connection{outbox: make(chan frame), calls: map[uint32]chan frame{}}
	conn.ctx, conn.fail = context.WithCancelCause(c.ctx)
	if c.ctx.Err() != nil {
		return conn
	}
	c.conns[address] = conn
	c.workers.Go(func() {
		conn.run(c.dial, address)
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.conns[address] == conn {
			delete(c.conns, address)
		}
	})
	return conn
}

type connection struct {
	ctx    context.Context // ends, with the cause, when the connection is broken
	fail   context.CancelCauseFunc
	outbox chan frame

	mu          sync.Mutex
	lastCall    uint32
	calls       map[uint32]chan frame
	silentSince time.Time // when a call first gave up with nothing heard since; zero otherwise
}

func (c *connection) roundTrip(ctx context.Context, request frame) ([]byte, error) {
	replies := make(chan frame, 1)
	c.mu.Lock()
	c.lastCall++
	request.call = c.lastCall
	c.calls[request.call] = replies
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.calls, request.call)
	}()

	outbox := c.outbox
	for {
		select {
		case outbox <- request:
			outbox = nil
		case reply := <-replies:
			return reply.result()
		case <-c.ctx.Done():
			if len(replies) > 0 {
				return (<-replies).result()
			}
			return nil, context.Cause(c.ctx)
		case <-ctx.Done():
			c.noteSilence(time.Now())
			return nil, ctx.Err()
		}
	}
}

func (f frame) result() ([]byte, error) {
	if f.kind != replyOK {
		return nil, &RefusedError{Reason: string(f.body)}
	}
	return f.body, nil
}

func (c *connection) noteSilence(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.silentSince.IsZero() {
		c.silentSince = now
	} else if now.Sub(c.silentSince) > silenceLimit {
		c.fail(errors.New("the node has stopped answering"))
	}
}

func (c *connection) run(dial DialFunc, address string) {
	ctx, cancel := context.WithTimeout(c.ctx, dialTimeout)
	socket, err := dial(ctx, address)
	cancel()
	if err != nil {
		c.fail(err)
		return
	}
	context.AfterFunc(c.ctx, func() { _ = socket.Close() }) // every call has already been failed
	var reader sync.WaitGroup
	reader.Go(func() { c.fail(fmt.Errorf("connection lost: %w", c.readReplies(socket))) })
	c.fail(c.writeRequests(socket))
	reader.Wait()
}

func (c *connection) writeRequests(socket net.Conn) error {
	_, err := io.WriteString(socket, Magic)
	for err == nil {
		select {
		case request := <-c.outbox:
			err = send(socket, request)
		case <-c.ctx.Done():
			return nil
		}
	}
	return err
}

func (c *connection) readReplies(socket net.Conn) error {
	r := bufio.NewReader(socket)
	for {
		reply, err := readFrame(r)
		if err != nil {
			return err
		}
		c.mu.Lock()
		c.silentSince = time.Time{}
		if replies, ok := c.calls[reply.call]; ok {
			delete(c.calls, reply.call)
			replies <- reply
		}
		c.mu.Unlock()
	}
}
