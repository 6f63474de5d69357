package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/security"
)

const acceptRetryDelay = 100 * time.Millisecond

type listener struct {
	*net.TCPListener
	name string
	// spared exempts a listener that only brokers use from the limits that clients could use up.
	spared   bool
	gate     *gate
	arrivals pacer
}

// listen binds every client listener and returns the addresses to advertise.
func (n *Node) listen(ctx context.Context) ([]metadata.Endpoint, error) {
	if err := n.conns.overrides.update(ctx, n.static); err != nil {
		return nil, err
	}
	n.secret = security.NewSecret(n.static.Authentication().ClusterSecret)
	var endpoints []metadata.Endpoint
	for i, wanted := range n.static.Listeners {
		gate, err := n.newGate(ctx, wanted.Name)
		if err != nil {
			return nil, err
		}
		socket, err := new(net.ListenConfig).Listen(ctx, "tcp", wanted.Address())
		if errors.Is(err, syscall.EADDRINUSE) {
			return nil, fmt.Errorf("%s is already in use: stop the program that holds it, or give listener %s another port in listeners",
				wanted.Address(), wanted.Name)
		} else if err != nil {
			return nil, fmt.Errorf("cannot listen on %s: %w; check listener %s in listeners", wanted.Address(), err, wanted.Name)
		}
		spared := wanted.Name == n.static.InterBrokerListenerName && len(n.static.Listeners) > 1
		n.listeners = append(n.listeners, &listener{TCPListener: socket.(*net.TCPListener), name: wanted.Name, spared: spared, gate: gate})
		advertised := n.static.AdvertisedListeners[i]
		if advertised.Port == 0 {
			advertised.Port = socket.Addr().(*net.TCPAddr).Port
		}
		endpoints = append(endpoints, metadata.Endpoint{Listener: advertised.Name, Host: advertised.Host, Port: int32(advertised.Port)})
	}
	return endpoints, nil
}

func (n *Node) accept(ctx context.Context, l *listener) {
	n.log.Info("serving", zap.String("listener", l.name), zap.Stringer("address", l.Addr()), zap.Int32("node", n.id))
	for {
		socket, err := l.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			n.log.Warn("cannot accept a connection", zap.String("listener", l.name), zap.Error(err))
			async.Sleep(ctx, acceptRetryDelay)
			continue
		}
		n.pace(ctx, l)
		n.serving.start(func(ctx context.Context) { n.serveSocket(ctx, l, socket) })
	}
}

func (n *Node) serveSocket(ctx context.Context, l *listener, socket *net.TCPConn) {
	defer func() { _ = socket.Close() }() // Every reply has been written or abandoned.
	peer := socket.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	limits := n.config()
	if err := n.conns.overrides.update(ctx, limits); err != nil {
		n.log.Error("a host's connection limit is not in force", zap.Error(err))
	}
	err := n.conns.admit(peer, l.spared, limits)
	if err == nil {
		defer n.conns.leave(peer)
		if err = n.paceAddress(ctx, l, peer); err == nil {
			err = n.serveConn(ctx, l, socket, peer)
		}
	}
	if _, blameless := errors.AsType[hangUp](err); !blameless && ctx.Err() == nil {
		n.log.Warn("closing a connection", zap.Stringer("client", socket.RemoteAddr()), zap.Error(err))
	}
}

func setSocketBuffers(socket *net.TCPConn, raw syscall.RawConn, cfg *config.Broker) error {
	// The kernel's buffers count against a container's limit, and a reader that stalls keeps them full.
	if unsent := cfg.MemoryShares().Unsent; unsent < maxKernelUnsent {
		// A sandbox may lack the option, and the connection works without it.
		if err := raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, int(unsent))
		}); err != nil {
			return err
		}
	}
	if cfg.SocketSendBufferBytes > 0 {
		if err := socket.SetWriteBuffer(cfg.SocketSendBufferBytes); err != nil {
			return err
		}
	}
	if cfg.SocketReceiveBufferBytes > 0 {
		return socket.SetReadBuffer(cfg.SocketReceiveBufferBytes)
	}
	return nil
}
