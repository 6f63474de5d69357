package etcd

import (
	"context"
	"errors"
	"fmt"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
)

var (
	errLeaderChanged = errors.New("etcd elected a new leader")
	errClosed        = errors.New("the metadata store is closed")
)

// route is the way to one etcd member under one raft leader. A request forwarded to a leader that has
// died is never answered, so calls are abandoned when their route ends instead of waiting to time out.
type route struct {
	client *clientv3.Client
	ctx    context.Context
	end    context.CancelCauseFunc
	// link lasts through changes of leader, for as long as the routes use the same client.
	link   context.Context
	unlink context.CancelFunc
}

// router holds the current route.
type router struct {
	mu       sync.Mutex
	current  *route        // nil while etcd cannot be reached
	obstacle error         // why current is nil
	changed  chan struct{} // closed and replaced when current changes
	// calls counts the requests under way, abandoned ones too.
	calls sync.WaitGroup
}

func newRouter() *router {
	return &router{obstacle: errors.New("still connecting"), changed: make(chan struct{})}
}

// switchTo ends the current route for a reason, and starts one through client unless that is nil.
func (r *router) switchTo(client *clientv3.Client, reason error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.replace(client, reason)
}

// renew ends the calls through client, if the route still uses it.
func (r *router) renew(client *clientv3.Client, reason error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != nil && r.current.client == client {
		r.replace(client, reason)
	}
}

func (r *router) replace(client *clientv3.Client, reason error) {
	if errors.Is(r.obstacle, errClosed) {
		return
	}
	old := r.current
	r.current, r.obstacle = nil, reason
	if client != nil {
		next := &route{client: client}
		next.ctx, next.end = context.WithCancelCause(context.Background())
		if old != nil && old.client == client {
			next.link, next.unlink = old.link, old.unlink
		} else {
			next.link, next.unlink = context.WithCancel(context.Background())
		}
		r.current, r.obstacle = next, nil
	}
	if old != nil {
		if old.end(reason); old.client != client {
			old.unlink()
		}
	}
	close(r.changed)
	r.changed = make(chan struct{})
}

func (r *router) await(ctx context.Context) (*route, error) {
	for {
		r.mu.Lock()
		current, obstacle, changed := r.current, r.obstacle, r.changed
		r.mu.Unlock()
		if current != nil || errors.Is(obstacle, errClosed) {
			return current, obstacle
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, fmt.Errorf("etcd cannot be reached: %w (%w)", obstacle, ctx.Err())
		}
	}
}

// call runs one request on the current route.
func (r *router) call(ctx context.Context, request func(context.Context, *clientv3.Client) error) error {
	route, err := r.await(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(route.ctx, cancel)()
	err = request(ctx, route.client)
	if err != nil && route.ctx.Err() != nil && ctx.Err() != nil {
		return &interruptedError{context.Cause(route.ctx)}
	}
	return err
}

// ask is call for a request that is abandoned if it outlasts its context or its route. A member in
// this process runs a request on the caller's goroutine, which then waits for the member's disk.
func ask[T any](ctx context.Context, r *router, request func(context.Context, *clientv3.Client) (T, error)) (answer T, err error) {
	err = r.call(ctx, func(ctx context.Context, client *clientv3.Client) error {
		var got T
		done := make(chan error, 1)
		r.start(func() {
			var err error
			got, err = request(ctx, client)
			done <- err
		})
		select {
		case err := <-done:
			answer = got
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return answer, err
}

// start does nothing once the router is closed, which ends the context of every call.
func (r *router) start(request func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !errors.Is(r.obstacle, errClosed) {
		r.calls.Go(request)
	}
}

// interruptedError ends a call whose route ended. A write may still commit.
type interruptedError struct{ reason error }

func (e *interruptedError) Error() string {
	return "request to etcd interrupted: " + e.reason.Error()
}
