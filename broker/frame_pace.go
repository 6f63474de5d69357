package broker

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	paceInterval = 2 * time.Second
	minPaceBytes = 64 << 10
)

var errTooSlow = fmt.Errorf("less than %d bytes of a large request arrived in %v, while others waited for queued.max.request.bytes",
	minPaceBytes, paceInterval)

// framePace gives up a connection whose half-sent frame keeps the node's budget from others.
type framePace struct {
	budget *semaphore.Weighted
	giveUp func()

	timer    *time.Timer
	watching atomic.Bool
	arrived  atomic.Int64 // since the last check
	gaveUp   atomic.Bool
}

func (p *framePace) start() {
	if p.timer == nil {
		p.timer = time.AfterFunc(math.MaxInt64, p.check)
	}
	p.arrived.Store(0)
	p.watching.Store(true)
	p.timer.Reset(paceInterval)
}

func (p *framePace) stop() {
	p.watching.Store(false)
	p.timer.Stop()
}

func (p *framePace) check() {
	othersWait := !p.budget.TryAcquire(0) // It never jumps the queue, even for nothing.
	switch {
	case !p.watching.Load():
	case p.arrived.Swap(0) < minPaceBytes && othersWait:
		p.gaveUp.Store(true)
		p.giveUp()
	default:
		p.timer.Reset(paceInterval)
	}
}
