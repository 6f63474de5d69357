package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/config"
)

const (
	keepaliveInterval = 10 * time.Second // the shortest that gRPC allows
	probeInterval     = 200 * time.Millisecond
	probeTimeout      = 800 * time.Millisecond
	// connectTimeout also covers a TLS handshake, a password check and a distant network.
	connectTimeout    = 3 * time.Second
	discoveryInterval = 5 * time.Second
)

// DialExternal returns a store in an external etcd. It connects in the background.
func DialExternal(c config.Etcd, logger *zap.Logger) (*Store, error) {
	tlsConfig, err := clientTLS(c)
	if err != nil {
		return nil, err
	}
	r := &remote{seeds: c.Endpoints, template: clientv3.Config{TLS: tlsConfig, Username: c.Username, Password: c.Password}}
	return r.start(c.Prefix, externalHistory, logger), nil
}

// DialVoters returns a store in the etcd that other nodes embed, given some of their controller listeners.
func DialVoters(addresses []string, dial func(context.Context, string) (net.Conn, error), logger *zap.Logger) *Store {
	return voters(addresses, dial).start(embeddedPrefix, embeddedHistory, logger)
}

func voters(addresses []string, dial func(context.Context, string) (net.Conn, error)) *remote {
	return &remote{seeds: addresses, discover: true, template: clientv3.Config{DialOptions: []grpc.DialOption{grpc.WithContextDialer(dial)}}}
}

func clientTLS(c config.Etcd) (*tls.Config, error) {
	https := slices.ContainsFunc(c.Endpoints, func(e string) bool { return strings.HasPrefix(e, "https://") })
	if !https && c.CAFile == "" && c.CertFile == "" {
		return nil, nil
	}
	if i := slices.IndexFunc(c.Endpoints, func(e string) bool { return strings.HasPrefix(e, "http://") }); i >= 0 {
		return nil, fmt.Errorf("TLS is configured for etcd, but etcd.endpoints has %s: use https://", c.Endpoints[i])
	}
	tlsConfig, err := transport.TLSInfo{TrustedCAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile}.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("reading etcd.ca.file, etcd.cert.file and etcd.key.file: %w", err)
	}
	return tlsConfig, nil
}

// remote keeps a store routed to a member that answers and has a leader. etcd's own balancer takes
// ten seconds or more to leave a frozen member, and a watch through that member is silent meanwhile.
type remote struct {
	store    *Store
	template clientv3.Config
	seeds    []string
	discover bool // whether to use the members that the seeds name

	clusterID  uint64 // etcd's, from the first answer
	discovered time.Time

	mu      sync.Mutex
	known   []string
	clients map[string]*clientv3.Client
}

func (r *remote) start(prefix string, history time.Duration, logger *zap.Logger) *Store {
	r.serve(newStore(prefix, history, logger))
	r.store.remote = r
	r.store.workers.Go(r.run)
	return r.store
}

// serve readies r to find members for a store.
func (r *remote) serve(store *Store) {
	r.store, r.known, r.clients = store, r.seeds, map[string]*clientv3.Client{}
	r.template.Logger = zap.NewNop()
	r.template.Context = r.store.ctx
	r.template.DialKeepAliveTime, r.template.DialKeepAliveTimeout = keepaliveInterval, keepaliveInterval
	if r.template.Username != "" {
		r.template.DialTimeout = connectTimeout
	}
	r.template.DialOptions = append(r.template.DialOptions, grpc.WithConnectParams(grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
		MinConnectTimeout: connectTimeout,
	}))
}

func (r *remote) run() {
	ctx := r.store.ctx
	for {
		found, err := r.findMember(ctx)
		if err == nil {
			r.store.router.switchTo(found.client, nil)
			err = fmt.Errorf("%s: %w", found.endpoint, r.stayWith(ctx, found))
		}
		r.store.router.switchTo(nil, err)
		r.logOut(found)
		if found.client == nil && !async.Sleep(ctx, probeInterval/2) || ctx.Err() != nil {
			break
		}
	}
	r.store.router.switchTo(nil, errClosed)
	r.close()
}

func (r *remote) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, client := range r.clients {
		_ = client.Close() // its calls have been abandoned
	}
	r.clients = nil
}

type probed struct {
	endpoint string
	client   *clientv3.Client
	header   *pb.ResponseHeader
	err      error
}

