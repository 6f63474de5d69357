// Package web runs a node's HTTP listeners.
package web

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap"
	"golang.org/x/net/netutil"
)

const (
	// maxConnections keeps HTTP from taking the descriptors of storage and etcd. More wait.
	maxConnections = 64
	maxHeaderBytes = 32 << 10
	readTimeout    = 10 * time.Second
	writeTimeout   = time.Minute
	idleTimeout    = 20 * time.Second
	closeTimeout   = time.Second
)

// Options describe a listener.
type Options struct {
	Name    string // what it serves; its setting is Name.address
	Address string
	// Default says that nobody chose Address. If it is taken, as by another node on this machine, any free port does.
	Default bool
	Handler http.Handler
	Logger  *zap.Logger
}

// Server is a listener that is serving.
type Server struct {
	http   *http.Server
	cancel context.CancelFunc
	done   chan error
}

// Start binds the address and serves until Close.
func Start(ctx context.Context, o Options) (*Server, error) {
	socket, err := o.listen(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w; change %s.address, or set it to none", o.Address, err, o.Name)
	}
	errorLog, err := zap.NewStdLogAt(o.Logger.Named(o.Name), zap.WarnLevel)
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	requests, cancel := context.WithCancel(context.Background())
	s := &Server{cancel: cancel, done: make(chan error, 1), http: &http.Server{
		Handler: o.Handler, ErrorLog: errorLog, BaseContext: func(net.Listener) context.Context { return requests },
		MaxHeaderBytes: maxHeaderBytes, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
	}}
	go func() { s.done <- s.http.Serve(netutil.LimitListener(socket, maxConnections)) }()
	o.Logger.Info("serving "+o.Name, zap.String("url", "http://"+socket.Addr().String()))
	return s, nil
}

func (o Options) listen(ctx context.Context) (net.Listener, error) {
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", o.Address)
	if !o.Default || !errors.Is(err, syscall.EADDRINUSE) {
		return socket, err
	}
	o.Logger.Info("the default port is taken, so a free one is used", zap.String("setting", o.Name+".address"), zap.String("default", o.Address))
	return new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
}

// Close ends every request and frees the port. A nil server is closed already.
func (s *Server) Close() error {
	if s == nil {
		return nil
	}
	s.cancel()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	err := s.http.Shutdown(ctx)
	if ctx.Err() != nil {
		err = s.http.Close()
	}
	if stopped := <-s.done; !errors.Is(stopped, http.ErrServerClosed) {
		return errors.Join(err, stopped)
	}
	return err
}

// Hostname returns the host that a request names, in lower case and without its port.
func Hostname(r *http.Request) string {
	host := r.Host
	if bare, _, err := net.SplitHostPort(host); err == nil {
		host = bare
	}
	return strings.ToLower(strings.Trim(host, "[]"))
}

// NamesNoDomain reports whether a request is for localhost or an IP address, which no DNS server can redirect.
func NamesNoDomain(r *http.Request) bool {
	host := Hostname(r)
	_, err := netip.ParseAddr(host)
	return err == nil || host == "localhost"
}

// OnLoopback reports whether a request arrived at a loopback address.
func OnLoopback(r *http.Request) bool {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return ok && local.IP.IsLoopback()
}
