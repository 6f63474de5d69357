package etcd

import (
	"errors"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
)

func TestClusterLeavesAloneOneWhosePrefixLiesInsideItsOwn(t *testing.T) {
	endpoints := []string{serveClients(t, startServer(t, ServerOptions{Address: "127.0.0.1:1"}))}
	dial := func(prefix string) *Store {
		store := must(DialExternal(config.Etcd{Endpoints: endpoints, Prefix: prefix}, zap.NewNop()))
		t.Cleanup(store.Close)
		return store
	}
	expect := func(what, want string, keys []metadata.KeyValue, err error) {
		t.Helper()
		var names []string
		for _, kv := range keys {
			names = append(names, kv.Key)
		}
		if got := strings.Join(names, " "); got != want || err != nil {
			t.Errorf("%s gave %q and %v, want %q", what, got, err, want)
		}
	}
	outer, inner := dial("/weir/"), dial("/weir/payments/")
	must(outer.Commit(t.Context(), put("configs/group/a/clock", "v")))
	must(inner.Commit(t.Context(), put("cluster", "v")))
	last := must(outer.Commit(t.Context(), put("topics/t", "v")))

	keys, _, err := outer.Get(t.Context(), "")
	expect("a read", "configs/group/a/clock topics/t", keys, err)
	keys = nil
	caughtUp := errors.New("caught up")
	if err := outer.Follow(t.Context(), 0, func() {}, func(changes []metadata.KeyValue, revision int64) error {
		if keys = append(keys, changes...); revision == last {
			return caughtUp
		}
		return nil
	}); !errors.Is(err, caughtUp) {
		t.Fatal(err)
	}
	expect("a watch", "configs/group/a/clock topics/t", keys, nil)

	expect("clearing", "", nil, outer.Clear(t.Context()))
	keys, _, err = outer.Get(t.Context(), "")
	expect("the cleared cluster", "", keys, err)
	keys, _, err = inner.Get(t.Context(), "")
	expect("the other cluster", "cluster", keys, err)

	must(dial("/weir/topics/").Commit(t.Context(), put("cluster", "v")))
	if _, _, err := outer.Get(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "/weir/topics/") || outer.Clear(t.Context()) == nil {
		t.Errorf("a cluster among the topics' keys gave %v", err)
	}
}
