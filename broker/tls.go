package broker

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security"
)

// startTLS shakes hands with a client, or on any listener with a node.
func (c *conn) startTLS() error {
	asNode := false
	choose := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		nodes := c.node.secret.ServerConfig()
		switch asNode = hello.ServerName == security.NodeName; {
		case asNode && nodes == nil:
			return nil, errors.New("the peer is a node with cluster.secret, and this node has none")
		case asNode:
			return nodes, nil
		case !c.gate.TLS:
			return nil, errors.New("the client uses TLS, and the listener does not")
		}
		return c.node.listenerTLS(c.listenerName, c.gate.tls), nil
	}}
	socket := &handshakeSocket{Conn: c.socket, owner: c}
	stream, err := security.Handshake(socket, choose, readSocket)
	socket.release()
	if security.Interrupted(err) {
		return hangUp{err}
	}
	switch {
	case err != nil && asNode:
		err = fmt.Errorf("cluster.secret must be the same on every node: %w", err)
	case err != nil:
	case asNode:
		c.identity = nodeIdentity
	case c.gate.Mechanisms == nil:
		c.user, err = c.gate.tls.Principal(stream.State())
	}
	if err != nil {
		return c.refuse(err)
	}
	c.frames.receive = stream.Receive
	c.replies.out.SealWith(stream)
	return nil
}

func (n *Node) listenerTLS(listener string, server *security.ServerTLS) *tls.Config {
	current, changed, err := server.Config(n.config().ListenerSettings(listener, ""))
	if err != nil {
		n.log.Error("the changed TLS stores cannot be used; the earlier ones stay in force", zap.String("listener", listener), zap.Error(err))
	} else if changed {
		n.log.Info("loaded changed TLS stores", zap.String("listener", listener))
	}
	return current
}

// checkStoreEdit refuses to store a change that would leave a listener with stores that it cannot use.
func (n *Node) checkStoreEdit(e *edit, replace bool) error {
	for _, change := range e.changes {
		name := config.ListenerOf(change.Name)
		if name == "" || change.Op == config.OpDelete && e.name == "" {
			continue
		}
		if e.name == "" {
			return protocol.Errorf(kerr.InvalidRequest, "%.200s cannot be set for all brokers; set it for each broker", change.Name)
		}
		if strings.HasSuffix(change.Name, ".max.connection.creation.rate") && slices.ContainsFunc(n.listeners, func(l *listener) bool { return l.name == name }) {
			continue
		}
		var server *security.ServerTLS
		for _, l := range n.listeners {
			if l.name == name {
				server = l.gate.tls
			}
		}
		next, err := n.config().WithEdits(e.changes, replace)
		switch {
		case err != nil:
			return err
		case server != nil:
			if err := server.Check(next.ListenerSettings(name, "")); err != nil {
				return protocol.Errorf(kerr.InvalidRequest, "listener %s: %v", name, err)
			}
		case change.Op != config.OpDelete:
			return protocol.Errorf(kerr.InvalidRequest, "%.200s is for no TLS listener of this broker", change.Name)
		}
	}
	return nil
}
