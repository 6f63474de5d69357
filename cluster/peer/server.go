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
	// maxCallsPerConnection bounds the handlers that one connection keeps busy. Further requests are
	// refused, not queued, so the reader stays free to notice a broken connection.
	maxCallsPerConnection = 1024
	writeTimeout          = 10 * time.Second
)

// Handler answers one request. Its context is the connection's: it outlives the call, and ends the
// moment the connection breaks.
type Handler func(ctx context.Context, request []byte) ([]byte, error)

type route struct {
	handle    Handler
	clusterID string // empty if any node may ask
}

// Server answers other nodes' requests. The zero value is ready.
type Server struct {
	mu     sync.RWMutex
	routes map[Kind]route
}

// Handle serves requests of a kind to nodes of one cluster, or to anyone if clusterID is empty.
func (s *Server) Handle(kind Kind, clusterID string, h Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.routes == nil {
		s.routes = map[Kind]route{}
	}
	s.routes[kind] = route{handle: h, clusterID: clusterID}
}

// ServeConn serves conn until it breaks or ctx ends, closes it, and waits for its handlers.
// It returns why the connection ended.
func (s *Server) ServeConn(ctx context.Context, conn net.Conn) error {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // nothing is buffered, so closing cannot lose anything

	var writing sync.Mutex
	reply := func(call uint32, body []byte, err error) {
		f := frame{version: Version, kind: replyOK, call: call, body: body}
		if err = errors.Join(err, f.checkSize()); err != nil {
			f.kind, f.body = replyRefused, []byte(err.Error())
		}
		writing.Lock()
		defer writing.Unlock()
		if err := send(conn, f); err != nil {
			hangUp(err)
		}
	}

	r := bufio.NewReader(conn)
	var magic [len(Magic)]byte
	if _, err := io.ReadFull(r, magic[:]); err != nil {
		return err
	}
	if string(magic[:]) != Magic {
		return errors.New("not a weir node")
	}
	busy := make(chan struct{}, maxCallsPerConnection)
	for {
		request, err := readFrame(r)
		if err != nil {
			return errors.Join(context.Cause(ctx), err)
		}
		select {
		case busy <- struct{}{}:
			handlers.Go(func() {
				defer func() { <-busy }()
				body, err := s.answer(ctx, request)
				reply(request.call, body, err)
			})
		default:
			reply(request.call, nil, errors.New("too many requests are in progress"))
		}
	}
}

func (s *Server) answer(ctx context.Context, request frame) ([]byte, error) {
	if request.version != Version {
		return nil, fmt.Errorf("peer protocol version %d is not supported: this node speaks version %d", request.version, Version)
	}
	s.mu.RLock()
	r, ok := s.routes[request.kind]
	s.mu.RUnlock()
	if !ok {
		return nil, fmt.Errorf("the node is starting, or does not serve requests of kind %d", request.kind)
	}
	if r.clusterID != "" && r.clusterID != request.clusterID {
		return nil, fmt.Errorf("the node belongs to cluster %q, not to cluster %q", r.clusterID, request.clusterID)
	}
	return r.handle(ctx, request.body)
}

func send(conn net.Conn, f frame) error {
	if err := conn.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	return f.writeTo(conn)
}
