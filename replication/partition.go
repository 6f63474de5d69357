package replication

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage"
)

// Partition is this node's replica of a partition.
type Partition struct {
	manager  *Manager
	log      *storage.Log
	id       protocol.PartitionID
	name     protocol.TopicPartition
	observer Observer
	meter    *meter
	config   atomic.Pointer[config.Topic]
	// truncations rises before each cut of the log, so a read made without mu can tell it raced with one.
	truncations atomic.Uint32
	served      atomic.Int64 // bytes, to consumers

	// mu makes each check of the role atomic with the log operation that depends on it.
	mu        sync.Mutex
	state     *metadata.Partition
	leading   *leadership // at most one of leading and following is set
	following *following
	closed    error // why the replica is permanently out of service
	written   int64 // bytes, from producers
	appends   appends
	waiters   []waiter
	watchers  []*sessionPartition
	listeners []*func()
	unsettled bool // queued for Tick
}

type role int8

const (
	roleIdle role = iota
	roleLeader
	roleFollower
)

// roleIn lets a process lead only under its current registration: after a restart it may have
// lost batches that followers hold, so it must not write in the epoch it had before.
func (m *Manager) roleIn(state *metadata.Partition, v *view) role {
	switch {
	case v.brokerEpoch < 0 || state.Leader < 0:
		return roleIdle
	case state.Leader != m.self:
		return roleFollower
	case state.LeaderBrokerEpoch == v.brokerEpoch:
		return roleLeader
	default:
		return roleIdle
	}
}

// Index returns the partition's number within its topic.
func (p *Partition) Index() int32 { return p.id.Index }

// Log returns the replica's records. Only the Partition may change them.
func (p *Partition) Log() *storage.Log { return p.log }

// Config returns the topic's effective settings.
func (p *Partition) Config() *config.Topic { return p.config.Load() }

// CheckLeader returns nil if this node leads the partition in epoch, or in any epoch if it is -1.
func (p *Partition) CheckLeader(epoch int32) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.checkLeader(epoch)
}

func (p *Partition) checkLeader(epoch int32) error {
	if err := p.checkEpoch(epoch); err != nil {
		return err
	}
	if p.leading == nil {
		return kerr.NotLeaderForPartition
	}
	return nil
}

func (p *Partition) checkEpoch(epoch int32) error {
	switch {
	case p.closed != nil:
		return p.closed
	case epoch == -1 || epoch == p.state.LeaderEpoch:
		return nil
	case epoch < p.state.LeaderEpoch:
		return kerr.FencedLeaderEpoch
	default:
		return kerr.UnknownLeaderEpoch
	}
}

// apply takes the role that the controller assigned.
func (p *Partition) apply(state *metadata.Partition, cfg *config.Topic, v *view, fx *effects) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed != nil {
		return
	}
	if p.config.Swap(cfg) != cfg {
		p.log.SetConfig(cfg)
	}
	if p.state != nil && state.PartitionEpoch < p.state.PartitionEpoch && state.LeaderEpoch <= p.state.LeaderEpoch {
		state = p.state // The controller's reply to an ISR change overtook the image.
	}
	sameEpoch := p.state != nil && state.LeaderEpoch == p.state.LeaderEpoch
	p.state = state
	switch role := p.manager.roleIn(state, v); {
	case role == roleLeader && sameEpoch && p.leading != nil:
		p.leading.commit(state)
	case role == roleFollower && sameEpoch && p.following != nil:
	default:
		p.leaveRole(fx)
		p.takeRole(role, fx)
	}
	if p.leading != nil {
		p.advance(fx)
		if len(p.leading.followers) > 0 {
			p.unsettle()
		}
	}
}

func (p *Partition) takeRole(role role, fx *effects) {
	if role != roleLeader {
		p.failWaiters(kerr.NotLeaderForPartition, fx)
		if role == roleFollower {
			p.following = p.manager.follow(p, p.state)
		}
		return
	}
	// Waiters from an epoch that this node also led stay: their batches are still in the log.
	now, epoch := p.manager.options.Now(), p.state.LeaderEpoch
	p.log.StartEpoch(epoch)
	p.leading = newLeadership(p.state, p.log.Offsets().End, now)
	if len(p.leading.followers) > 0 {
		p.manager.expectFollowers(now, fx)
	}
	if p.observer != nil {
		fx.notices = append(fx.notices, func() { p.observer.Lead(p, epoch) })
	}
}

func (p *Partition) leaveRole(fx *effects) {
	if p.leading != nil && p.observer != nil {
		fx.notices = append(fx.notices, func() { p.observer.Resign(p) })
	}
	if p.following != nil {
		p.following.fetcher.changed(p.following, true)
		p.following.endAwait()
	}
	p.leading, p.following = nil, nil
	p.markWatchers(everyone, fx)
}

// close takes the replica out of service for good.
func (p *Partition) close(reason error, fx *effects) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = reason
	p.publishAppends()
	p.leaveRole(fx)
	p.failWaiters(reason, fx)
}

// synced reacts to a group commit that reached this replica's log.
func (p *Partition) synced(fx *effects) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.leading != nil:
		p.advance(fx)
	case p.following != nil:
		offsets := p.log.Offsets()
		p.raiseHighWatermark(min(p.following.leaderHighWatermark, offsets.Synced), fx)
		if offsets.Synced >= offsets.End {
			p.following.endAwait()
		}
	}
}

// advance moves a leader's high watermark as far as the replicas allow and releases what waited for it.
func (p *Partition) advance(fx *effects) {
	offsets := p.log.Offsets()
	if reached := p.leading.replicated(offsets.Synced); reached > offsets.HighWatermark && p.hasMinISR() && p.raiseHighWatermark(reached, fx) {
		offsets.HighWatermark = reached
		if p.observer != nil {
			fx.notices = append(fx.notices, func() { p.observer.HighWatermarkMoved(p, reached) })
		}
	}
	p.releaseWaiters(offsets, fx)
}

// raiseHighWatermark reports whether the watermark rose. It does not in a log that has failed, and then
// nothing more may count as committed: followers are admitted to the ISR by the log's watermark.
func (p *Partition) raiseHighWatermark(offset int64, fx *effects) bool {
	raised := p.log.SetHighWatermark(offset)
	if raised {
		p.markWatchers(watermarkReaders, fx)
	}
	return raised
}

func (p *Partition) hasMinISR() bool { return len(p.state.ISR) >= p.minISR() }

func (p *Partition) minISR() int {
	return max(min(p.Config().MinInsyncReplicas, len(p.state.Replicas)-len(p.state.Adding)), int(p.state.MinISR))
}

func (p *Partition) unsettle() {
	if !p.unsettled {
		p.unsettled = true
		p.manager.unsettled.add(p)
	}
}

func (p *Partition) tick(now time.Time, fx *effects) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unsettled = false
	if p.leading == nil {
		return
	}
	v, end := p.manager.view.Load(), p.log.Offsets().End
	outstanding := p.leading.review(end, now, v)
	p.sendProposal(now)
	p.advance(fx)
	p.expireWaiters(now, fx)
	if outstanding || len(p.waiters) > 0 {
		p.unsettle()
	}
}

func errStorage(name protocol.TopicPartition, cause error) error {
	return protocol.Errorf(kerr.KafkaStorageError, "the replica of %s is offline: %v", name, cause)
}
