package memory

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Pool counts the bytes in use of one share of the budget. It takes no lock while nobody waits.
//
// Waiters are served in rotation: the oldest and the newest of the established ones, and then of the
// others. So nobody starves, a request does not wait behind a whole crowd that stalled before it came,
// and a stream of new connections cannot bury those that were working.
type Pool struct {
	size    int64
	used    atomic.Int64
	waiting atomic.Int32

	mu     sync.Mutex
	queues [2]list.List // by Since
	turn   int
}

// Ticket decides a waiter's place.
type Ticket struct {
	Since       time.Time // when its request arrived, which may be before it came to this pool
	Established bool      // its connection has been served before
}

type waiter struct {
	since   time.Time
	bytes   int64
	granted chan struct{}
}

// NewPool returns a pool of size bytes.
func NewPool(size int64) *Pool { return &Pool{size: size} }

// Size returns the bytes that the pool is meant to hold.
func (p *Pool) Size() int64 { return p.size }

// Used returns the bytes that are taken, which Charge can raise above Size.
func (p *Pool) Used() int64 { return p.used.Load() }

// Pressed reports whether someone waits or the pool is overdrawn.
func (p *Pool) Pressed() bool { return p.waiting.Load() > 0 || p.used.Load() > p.size }

// TryTake takes n bytes if they are free and nobody waits.
func (p *Pool) TryTake(n int64) bool { return p.waiting.Load() == 0 && p.takeUpTo(n, p.size) }

func (p *Pool) takeUpTo(n, limit int64) bool {
	for used := p.used.Load(); used+n <= limit; used = p.used.Load() {
		if p.used.CompareAndSwap(used, used+n) {
			return true
		}
	}
	return false
}

// Take waits for n bytes. More than the pool's size is granted once the pool is empty.
func (p *Pool) Take(ctx context.Context, n int64, ticket Ticket) error {
	if p.TryTake(n) {
		return nil
	}
	w, queue := &waiter{since: ticket.Since, bytes: n, granted: make(chan struct{})}, &p.queues[1]
	if ticket.Established {
		queue = &p.queues[0]
	}
	p.mu.Lock()
	place := enqueue(queue, w)
	p.waiting.Add(1)
	p.grantAndUnlock()
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.grantAndUnlock()
	select {
	case <-w.granted:
		return nil
	default:
		queue.Remove(place)
		p.waiting.Add(-1)
		return ctx.Err()
	}
}

// Charge counts n bytes that are in use already, free or not. A negative n gives bytes back.
func (p *Pool) Charge(n int64) {
	if p.used.Add(n); n < 0 && p.waiting.Load() > 0 {
		p.mu.Lock()
		p.grantAndUnlock()
	}
}

func (p *Pool) grantAndUnlock() {
	defer p.mu.Unlock()
	for ; p.waiting.Load() > 0; p.turn = (p.turn + 1) % (2 * len(p.queues)) {
		queue := &p.queues[p.turn/2]
		place := queue.Front()
		if p.turn%2 == 1 {
			place = queue.Back()
		}
		if place == nil {
			continue
		}
		w := place.Value.(*waiter)
		if !p.takeUpTo(w.bytes, max(p.size, w.bytes)) {
			return
		}
		queue.Remove(place)
		p.waiting.Add(-1)
		close(w.granted)
	}
}

func enqueue(queue *list.List, w *waiter) *list.Element {
	for place := queue.Back(); place != nil; place = place.Prev() {
		if !place.Value.(*waiter).since.After(w.since) {
			return queue.InsertAfter(w, place)
		}
	}
	return queue.PushFront(w)
}

// Holding is what one owner has of a pool. Only the owner changes it; anyone may look.
type Holding struct {
	pool  atomic.Pointer[Pool]
	bytes atomic.Int64
}

// TryTake is Pool.TryTake for an empty holding.
func (h *Holding) TryTake(p *Pool, n int64) bool {
	if !p.TryTake(n) {
		return false
	}
	h.record(p, n)
	return true
}

// Take is Pool.Take for an empty holding.
func (h *Holding) Take(ctx context.Context, p *Pool, n int64, ticket Ticket) error {
	err := p.Take(ctx, n, ticket)
	if err == nil {
		h.record(p, n)
	}
	return err
}

// Set makes the holding n bytes of p, free or not. It holds nothing of any other pool.
func (h *Holding) Set(p *Pool, n int64) {
	p.Charge(n - h.bytes.Load())
	h.record(p, n)
}

func (h *Holding) record(p *Pool, n int64) {
	if h.pool.Load() != p {
		h.pool.Store(p)
	}
	h.bytes.Store(n)
}

// Release gives back whatever is held.
func (h *Holding) Release() {
	if h.bytes.Load() != 0 {
		h.Set(h.pool.Load(), 0)
	}
}

// Bytes returns the size of the holding.
func (h *Holding) Bytes() int64 { return h.bytes.Load() }

// Wanted returns the size of the holding if its pool is pressed, and otherwise 0.
func (h *Holding) Wanted() int64 {
	if p := h.pool.Load(); p != nil && p.Pressed() {
		return h.bytes.Load()
	}
	return 0
}
