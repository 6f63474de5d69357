package cluster

import (
	"context"
	"testing"

	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/metadata"
)

// scriptedStore gives the answers that a test sends it.
type scriptedStore struct {
	metadata.Store
	revisions chan int64
	watchEnds chan error
}

func (s scriptedStore) LastWrite(ctx context.Context) (int64, error) {
	select {
	case revision := <-s.revisions:
		return revision, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (s scriptedStore) Get(ctx context.Context, _ string) ([]metadata.KeyValue, int64, error) {
	revision, err := s.LastWrite(ctx)
	return nil, revision, err
}

func (s scriptedStore) Follow(ctx context.Context, _ int64, _ func(), _ func([]metadata.KeyValue, int64) error) error {
	select {
	case err := <-s.watchEnds:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func scriptedImages() (*images, scriptedStore) {
	store := scriptedStore{revisions: make(chan int64), watchEnds: make(chan error)}
	return newImages(store, zap.NewNop(), func(*metadata.Image) error { return nil }), store
}

func TestCompactedWatchReloadsTheImage(t *testing.T) {
	f, store := scriptedImages()
	go func() { _ = f.follow(t.Context(), nil) }()
	store.revisions <- 5
	store.watchEnds <- metadata.ErrCompacted
	store.revisions <- 9
	if got := must(f.Wait(t.Context(), 6)).Revision; got != 9 {
		t.Fatalf("got revision %d", got)
	}
}

func TestEtcdGoingBackInTimeIsFatal(t *testing.T) {
	f, store := scriptedImages()
	check(t, f.publish(metadata.Empty().Apply(nil, 5)))
	go func() {
		for range 2 {
			_, _ = f.Sync(t.Context())
		}
	}()
	go func() {
		store.revisions <- 5
		store.revisions <- 4
	}()
	wantError(t, f.serveSyncs(t.Context()), "etcd has lost metadata")
}
