// Package share hands out the records of the partitions that this node leads to the members of share groups
// (KIP-932). Members and the stored form of their progress belong to package group, whose coordinator may be on
// another node.
//
// A reply that delivers records or confirms an acknowledgement waits until the group's coordinator has committed
// it. The coordinator takes writes only from whoever last claimed the partition, so a deposed leader can do neither.
//
// Nothing here starts a goroutine or waits, except Run. A simulator calls Tick and Request.Poll instead.
// Locks nest in this order: Manager.mu, group.mu, then those of package replication.
package share

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
)

// TickInterval is how often Tick is due while any group is in use. A lock lasts up to this much past its time.
const TickInterval = 100 * time.Millisecond

// Outside is the rest of the cluster. No method may block, and each calls done exactly once, possibly before it
// returns.
type Outside interface {
	// Claim and Write reach the coordinator of the request's group.
	Claim(req *kmsg.ReadShareGroupStateRequest, done func(*kmsg.ReadShareGroupStateResponse, error))
	Write(req *kmsg.WriteShareGroupStateRequest, done func(*kmsg.WriteShareGroupStateResponse, error))
	// Bury writes one batch of letters to their topic, on all its in-sync replicas.
	Bury(letters *Letters, done func(error))
}

// Options are a Manager's surroundings.
type Options struct {
	Logger   *zap.Logger
	Now      func() time.Time
	Image    func() *metadata.Image
	Replicas *replication.Manager
	Outside  Outside
}

// Manager holds this node's share sessions, and the queues that they read.
type Manager struct {
	options Options

	sessions, entries atomic.Int64
	failedBurials     atomic.Int64
	sequence          atomic.Uint64 // orders writes, which may overtake each other on their way

	mu     sync.Mutex
	groups map[string]*group
	inUse  chan struct{} // raised when a group is added
}

// group is what this node knows of one share group.
type group struct {
	manager *Manager
	id      string

	mu       sync.Mutex
	retired  bool // no longer in manager.groups
	sessions map[string]*session
	queues   map[protocol.PartitionID]*queue
	dueAt    time.Time // no queue needs a tick before this; zero if none does

	claims, writes lane
	warnAt         time.Time // zero while the coordinator answers
	errands        []func()  // calls to Outside, made once the lock is released

	// current was worked out from the two before it.
	image   *metadata.Image
	broker  *config.Broker
	current *config.Group
}

// New returns a manager with no sessions.
func New(options Options) *Manager {
	return &Manager{options: options, groups: map[string]*group{}, inUse: make(chan struct{}, 1)}
}

// lockGroup returns a group, locked. It returns nil for an unknown one, unless told to create it.
func (m *Manager) lockGroup(id string, create bool) *group {
	for {
		m.mu.Lock()
		g := m.groups[id]
		if g == nil && create {
			g = &group{manager: m, id: id, sessions: map[string]*session{}, queues: map[protocol.PartitionID]*queue{}}
			m.groups[id] = g
			async.Wake(m.inUse)
		}
		m.mu.Unlock()
		if g == nil {
			return nil
		}
		if g.mu.Lock(); !g.retired {
			return g
		}
		g.mu.Unlock()
	}
}

// unlock also sends whatever the caller has made due.
func (g *group) unlock() {
	g.sendClaims()
	g.sendWrites()
	errands := g.errands
	g.errands = nil
	g.mu.Unlock()
	for _, errand := range errands {
		errand()
	}
}

func (g *group) settings() *config.Group {
	image, broker := g.manager.options.Image(), g.manager.options.Replicas.Config()
	if image != g.image || broker != g.broker {
		if broker != g.broker || !maps.Equal(image.GroupConfigs(g.id), g.image.GroupConfigs(g.id)) {
			g.current = broker.Group(image.GroupConfigs(g.id))
		}
		g.image, g.broker = image, broker
	}
	return g.current
}

func (g *group) tickBy(deadline time.Time) {
	if g.dueAt.IsZero() || deadline.Before(g.dueAt) {
		g.dueAt = deadline
	}
}

// Tick ends expired locks, repeats what has failed, and forgets unused groups. It reports whether any are left.
func (m *Manager) Tick(now time.Time) (inUse bool) {
	m.mu.Lock()
	ids := slices.Sorted(maps.Keys(m.groups))
	m.mu.Unlock()
	for _, id := range ids {
		g := m.lockGroup(id, false)
		g.tick(now)
		unused := len(g.sessions) == 0 && len(g.queues) == 0
		if g.unlock(); !unused || !m.retire(g) {
			inUse = true
		}
	}
	return inUse
}

func (g *group) tick(now time.Time) {
	g.claims.resting, g.writes.resting = false, false
	if g.dueAt.IsZero() || now.Before(g.dueAt) {
		return
	}
	g.dueAt = time.Time{}
	for _, id := range slices.SortedFunc(maps.Keys(g.queues), protocol.PartitionID.Compare) {
		g.queues[id].tick(now)
	}
}

func (m *Manager) retire(g *group) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.retired = len(g.sessions) == 0 && len(g.queues) == 0; g.retired {
		delete(m.groups, g.id)
	}
	return g.retired
}

// Sessions returns the number of open share sessions.
func (m *Manager) Sessions() int { return int(m.sessions.Load()) }

// FailedBurials returns how many attempts to write dead letters have failed.
func (m *Manager) FailedBurials() int64 { return m.failedBurials.Load() }

// Run calls Tick until ctx ends. It sleeps while no group is in use.
func (m *Manager) Run(ctx context.Context) {
	var tick <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.inUse:
			if tick == nil {
				tick = time.After(TickInterval)
			}
		case <-tick:
			if tick = nil; m.Tick(m.options.Now()) {
				tick = time.After(TickInterval)
			}
		}
	}
}
