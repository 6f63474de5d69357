package cluster

import (
	"context"
	"errors"

	"github.com/weirmq/weir/cluster/peer"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/security"
)

var (
	errNoProof  = errors.New("the peer does not use cluster.secret, and this node demands it")
	errNoSecret = errors.New("the peer uses TLS, and this node has no cluster.secret")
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
