package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/cluster/metadata"
)

// syncTimeout bounds one linearizable read, which callers with different deadlines share.
const syncTimeout = 5 * time.Second

// followedStore is what images needs of etcd.Store.
type followedStore interface {
	metadata.Store
	Follow(ctx context.Context, after int64, established func(), each func([]metadata.KeyValue, int64) error) error
	LastWrite(ctx context.Context) (int64, error)
}

// images follows the store into a sequence of images.
type images struct {
	store followedStore
	log   *zap.Logger
	// adopt sees each image before anyone else does. Its error ends the following.
	adopt func(*metadata.Image) error

	latest  atomic.Pointer[published]
	stopped chan struct{}

	mu       sync.Mutex
	nextRead *lastWriteRead // joined by callers of Sync until it starts
	wanted   chan struct{}
}

type published struct {
	image    *metadata.Image
	replaced chan struct{}
}

type lastWriteRead struct {
	done     chan struct{}
	revision int64
	err      error
}

var errStopped = errors.New("the node no longer follows the metadata")

func newImages(store followedStore, log *zap.Logger, adopt func(*metadata.Image) error) *images {
	f := &images{store: store, log: log, adopt: adopt, stopped: make(chan struct{}), wanted: make(chan struct{}, 1)}
	f.latest.Store(&published{image: metadata.Empty(), replaced: make(chan struct{})})
	return f
}

// Image returns the latest image.
func (f *images) Image() *metadata.Image { return f.latest.Load().image }

// Wait returns the first image at or after a revision.
func (f *images) Wait(ctx context.Context, revision int64) (*metadata.Image, error) {
	for {
		latest := f.latest.Load()
		if latest.image.Revision >= revision {
			return latest.image, nil
		}
		if err := f.await(ctx, latest.replaced); err != nil {
			return nil, err
		}
	}
}

// Sync returns an image that holds every change committed before the call.
func (f *images) Sync(ctx context.Context) (*metadata.Image, error) {
	// A read that is already under way may predate a change that the caller knows of.
	f.mu.Lock()
	if f.nextRead == nil {
		f.nextRead = &lastWriteRead{done: make(chan struct{})}
		f.wanted <- struct{}{}
	}
	read := f.nextRead
	f.mu.Unlock()
	if err := f.await(ctx, read.done); err != nil {
		return nil, err
	}
	if read.err != nil {
		return nil, read.err
	}
	return f.Wait(ctx, read.revision)
}

func (f *images) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-f.stopped:
		return errStopped
	case <-ctx.Done():
		return ctx.Err()
	}
}

// serveSyncs makes the reads that Sync asks for, one at a time.
func (f *images) serveSyncs(ctx context.Context) error {
	var newest int64
	for f.await(ctx, f.wanted) == nil {
		f.mu.Lock()
		read := f.nextRead
		f.nextRead = nil
		f.mu.Unlock()
		reading, cancel := context.WithTimeout(ctx, syncTimeout)
		read.revision, read.err = f.store.LastWrite(reading)
		cancel()
		if read.err == nil && read.revision < newest {
			return fmt.Errorf("etcd has lost metadata: its last write was at revision %d and is now at %d; restore it with `weir cluster restore`", newest, read.revision)
		}
		newest = max(newest, read.revision)
		close(read.done)
	}
	return nil
}

// follow publishes images until ctx ends or the metadata cannot be used. It calls following, perhaps
// more than once, when an image is out and later changes will arrive without delay.
func (f *images) follow(ctx context.Context, following func()) error {
	defer close(f.stopped)
	for reload := true; ctx.Err() == nil; {
		if reload {
			if err := persist(ctx, f.log, "etcd", func() error { return f.load(ctx) }); err != nil {
				return err
			}
		}
		err := f.store.Follow(ctx, f.Image().Revision, following, func(changes []metadata.KeyValue, revision int64) error {
			return f.publish(f.Image().Apply(changes, revision))
		})
		if permanent, ok := errors.AsType[permanentError](err); ok {
			return permanent.error
		}
		if reload = errors.Is(err, metadata.ErrCompacted); !reload && ctx.Err() == nil {
			f.log.Debug("watching etcd again", zap.Error(err))
			async.Sleep(ctx, maxPause)
		}
	}
	return nil
}

func (f *images) load(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	all, revision, err := f.store.Get(ctx, "")
	if err != nil {
		return err
	}
	return f.publish(metadata.Empty().Apply(all, revision))
}

func (f *images) publish(image *metadata.Image, err error) error {
	if err == nil {
		err = f.adopt(image)
	}
	if err != nil {
		return permanentError{err}
	}
	close(f.latest.Swap(&published{image: image, replaced: make(chan struct{})}).replaced)
	return nil
}
