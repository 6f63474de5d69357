package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/peer"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security"
)

var (
	errNoProof   = errors.New("the peer does not use cluster.secret, and this node demands it")
	errNoSecret  = errors.New("the peer uses TLS, and this node has no cluster.secret")
	errUnchecked = errors.New("the listener answers")
)

// secretOf returns what the node proves to others, and they to it.
func secretOf(cfg *config.Broker) *security.Secret {
	return security.NewSecret(cfg.Authentication().ClusterSecret)
}

// controllerDialer opens connections to other nodes' controller listeners.
func controllerDialer(cfg *config.Broker) peer.DialFunc { return secretOf(cfg).Dial }

// authenticate has the peer prove the secret, unless none is demanded, and returns the first bytes it then sends.
func (c *greetedConn) authenticate(ctx context.Context, secret *security.Secret) (greeting string, err error) {
	if greeting, err = c.greet(ctx); err != nil {
		return "", err
	}
	switch usesTLS := greeting[0] == security.TLSHandshakeByte; {
	case !usesTLS && secret.AcceptsPlain():
		return greeting, nil
	case !usesTLS:
		return "", strangerError{errNoProof}
	case secret.ServerConfig() == nil:
		return "", strangerError{errNoSecret}
	}
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	link, err := secret.Accept(ctx, &greetedConn{Conn: c.Conn, unread: c.unread, release: c.release})
	if security.Interrupted(err) {
		return "", err
	} else if err != nil {
		return "", strangerError{err}
	}
	c.Conn, c.proved = link, true
	return c.greet(ctx)
}

// Proved tells etcd that the connection has TLS.
func (c *greetedConn) Proved() bool { return c.proved }

// strangerError ends the connection of a peer that has another secret than this node, or none.
type strangerError struct{ error }

// probeConn connects to a listener of the node on this machine that serves Metadata to the prober.
// It returns errUnchecked if there is none but the node serves, as far as can be seen without credentials.
func probeConn(ctx context.Context, cfg *config.Broker) (net.Conn, error) {
	secret := secretOf(cfg)
	for _, l := range cfg.Listeners {
		if s := cfg.Security(l.Name); !secret.DialsPlain() || !s.TLS && s.Mechanisms == nil {
			return secret.Dial(ctx, localAddress(l))
		}
	}
	socket, err := secret.Dial(ctx, localAddress(cfg.Listeners[0]))
	if err != nil {
		return nil, err
	}
	defer func() { _ = socket.Close() }() // Nothing is left to send.
	if !cfg.Security(cfg.Listeners[0].Name).TLS {
		if _, err := protocol.NewConn(socket, "weir-health").RoundTrip(ctx, kmsg.NewPtrApiVersionsRequest()); err != nil {
			return nil, err
		}
		return nil, errUnchecked
	}
	// A node shakes hands only once it has joined. Hanging up half-way needs no certificate, and leaves nothing in its log.
	return nil, tls.Client(socket, &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(tls.ConnectionState) error { // nothing is sent
		return errors.Join(socket.Close(), errUnchecked)
	}}).HandshakeContext(ctx)
}