// findMember probes every endpoint at once and takes the first good answer.
func (r *remote) findMember(ctx context.Context) (probed, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	endpoints := r.endpoints()
	answers := make(chan probed, len(endpoints))
	for _, endpoint := range endpoints {
		r.store.workers.Go(func() { answers <- r.probeUntilLed(ctx, endpoint) })
	}
	var failures []string
	for range endpoints {
		p := <-answers
		if p.err == nil && r.clusterID != 0 && p.header.ClusterId != r.clusterID {
			p.err = errors.New("it is now a different etcd cluster; if the metadata was restored, restart this node")
		}
		if p.err == nil {
			r.clusterID = p.header.ClusterId
			return p, nil
		}
		failures = append(failures, p.endpoint+": "+status.Convert(p.err).Message())
	}
	slices.Sort(failures)
	return probed{}, errors.New(strings.Join(failures, "; "))
}

// probeUntilLed sits out an election, so that a frozen member's timeout does not delay the next try.
func (r *remote) probeUntilLed(ctx context.Context, endpoint string) probed {
	p := probed{endpoint: endpoint}
	if p.client, p.err = r.client(ctx, endpoint); p.err != nil {
		if errors.Is(p.err, rpctypes.ErrAuthFailed) {
			async.Sleep(ctx, time.Second) // checking a password is costly for etcd
		}
		return p
	}
	for {
		p.header, p.err = r.probe(ctx, p.client)
		if p.err == nil {
			return p
		}
		if !inElection(p.err) || !async.Sleep(ctx, retryPause) {
			r.logOut(p)
			return p
		}
	}
}

// logOut drops a client that has failed with credentials. It would send its old token when it asks
// for a new one, which etcd 3.4 refuses for ever.
func (r *remote) logOut(p probed) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.template.Username != "" && p.client != nil && r.clients[p.endpoint] == p.client {
		delete(r.clients, p.endpoint)
		_ = p.client.Close() // its calls have been abandoned
	}
}

// probe is linearizable, because a member whose disk hangs goes on answering from what it has.
func (r *remote) probe(ctx context.Context, client *clientv3.Client) (*pb.ResponseHeader, error) {
	request := &pb.RangeRequest{Key: []byte(r.store.prefix + clockKey), CountOnly: true}
	// The bare gRPC stub fails at once, and with the cause, where the client would wait for a connection.
	response, err := pb.NewKVClient(client.ActiveConnection()).Range(clientv3.WithRequireLeader(ctx), request)
	return response.GetHeader(), err
}

// stayWith returns when the member fails a probe or has a new leader.
func (r *remote) stayWith(ctx context.Context, member probed) error {
	for async.Sleep(ctx, probeInterval) {
		if err := r.check(ctx, member); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (r *remote) check(ctx context.Context, member probed) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	header, err := r.probe(ctx, member.client)
	if err != nil {
		return errors.New(status.Convert(err).Message())
	}
	if header.RaftTerm != member.header.RaftTerm || header.ClusterId != member.header.ClusterId {
		return errLeaderChanged
	}
	if r.discover && time.Since(r.discovered) > discoveryInterval {
		r.discovered = time.Now()
		return r.learnMembers(ctx, member.client)
	}
	return nil
}

func (r *remote) learnMembers(ctx context.Context, client *clientv3.Client) error {
	list, err := client.MemberList(ctx, clientv3.WithSerializable())
	if err != nil {
		return err
	}
	known := slices.Clone(r.seeds)
	for _, m := range list.Members {
		if address := addressOf(m.PeerURLs); address != "" && !slices.Contains(known, address) {
			known = append(known, address)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.known = known
	return nil
}

func (r *remote) endpoints() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.known
}

func (r *remote) client(ctx context.Context, endpoint string) (*clientv3.Client, error) {
	r.mu.Lock()
	client := r.clients[endpoint]
	r.mu.Unlock()
	if client != nil {
		return client, nil
	}
	c := r.template
	c.Endpoints = []string{endpoint}
	if c.Username != "" {
		if err := r.checkConnection(ctx, c); err != nil {
			return nil, err
		}
	}
	client, err := clientv3.New(c)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.clients == nil {
		return nil, errors.Join(errClosed, client.Close())
	}
	if first := r.clients[endpoint]; first != nil {
		_ = client.Close() // never used
		return first, nil
	}
	r.clients[endpoint] = client
	return client, nil
}

// checkConnection finds the faults of network and TLS that logging in would report only as a timeout.
func (r *remote) checkConnection(ctx context.Context, c clientv3.Config) error {
	c.Username, c.Password, c.DialTimeout = "", "", 0
	anonymous, err := clientv3.New(c)
	if err != nil {
		return err
	}
	defer func() { _ = anonymous.Close() }() // it has nothing in flight
	if _, err := r.probe(ctx, anonymous); status.Code(err) == codes.Unavailable {
		return err
	}
	return ctx.Err()
}
