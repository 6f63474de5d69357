package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/security"
	"github.com/weirmq/weir/security/sasl"
)

// authenticationTimeout bounds TLS and SASL together, however slowly or often the client sends.
const authenticationTimeout = 30 * time.Second

var errNodesOnly = errors.New("this listener authenticates no client, so it serves only nodes that prove cluster.secret; " +
	"use another listener, or set inter.broker.listener.allow.anonymous=true")

// authentication is the part of it that all listeners share.
type authentication struct {
	secret       *security.Secret
	failedLogins atomic.Int64
}

// gate is what a listener demands of a connection before it serves requests.
type gate struct {
	config.ListenerSecurity
	tls          *security.ServerTLS // nil without TLS
	mechanisms   map[string]sasl.Mechanism
	maxFrame     int // during SASL
	failureDelay time.Duration
}

func (n *Node) newGate(ctx context.Context, listener string) (g *gate, err error) {
	get := n.static.ListenerSettings(listener, "")
	g = &gate{ListenerSecurity: n.static.Security(listener), failureDelay: n.static.Authentication().FailureDelay}
	if g.maxFrame, err = strconv.Atoi(get("sasl.server.max.receive.size")); err != nil {
		return nil, err
	}
	if g.TLS {
		if g.tls, err = security.NewServerTLS(get, g.ClientAuth); err != nil {
			return nil, fmt.Errorf("listener %s: %w", listener, err)
		}
	}
	if g.Mechanisms != nil && len(g.Mechanisms) == 0 {
		return nil, fmt.Errorf("listener %s uses SASL, but sasl.enabled.mechanisms is empty", listener)
	}
	g.mechanisms = map[string]sasl.Mechanism{}
	for _, name := range g.Mechanisms {
		options := sasl.Options{
			Listener: listener, Loopback: g.Loopback, Settings: n.static.ListenerSettings(listener, name), Users: n.credentialOf, Logger: n.log,
		}
		if g.mechanisms[name], err = sasl.New(ctx, name, options); err != nil {
			return nil, fmt.Errorf("listener %s, mechanism %s: %w", listener, name, err)
		}
	}
	return g, nil
}

// authenticate settles the connection's identity. No request is served before it returns.
func (c *conn) authenticate(g *gate) error {
	c.gate, c.identity = g, identity{user: security.Anonymous, openToNodes: g.OpenToNodes}
	switch {
	case g.TLS || g.Mechanisms != nil || g.NodesOnly:
		return c.withinDeadline(c.passGate)
	case c.node.secret.ServerConfig() != nil:
		return c.passGate() // A client need prove nothing here, so only the idle limit applies.
	}
	return nil
}

func (c *conn) passGate() error {
	if err := c.extendDeadline(); err != nil {
		return hangUp{err}
	}
	usesTLS := c.gate.TLS
	if !usesTLS && c.node.secret.ServerConfig() != nil {
		first, err := peekByte(c.socket)
		if err != nil {
			return hangUp{err}
		}
		usesTLS = first == security.TLSHandshakeByte
	}
	if usesTLS {
		if err := c.startTLS(); err != nil {
			return err
		}
	}
	switch {
	case c.fromNode():
	case c.gate.NodesOnly:
		return c.refuse(errNodesOnly)
	case c.gate.Mechanisms != nil:
		return c.logIn()
	}
	return nil
}

// withinDeadline shuts the socket down if step takes too long.
func (c *conn) withinDeadline(step func() error) error {
	limit := authenticationTimeout
	if idle := c.node.static.ConnectionsMaxIdle; idle > 0 {
		limit = min(limit, idle)
	}
	timer := time.AfterFunc(limit, c.replies.abort)
	err := step()
	if !timer.Stop() {
		return fmt.Errorf("the client did not authenticate within %s", limit)
	}
	return err
}

// refuse counts a failure to authenticate, and slows down whoever is guessing.
func (c *conn) refuse(cause error) error {
	c.node.failedLogins.Add(1)
	async.Sleep(c.ctx, c.gate.failureDelay)
	return fmt.Errorf("authentication failed on listener %s: %w", c.listenerName, cause)
}

// peekByte waits for the first byte, and leaves it in the socket.
func peekByte(socket *net.TCPConn) (byte, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var first [1]byte
	var n int
	waitErr := raw.Read(func(fd uintptr) bool {
		n, _, err = syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
		return !errors.Is(err, syscall.EAGAIN)
	})
	if err == nil && n == 0 {
		err = io.EOF
	}
	return first[0], errors.Join(waitErr, err)
}
