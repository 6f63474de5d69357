package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/cluster/etcd"
	"github.com/weirmq/weir/cluster/peer"
	"github.com/weirmq/weir/security"
)

const (
	greetingTimeout = 10 * time.Second
	// maxControllerConnections leaves room for about a thousand brokers.
	maxControllerConnections = 4096
)

// controllerListener carries etcd's raft, etcd's client API and peer messages on one port.
type controllerListener struct {
	socket net.Listener
	secret *security.Secret
	log    *zap.Logger
	peers  *peer.Server
	etcd   *atomic.Pointer[etcd.Server] // holds nil while no member runs here

	warnings rate.Sometimes
	stop     context.CancelFunc
	workers  sync.WaitGroup
}

func listen(address string, secret *security.Secret, peers *peer.Server, member *atomic.Pointer[etcd.Server], log *zap.Logger) (*controllerListener, error) {
	ctx, stop := context.WithCancel(context.Background())
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		stop()
		return nil, fmt.Errorf("opening the controller listener: %w; stop what uses the port, or change listeners", err)
	}
	l := &controllerListener{socket: socket, secret: secret, log: log, peers: peers, etcd: member, stop: stop, warnings: rate.Sometimes{Interval: 10 * time.Second}}
	l.workers.Go(func() { l.accept(ctx) })
	return l, nil
}

func (l *controllerListener) accept(ctx context.Context) {
	slots := make(chan struct{}, maxControllerConnections)
	for {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return
		}
		socket, err := l.socket.Accept()
		if err != nil {
			<-slots
			if !errors.Is(err, net.ErrClosed) {
				l.log.Warn("cannot accept on the controller listener", zap.Error(err))
				async.Sleep(ctx, time.Second)
			}
			continue
		}
		conn := &greetedConn{Conn: socket, release: sync.OnceFunc(func() { <-slots })}
		l.workers.Go(func() {
			if err := l.serve(ctx, conn); err != nil {
				l.log.Debug("controller connection ended", zap.Stringer("from", socket.RemoteAddr()), zap.Error(errors.Join(err, conn.Close())))
			}
		})
	}
}

// serve is the only way in: every connection passes here before any protocol sees a byte of it.
// A nil result means that etcd has taken the connection over.
func (l *controllerListener) serve(ctx context.Context, conn *greetedConn) error {
	greeting, err := conn.authenticate(ctx, l.secret)
	if _, stranger := errors.AsType[strangerError](err); stranger && ctx.Err() == nil {
		l.warnings.Do(func() {
			l.log.Warn("refusing a controller connection", zap.Stringer("from", conn.RemoteAddr()), zap.Error(err))
		})
	}
	if err != nil {
		return err
	}
	if greeting == peer.Magic {
		return l.peers.ServeConn(ctx, conn)
	}
	member := l.etcd.Load()
	switch {
	case member == nil:
		return errors.New("etcd does not run here")
	case greeting == "PRI " && member.ServeClient(conn): // HTTP/2
		return nil
	case (greeting == "GET " || greeting == "POST") && member.ServeRaft(conn):
		return nil
	}
	return errors.New("the controller listener serves only weir nodes")
}

func (l *controllerListener) close() error {
	l.stop()
	err := l.socket.Close()
	l.workers.Wait()
	return err
}

// greetedConn gives back the first bytes, which were read to learn the protocol.
type greetedConn struct {
	net.Conn
	unread  []byte
	release func()
	proved  bool
}

func (c *greetedConn) greet(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	socket := c.Conn                                              // authenticate may replace it
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })() // the read reports it
	c.unread = make([]byte, len(peer.Magic))
	_, err := io.ReadFull(c.Conn, c.unread)
	return string(c.unread), err
}

func (c *greetedConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *greetedConn) Close() error {
	c.release()
	return c.Conn.Close()
}
