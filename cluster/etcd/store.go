package etcd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/cluster/metadata"
)

const (
	embeddedPrefix = "/weir/"
	// clockKey is written by every transaction. Other users of an etcd move its revision too, so only
	// this key says how far a watch of our prefix must get to have seen everything.
	clockKey = "clock"

	retryPause = 25 * time.Millisecond
)

// ErrFull means that etcd has reached its quota and refuses writes.
var ErrFull = errors.New("etcd has reached its quota and refuses writes: run `weir cluster reclaim`")

// Store is a metadata.Store under a key prefix of an etcd cluster.
type Store struct {
	prefix string
	log    *zap.Logger
	router *router
	local  *Server // exactly one of local and remote is set
	remote *remote
	// localClient reaches local without a socket.
	localClient *clientv3.Client
	written     chan int64 // a revision whose history has yet to be compacted

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

var _ metadata.Store = (*Store)(nil)

func newStore(prefix string, history time.Duration, log *zap.Logger) *Store {
	// Without the slash, the prefix /weir would take in the keys of /weir2.
	s := &Store{prefix: strings.TrimSuffix(prefix, "/") + "/", log: log, router: newRouter(), written: make(chan int64, 1)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.workers.Go(func() { s.compactHistory(history) })
	return s
}

// Close ends every call and watch.
func (s *Store) Close() {
	s.cancel()
	s.workers.Wait()
	s.router.calls.Wait()
}

// Unreachable returns the reason why no member with a leader is in reach, or nil. A store in the
// member's own process always reaches it.
func (s *Store) Unreachable() error {
	s.router.mu.Lock()
	defer s.router.mu.Unlock()
	return s.router.obstacle
}

// Endpoints returns the addresses of the members that a dialed store knows of.
func (s *Store) Endpoints() []string {
	if s.remote == nil {
		return nil
	}
	return s.remote.endpoints()
}

// Get implements metadata.Store.
func (s *Store) Get(ctx context.Context, prefix string) ([]metadata.KeyValue, int64, error) {
	response, err := s.read(ctx, prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, 0, err
	}
	own, err := s.ownKeys(response.Kvs)
	if err != nil {
		return nil, 0, err
	}
	all := make([]metadata.KeyValue, 0, len(own))
	for _, kv := range own {
		all = s.appendKey(all, kv, false)
	}
	return all, response.Header.Revision, nil
}

// LastWrite returns the revision of the latest transaction, by a linearizable read.
func (s *Store) LastWrite(ctx context.Context) (int64, error) {
	response, err := s.read(ctx, clockKey)
	if err != nil {
		return 0, err
	}
	return revisionOf(response.Kvs), nil
}

func revisionOf(clock []*mvccpb.KeyValue) int64 {
	if len(clock) == 0 {
		return 0
	}
	return clock[0].ModRevision
}

// read retries through elections, which cannot harm a read.
func (s *Store) read(ctx context.Context, key string, options ...clientv3.OpOption) (response *clientv3.GetResponse, err error) {
	for {
		response, err = ask(ctx, s.router, func(ctx context.Context, client *clientv3.Client) (*clientv3.GetResponse, error) {
			return client.Get(ctx, s.prefix+key, options...)
		})
		if err == nil {
			return response, nil
		}
		if !transient(err) || !async.Sleep(ctx, retryPause) {
			return nil, fmt.Errorf("reading from etcd: %w", err)
		}
	}
}

func (s *Store) appendKey(to []metadata.KeyValue, kv *mvccpb.KeyValue, deleted bool) []metadata.KeyValue {
	key := string(kv.Key[len(s.prefix):])
	if key == clockKey {
		return to
	}
	return append(to, metadata.KeyValue{Key: key, Value: kv.Value, Revision: kv.ModRevision, Deleted: deleted})
}

// Commit implements metadata.Store. It never sends a transaction twice.
func (s *Store) Commit(ctx context.Context, txn metadata.Txn) (int64, error) {
	guards := make([]clientv3.Cmp, len(txn.Guards))
	for i, g := range txn.Guards {
		written := clientv3.ModRevision(s.prefix + g.Key)
		if g.AtMost {
			guards[i] = clientv3.Compare(written, "<", g.Revision+1)
		} else {
			guards[i] = clientv3.Compare(written, "=", g.Revision)
		}
	}
	ops := make([]clientv3.Op, 0, len(txn.Ops)+1)
	for _, op := range txn.Ops {
		switch key := s.prefix + op.Key; {
		case op.Value != nil:
			ops = append(ops, clientv3.OpPut(key, string(op.Value)))
		case op.Prefix:
			ops = append(ops, clientv3.OpDelete(key, clientv3.WithPrefix()))
		default:
			ops = append(ops, clientv3.OpDelete(key))
		}
	}
	clock := clientv3.OpPut(s.prefix+clockKey, "")
	if len(ops) == 0 { // checking guards alone is a read, which costs no sync
		clock = clientv3.OpGet(s.prefix + clockKey)
	}

	response, err := ask(ctx, s.router, func(ctx context.Context, client *clientv3.Client) (*clientv3.TxnResponse, error) {
		return client.Txn(ctx).If(guards...).Then(append(ops, clock)...).Commit()
	})
	switch {
	case errors.Is(err, rpctypes.ErrNoSpace):
		return 0, ErrFull
	case err != nil:
		return 0, fmt.Errorf("writing to etcd: %w", err)
	case !response.Succeeded:
		return 0, metadata.ErrConflict
	case len(ops) == 0:
		return revisionOf(response.Responses[0].GetResponseRange().GetKvs()), nil
	}
	select {
	case s.written <- response.Header.Revision:
	default:
	}
	return response.Header.Revision, nil
}

// inElection reports whether a member refused a read only because the cluster is changing its leader.
func inElection(err error) bool {
	err = rpctypes.Error(err)
	return errors.Is(err, rpctypes.ErrNoLeader) || errors.Is(err, rpctypes.ErrLeaderChanged)
}

// transient reports whether err comes from an election or a lost connection.
func transient(err error) bool {
	if interrupted, ok := errors.AsType[*interruptedError](err); ok {
		return !errors.Is(interrupted.reason, errClosed)
	}
	if etcdError, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		return etcdError.Code() == codes.Unavailable
	}
	return status.Code(err) == codes.Unavailable
}
