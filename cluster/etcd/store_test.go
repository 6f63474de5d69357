package etcd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startServer(t *testing.T, o ServerOptions) *Server {
	t.Helper()
	o.Dir, o.Logger, o.ElectionTimeout = t.TempDir(), zaptest.NewLogger(t), time.Second
	server := must(Start(o))
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	<-server.Ready()
	return server
}

// serveClients puts a member's client API on a loopback port.
func serveClients(t *testing.T, server *Server) string {
	t.Helper()
	socket := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		for conn, err := socket.Accept(); err == nil; conn, err = socket.Accept() {
			server.ServeClient(conn)
		}
	}()
	return socket.Addr().String()
}

func forEachKindOfStore(t *testing.T, o ServerOptions, test func(*testing.T, *Store)) {
	o.Address = "127.0.0.1:1"
	t.Run("embedded", func(t *testing.T) {
		store := startServer(t, o).Store()
		t.Cleanup(store.Close)
		test(t, store)
	})
	t.Run("external", func(t *testing.T) {
		store := must(DialExternal(config.Etcd{Endpoints: []string{serveClients(t, startServer(t, o))}, Prefix: "/a"}, zap.NewNop()))
		t.Cleanup(store.Close)
		test(t, store)
	})
}

func put(key, value string, guards ...metadata.Guard) metadata.Txn {
	return metadata.Txn{Guards: guards, Ops: []metadata.Op{{Key: key, Value: []byte(value)}}}
}

func TestGuards(t *testing.T) {
	forEachKindOfStore(t, ServerOptions{}, func(t *testing.T, store *Store) {
		written := must(store.Commit(t.Context(), put("k", "1")))
		for guard, want := range map[metadata.Guard]error{
			{Key: "k", Revision: written}:                   nil,
			{Key: "k", Revision: written + 1}:               metadata.ErrConflict,
			{Key: "k", Revision: written, AtMost: true}:     nil,
			{Key: "k", Revision: written - 1, AtMost: true}: metadata.ErrConflict,
			{Key: "k"}:      metadata.ErrConflict,
			{Key: "absent"}: nil,
		} {
			if _, err := store.Commit(t.Context(), put("other", "", guard)); !errors.Is(err, want) {
				t.Errorf("%+v: got %v, want %v", guard, err, want)
			}
			last := must(store.LastWrite(t.Context()))
			if at, err := store.Commit(t.Context(), metadata.Txn{Guards: []metadata.Guard{guard}}); !errors.Is(err, want) || err == nil && at != last {
				t.Errorf("%+v alone: got %d, %v, want %d, %v", guard, at, err, last, want)
			}
		}
	})
}

func TestLargestTransactionFitsEtcdsDefaults(t *testing.T) {
	forEachKindOfStore(t, ServerOptions{}, func(t *testing.T, store *Store) {
		txn := metadata.Txn{Guards: []metadata.Guard{{Key: "fence"}}}
		for i := range metadata.MaxTxnOps {
			txn.Guards = append(txn.Guards, metadata.Guard{Key: fmt.Sprint(i)})
			txn.Ops = append(txn.Ops, metadata.Op{Key: fmt.Sprint(i), Value: make([]byte, metadata.MaxTxnBytes/metadata.MaxTxnOps)})
		}
		must(store.Commit(t.Context(), txn))
		if all, _, err := store.Get(t.Context(), ""); len(all) != metadata.MaxTxnOps {
			t.Fatalf("got %d keys, %v", len(all), err)
		}
	})
}

