package broker

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

const (
	dialTimeout      = 2 * time.Second
	maxIdlePeerConns = 32
)

// dial connects to another broker's inter-broker listener.
func (n *Node) dial(ctx context.Context, node int32) (*protocol.Conn, error) {
	peer, ok := addressOf(n.cluster.Image(), node, n.static.InterBrokerListenerName)
	if !ok {
		return nil, protocol.Errorf(kerr.BrokerNotAvailable, "broker %d is down or has no listener %s", node, n.static.InterBrokerListenerName)
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := n.secret.Dial(ctx, net.JoinHostPort(peer.host, strconv.Itoa(int(peer.port))))
	if err != nil {
		return nil, err
	}
	return protocol.NewConn(socket, fmt.Sprintf("weir-broker-%d", n.id)), nil
}

// send makes a request of any broker, this one included. The reply must hold no byte slices.
func (n *Node) send(ctx context.Context, node int32, req kmsg.Request) (kmsg.Response, error) {
	if node == n.id {
		local := call{identity: nodeIdentity, ctx: ctx, listenerName: n.static.InterBrokerListenerName, host: netip.IPv6Loopback()}
		if resp := n.apis.find(req.Key()).handle(&local, req); resp != nil {
			return resp, nil
		}
		return nil, kerr.NetworkException
	}
	conn := n.peers.take(node)
	if conn == nil {
		var err error
		if conn, err = n.dial(ctx, node); err != nil {
			return nil, err
		}
	}
	resp, err := conn.RoundTrip(ctx, req)
	if err != nil {
		// The broker's other connections have most likely gone the same way.
		n.peers.drop(node, conn)
		return nil, err
	}
	n.peers.put(node, conn)
	return resp, nil
}

// peerPool keeps idle connections to other brokers. Errors from closing one tell nothing.
type peerPool struct {
	mu   sync.Mutex
	idle map[int32][]*protocol.Conn
}

func (p *peerPool) take(node int32) *protocol.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	conns := p.idle[node]
	if len(conns) == 0 {
		return nil
	}
	p.idle[node] = conns[:len(conns)-1]
	return conns[len(conns)-1]
}

func (p *peerPool) put(node int32, conn *protocol.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle[node]) >= maxIdlePeerConns {
		_ = conn.Close()
		return
	}
	if p.idle == nil {
		p.idle = map[int32][]*protocol.Conn{}
	}
	p.idle[node] = append(p.idle[node], conn)
}

// drop closes conn and every idle connection to the node.
func (p *peerPool) drop(node int32, conn *protocol.Conn) {
	for ; conn != nil; conn = p.take(node) {
		_ = conn.Close()
	}
}

// close must follow the last send.
func (p *peerPool) close() {
	for node := range p.idle {
		p.drop(node, p.take(node))
	}
}

func checkAnswered(node int32, results []error, asked int) error {
	if len(results) != asked {
		return fmt.Errorf("broker %d answered for %d of %d partitions", node, len(results), asked)
	}
	return nil
}

// fencedCheckInterval is how often a slow request to another broker looks whether it is still worth waiting.
const fencedCheckInterval = 100 * time.Millisecond

// sendUnlessFenced is send, but stops waiting for a frozen broker as soon as its work has gone to others.
func (n *Node) sendUnlessFenced(ctx context.Context, node int32, req kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var check func()
	check = func() {
		if broker := n.cluster.Image().Brokers[node]; broker == nil || broker.Fenced {
			cancel()
		} else if ctx.Err() == nil {
			time.AfterFunc(fencedCheckInterval, check)
		}
	}
	defer time.AfterFunc(fencedCheckInterval, check).Stop()
	return n.send(ctx, node, req)
}
