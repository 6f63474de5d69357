package etcd

import (
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
)

// ServeRaft takes over a connection that another member opened. It reports false if the member has stopped.
func (s *Server) ServeRaft(conn net.Conn) bool { return s.network().raftConns.offer(conn) }

// ServeClient takes over a connection to etcd's client API. It reports false if the member has stopped.
func (s *Server) ServeClient(conn net.Conn) bool { return s.network().clientConns.offer(conn) }

// network runs etcd's two protocols on connections accepted elsewhere.
type network struct {
	raft                   *http.Server
	clients                *grpc.Server
	raftConns, clientConns *handoff
	serving                sync.WaitGroup
}

func startNetwork(etcd *etcdserver.EtcdServer) *network {
	n := &network{
		raft: &http.Server{
			Handler:           withSecureMembers(etcdhttp.NewPeerHandler(etcd.Logger(), etcd), etcd),
			ConnContext:       noteProof,
			ReadHeaderTimeout: time.Minute,
			IdleTimeout:       5 * time.Minute,
			ErrorLog:          log.New(io.Discard, "", 0),
		},
		clients:     v3rpc.Server(etcd, nil, nil, grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: keepaliveInterval / 2})),
		raftConns:   newHandoff(),
		clientConns: newHandoff(),
	}
	// A handoff fails only by being closed, so these errors say nothing.
	n.serving.Go(func() { _ = n.raft.Serve(n.raftConns) })
	n.serving.Go(func() { _ = n.clients.Serve(n.clientConns) })
	return n
}

func (n *network) close() error {
	n.clients.Stop()
	err := errors.Join(n.raft.Close(), n.raftConns.Close(), n.clientConns.Close())
	n.serving.Wait()
	return err
}

// handoff is a net.Listener whose connections are given to it.
type handoff struct {
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newHandoff() *handoff {
	return &handoff{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (h *handoff) offer(conn net.Conn) bool {
	select {
	case h.conns <- conn:
		return true
	case <-h.closed:
		return false
	}
}

func (h *handoff) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handoff) Close() error {
	h.closing.Do(func() { close(h.closed) })
	return nil
}

func (*handoff) Addr() net.Addr { return &net.TCPAddr{} }
