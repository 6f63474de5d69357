package replication

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage"
	"github.com/weirmq/weir/storage/producers"
)

// Waiter is told once how a write ended. Done must not block.
type Waiter interface{ Done(err error) }

// AppendOptions say who writes a batch and when it counts as acknowledged.
type AppendOptions struct {
	Origin producers.Origin
	Guard  producers.Guard
	// AllReplicas waits for every in-sync replica to sync the batch, not only the leader.
	AllReplicas bool
	// LeaderEpoch refuses the batch unless this node leads in that epoch. -1 accepts any.
	LeaderEpoch int32
	// Waiter, if set, is called only if Append succeeds, possibly before it returns.
	Waiter Waiter
	// Deadline, if set, is when the waiter gets REQUEST_TIMED_OUT.
	Deadline time.Time
}

// milestone is the offset whose progress a waiter follows.
type milestone int8

const (
	leaderSynced milestone = iota
	highWatermark
	lowWatermark // the lowest log start among live replicas
)

type waiter struct {
	Waiter
	offset    int64
	deadline  int64 // Unix nanoseconds; 0 for none
	milestone milestone
}

// Append adds a validated batch to the leader's log. It does not wait for the disk.
func (p *Partition) Append(batch protocol.Batch, options AppendOptions) (storage.Appended, error) {
	var fx *effects
	p.mu.Lock()
	appended, err := p.append(batch, &options)
	if err == nil && (appended.Duplicate || len(p.leading.followers) > 0) {
		fx = p.manager.newEffects()
		if appended.Duplicate {
			// It waits as long as its original, which may be no time at all.
			p.releaseWaiters(p.log.Offsets(), fx)
		} else {
			p.markWatchers(followers, fx)
			p.unsettle()
		}
	}
	p.mu.Unlock()
	if fx != nil {
		fx.run()
	}
	return appended, err
}

func (p *Partition) append(batch protocol.Batch, options *AppendOptions) (storage.Appended, error) {
	if err := p.checkLeader(options.LeaderEpoch); err != nil {
		return storage.Appended{}, err
	}
	if p.Config().Mirror != config.NotMirrored {
		return storage.Appended{}, ErrMirrored(p.name.Topic)
	}
	if options.AllReplicas {
		if err := p.checkMinISR(); err != nil {
			return storage.Appended{}, err
		}
	}
	appended, err := p.log.Append(batch, p.state.LeaderEpoch, options.Origin, options.Guard)
	if err == nil && !appended.Duplicate {
		p.appends.add(batch)
		p.written += int64(len(batch))
	}
	if err == nil && options.Waiter != nil {
		until := leaderSynced
		if options.AllReplicas {
			until = highWatermark
		}
		p.await(options.Waiter, until, appended.End, options.Deadline)
	}
	return appended, err
}

func (p *Partition) checkMinISR() error {
	if p.hasMinISR() {
		return nil
	}
	return protocol.Errorf(kerr.NotEnoughReplicas, "%s has in-sync replicas %v, fewer than min.insync.replicas=%d", p.name, p.state.ISR, p.minISR())
}

func (p *Partition) await(w Waiter, until milestone, offset int64, deadline time.Time) {
	added := waiter{Waiter: w, milestone: until, offset: offset}
	if !deadline.IsZero() {
		added.deadline = deadline.UnixNano()
		p.unsettle()
	}
	p.waiters = append(p.waiters, added)
}

func (p *Partition) releaseWaiters(offsets storage.Offsets, fx *effects) {
	p.endWaiters(nil, fx, func(w *waiter) bool {
		switch w.milestone {
		case leaderSynced:
			return w.offset <= offsets.Synced
		case highWatermark:
			return w.offset <= offsets.HighWatermark
		default:
			return w.offset <= p.leading.lowWatermark(offsets.Start, p.manager.view.Load())
		}
	})
}

func (p *Partition) expireWaiters(now time.Time, fx *effects) {
	p.endWaiters(kerr.RequestTimedOut, fx, func(w *waiter) bool { return w.deadline != 0 && w.deadline <= now.UnixNano() })
	if len(p.waiters) == 0 && cap(p.waiters) > 64 {
		p.waiters = nil
	}
}

func (p *Partition) failWaiters(err error, fx *effects) {
	p.endWaiters(err, fx, func(*waiter) bool { return true })
}

func (p *Partition) endWaiters(err error, fx *effects, ended func(*waiter) bool) {
	kept := 0
	for i := range p.waiters {
		if w := &p.waiters[i]; ended(w) {
			fx.acks = append(fx.acks, ack{w.Waiter, err})
		} else {
			p.waiters[kept] = *w
			kept++
		}
	}
	p.waiters = slices.Delete(p.waiters, kept, len(p.waiters))
}
