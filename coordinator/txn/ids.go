package txn

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/weirmq/weir/async"
)

const (
	// idPatience is how long a request waits for a block of producer IDs.
	idPatience      = 3 * time.Second
	allocationRetry = 100 * time.Millisecond
)

// idPool hands out producer IDs from blocks that the controller grants. It keeps one block in reserve,
// so that a client seldom waits for the controller.
type idPool struct {
	allocate func(context.Context) (first, count int64, err error)
	logger   *zap.Logger
	wanted   chan struct{} // holds a token when reserve is empty and Run has yet to act on it

	mu               sync.Mutex
	current, reserve idBlock
	refilled         chan struct{} // closed and replaced at each new block
}

type idBlock struct{ next, end int64 }

func (b idBlock) empty() bool { return b.next == b.end }

// newIDPool returns an empty pool, which Run fills.
func newIDPool(allocate func(context.Context) (first, count int64, err error), logger *zap.Logger) *idPool {
	p := &idPool{allocate: allocate, logger: logger, wanted: make(chan struct{}, 1), refilled: make(chan struct{})}
	p.wanted <- struct{}{}
	return p
}

// Run fetches blocks until ctx ends.
func (p *idPool) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.wanted:
			p.refill(ctx)
		}
	}
}

func (p *idPool) refill(ctx context.Context) {
	for delay := allocationRetry; ; delay = min(2*delay, idPatience) {
		first, count, err := p.allocate(ctx)
		if err == nil {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.reserve = idBlock{first, first + count}
			close(p.refilled)
			p.refilled = make(chan struct{})
			return
		}
		if !async.Sleep(ctx, delay) {
			return
		}
		p.logger.Warn("cannot get producer IDs from the controller; trying again", zap.Error(err))
	}
}

// take returns an unused ID if one is at hand.
func (p *idPool) take() (int64, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current.empty() {
		if p.reserve.empty() {
			return none, false
		}
		p.current, p.reserve = p.reserve, idBlock{}
		p.wanted <- struct{}{}
	}
	p.current.next++
	return p.current.next - 1, true
}

// await reports whether an ID came to hand before ctx ended.
func (p *idPool) await(ctx context.Context) bool {
	p.mu.Lock()
	ready, refilled := !p.current.empty() || !p.reserve.empty(), p.refilled
	p.mu.Unlock()
	if ready {
		return ctx.Err() == nil
	}
	select {
	case <-refilled:
		return true
	case <-ctx.Done():
		return false
	}
}
