package coordinator

import (
	"context"
	"sync"
	"time"
)

// loaders is how many shards load at once. With more than one, a long log does not hold up the rest.
const loaders = 4

// Run loads shards and fires timers until ctx ends, then closes the runtime.
func (r *Runtime[M]) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	defer r.Close()
	for range loaders {
		workers.Go(func() { r.loadUntilDone(ctx) })
	}
	alarm := time.NewTimer(never)
	defer alarm.Stop()
	for {
		if next, ok := r.NextTick(); ok {
			alarm.Reset(next.Sub(r.options.Now()))
		}
		select {
		case <-ctx.Done():
			return
		case <-r.tickMoved:
		case <-alarm.C:
			r.startTicks(&workers)
		}
	}
}

// startTicks is Tick with a goroutine for each shard that has work, so that a busy one delays no other's timers.
func (r *Runtime[M]) startTicks(workers *sync.WaitGroup) {
	r.nextTick.Store(int64(never))
	now := int64(r.options.Now().Sub(r.began))
	for _, s := range *r.shards.Load() {
		if due := s.due.Load(); due > now {
			r.tickBy(due)
		} else if !s.ticking.Swap(true) {
			workers.Go(s.tick)
		}
	}
}

func (r *Runtime[M]) loadUntilDone(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.loadDue:
			r.Load()
		}
	}
}

// call is a reusable rendezvous between Do and the reply.
type call struct {
	result chan error
	done   func(error)
}

var calls = sync.Pool{New: func() any {
	result := make(chan error, 1)
	return &call{result, func(err error) { result <- err }}
}}

// Do is Submit for a caller that can block. It needs no context, because the runtime bounds every wait.
func (r *Runtime[M]) Do(index int32, op func(M) error) error {
	c := calls.Get().(*call)
	defer calls.Put(c)
	r.Submit(index, op, c.done)
	return <-c.result
}
