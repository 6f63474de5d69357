package etcd

import (
	"context"
	"errors"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/weirmq/weir/cluster/metadata"
)

// maxMergedChanges bounds how many changes that are already waiting are passed on together.
const maxMergedChanges = 10_000

var errWatchEnded = errors.New("the watch of etcd ended")

// Follow passes on every change after a revision, in order and in whole transactions, until ctx ends or
// each or the watch fails. It calls established whenever etcd has accepted the watch. Changes made from
// then on arrive at once; earlier ones wait for etcd's next catch-up, up to 100 ms later.
func (s *Store) Follow(ctx context.Context, after int64, established func(), each func([]metadata.KeyValue, int64) error) error {
	w := watch{store: s, after: after, established: established, each: each}
	for {
		route, err := s.router.await(ctx)
		if err != nil {
			return err
		}
		err = w.through(ctx, route)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if route.link.Err() == nil || !errors.Is(err, errWatchEnded) {
			return err
		}
	}
}

type watch struct {
	store       *Store
	after       int64
	established func()
	each        func([]metadata.KeyValue, int64) error
}

func (w *watch) through(ctx context.Context, route *route) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(route.link, cancel)()
	responses := route.client.Watch(ctx, w.store.prefix, clientv3.WithPrefix(), clientv3.WithRev(w.after+1), clientv3.WithCreatedNotify())
	var changes []metadata.KeyValue
	revision := w.after
	for {
		var response clientv3.WatchResponse
		var open bool
		select {
		case response, open = <-responses:
		default:
			if err := w.deliver(&changes, revision); err != nil {
				return err
			}
			response, open = <-responses
		}
		switch {
		case !open:
			return errWatchEnded
		case response.CompactRevision != 0:
			return metadata.ErrCompacted
		case response.Err() != nil:
			return fmt.Errorf("%w: %w", errWatchEnded, response.Err())
		case response.Created:
			w.established()
		}
		for _, event := range w.store.ownEvents(response.Events) {
			changes = w.store.appendKey(changes, event.Kv, event.Type == clientv3.EventTypeDelete)
			revision = event.Kv.ModRevision
		}
		if len(changes) >= maxMergedChanges {
			if err := w.deliver(&changes, revision); err != nil {
				return err
			}
		}
	}
}

func (w *watch) deliver(changes *[]metadata.KeyValue, revision int64) error {
	if revision <= w.after {
		return nil
	}
	err := w.each(*changes, revision)
	*changes, w.after = nil, revision
	return err
}