func TestWatchReachesEveryCommitUntilCompacted(t *testing.T) {
	forEachKindOfStore(t, ServerOptions{}, func(t *testing.T, store *Store) {
		first := must(store.Commit(t.Context(), put("a", "1")))
		must(store.Commit(t.Context(), put("b", "2")))
		must(store.Commit(t.Context(), metadata.Txn{Ops: []metadata.Op{{Key: "a", Prefix: true}}}))
		last := must(store.Commit(t.Context(), metadata.Txn{Ops: []metadata.Op{{Key: "absent"}}}))
		if got := must(store.LastWrite(t.Context())); got != last {
			t.Errorf("last write at %d, want %d", got, last)
		}
		seen, caughtUp := "", errors.New("caught up")
		err := store.Follow(t.Context(), first, func() {}, func(changes []metadata.KeyValue, revision int64) error {
			for _, kv := range changes {
				seen += fmt.Sprintf("%s=%s,%t ", kv.Key, kv.Value, kv.Deleted)
			}
			if revision == last {
				return caughtUp
			}
			return nil
		})
		if !errors.Is(err, caughtUp) || seen != "b=2,false a=,true " {
			t.Errorf("saw %q, %v", seen, err)
		}
		if err := store.compact(t.Context(), last); err != nil {
			t.Fatal(err)
		}
		if err := store.Follow(t.Context(), first, func() {}, nil); !errors.Is(err, metadata.ErrCompacted) {
			t.Errorf("got %v after compaction", err)
		}
	})
}

func TestHistoryIsCompactedAfterWrites(t *testing.T) {
	store := startServer(t, ServerOptions{}).Store()
	defer store.Close()
	store.workers.Go(func() { store.compactHistory(0) })
	for seen := errors.New("history is there"); ; {
		must(store.Commit(t.Context(), put("k", "v")))
		if err := store.Follow(t.Context(), 1, func() {}, func([]metadata.KeyValue, int64) error { return seen }); errors.Is(err, metadata.ErrCompacted) {
			return
		}
	}
}

func TestReclaimLiftsAFullQuota(t *testing.T) {
	forEachKindOfStore(t, ServerOptions{QuotaBytes: 1 << 20}, func(t *testing.T, store *Store) {
		var err error
		for big := string(bytes.Repeat([]byte("x"), 100<<10)); err == nil; {
			// A deletion makes etcd write its database, whose size the quota is checked against.
			if _, err = store.Commit(t.Context(), put("k", big)); err == nil {
				_, err = store.Commit(t.Context(), metadata.Txn{Ops: []metadata.Op{{Key: "k"}}})
			}
		}
		if !errors.Is(err, ErrFull) || !must(store.Full(t.Context())) {
			t.Fatalf("got %v", err)
		}
		if err := store.Reclaim(t.Context(), store.Endpoints()); err != nil {
			t.Fatal(err)
		}
		must(store.Commit(t.Context(), put("k", "v")))
	})
}

func TestPrefixesKeepClustersApart(t *testing.T) {
	endpoints := []string{serveClients(t, startServer(t, ServerOptions{Address: "127.0.0.1:1"}))}
	short := must(DialExternal(config.Etcd{Endpoints: endpoints, Prefix: "/weir"}, zap.NewNop()))
	defer short.Close()
	long := must(DialExternal(config.Etcd{Endpoints: endpoints, Prefix: "/weir2"}, zap.NewNop()))
	defer long.Close()
	must(long.Commit(t.Context(), put("k", "v")))
	if all, _, err := short.Get(t.Context(), ""); err != nil || len(all) > 0 || must(short.LastWrite(t.Context())) != 0 {
		t.Fatalf("got %v, %v", all, err)
	}
}

func TestDialedStoreSkipsAMemberThatNeverAnswers(t *testing.T) {
	frozen := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer func() { _ = frozen.Close() }()
	endpoints := []string{frozen.Addr().String(), serveClients(t, startServer(t, ServerOptions{Address: "127.0.0.1:1"}))}
	store := must(DialExternal(config.Etcd{Endpoints: endpoints, Prefix: "/"}, zap.NewNop()))
	defer store.Close()
	for range 4 {
		must(store.Commit(t.Context(), put("k", "v")))
	}
}

func TestCallIsAbandonedWhenTheLeaderChanges(t *testing.T) {
	store := startServer(t, ServerOptions{}).Store()
	defer store.Close()
	route := must(store.router.await(t.Context()))
	err := store.router.call(t.Context(), func(ctx context.Context, _ *clientv3.Client) error {
		store.router.switchTo(route.client, errLeaderChanged)
		<-ctx.Done()
		return ctx.Err()
	})
	if !transient(err) {
		t.Fatalf("got %v", err)
	}
}
