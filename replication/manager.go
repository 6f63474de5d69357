// Package replication runs this node's replicas: who leads, the in-sync set, the high watermark,
// the requests waiting on them, fetch sessions, and fetching from other leaders.
//
// Nothing here starts a goroutine or reads a clock on its own except Run. A simulator can instead
// call Tick, TakeISRChanges, Fetch.Poll and the Fetcher's steps in any order it likes.
//
// Locks nest in this order: Manager.applying, Partition.mu, then any one other.
package replication

import (
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage"
)

// Options are a Manager's surroundings.
type Options struct {
	Config *config.Broker
	Store  *storage.Store
	Logger *zap.Logger
	Now    func() time.Time
	// Random picks fetch session IDs. Calls never overlap.
	Random func() int32
	// Replies is optional.
	Replies ReplyGate
	// StorageFailed, if set, runs after logs or a whole directory have gone offline.
	StorageFailed func()
}

// ReplyGate is held around each run of calls to waiters and observers, so that the replies which
// they cause can leave together.
type ReplyGate interface {
	Hold()
	Release()
}

// Observer follows this node's leadership of one topic's partitions. Its methods are called with
// no lock held and never from inside Append. They must not block, and a stale watermark may
// follow a newer one.
type Observer interface {
	Lead(p *Partition, epoch int32)
	Resign(p *Partition)
	HighWatermarkMoved(p *Partition, highWatermark int64)
}

// Manager holds every replica on this node.
type Manager struct {
	options   Options
	self      int32
	log       *zap.Logger
	observers map[string]Observer // fixed before the first Apply

	applying sync.Mutex
	view     atomic.Pointer[view]
	// unclaimed holds the logs found on disk that no partition has opened yet. Guarded by applying.
	unclaimed map[protocol.PartitionID]*storage.Log
	// unreadable holds the partitions that may have a log in a directory which failed before start-up.
	unreadable map[protocol.PartitionID]bool

	topics    catalog
	sessions  sessionCache
	fetchers  fetcherSet
	unsettled partitionQueue // leaders that Tick must look at
	proposing partitionQueue // leaders with an ISR change to send
	offline   sync.Map       // the outage of each replica whose storage has failed, by protocol.PartitionID
	// unrestored says of each bad range whether the log has told of a failure to repair it.
	unrestored map[*storage.BadRange]bool

	leaderThrottle, followerThrottle, moveThrottle throttle
	// newLeadership is when this node last began to lead a replicated partition, in Unix nanoseconds.
	newLeadership atomic.Int64
}

// view is what the node last learned from the cluster.
type view struct {
	image       *metadata.Image // nil before the first Apply
	brokerEpoch int64
	config      *config.Broker
}

// NewManager returns a manager that hosts nothing until its first Apply.
func NewManager(options Options) *Manager {
	m := &Manager{
		options:   options,
		self:      options.Config.NodeID,
		log:       options.Logger,
		observers: map[string]Observer{},
		unclaimed: map[protocol.PartitionID]*storage.Log{},
	}
	m.view.Store(&view{brokerEpoch: -1, config: options.Config})
	m.unsettled.signal = newSignal()
	m.proposing.signal = newSignal()
	m.fetchers.added = newSignal()
	for _, log := range options.Store.Logs() {
		m.unclaimed[log.ID()] = log
		if log.Err() != nil {
			m.offline.Store(log.ID(), reported)
		}
	}
	options.Store.Notify(m.logsSynced, m.logsFailed)
	return m
}

// Observe registers the topic's one observer. Call it before the first Apply.
func (m *Manager) Observe(topic string, observer Observer) { m.observers[topic] = observer }

// Config returns the node's settings, dynamic ones included.
func (m *Manager) Config() *config.Broker { return m.view.Load().config }

func (m *Manager) logsSynced(logs []*storage.Log) {
	fx := m.newEffects()
	for _, log := range logs {
		if p, ok := log.Owner().(*Partition); ok {
			p.synced(fx)
		}
	}
	fx.run()
}

func (m *Manager) logsFailed(logs []*storage.Log, cause error) {
	fx := m.newEffects()
	for _, log := range logs {
		if log.Damaged() {
			m.offline.LoadOrStore(log.ID(), reported) // Its repair may have begun.
		} else if m.options.Store.Log(log.ID()) == log {
			m.offline.Store(log.ID(), reported)
		}
		if p, ok := log.Owner().(*Partition); ok {
			p.close(errStorage(p.name, cause), fx)
		}
	}
	fx.run()
	if m.options.StorageFailed != nil {
		m.options.StorageFailed()
	}
}

// Tick expires waiters and reviews the in-sync set of each leader that has anything outstanding.
func (m *Manager) Tick(now time.Time) {
	fx := m.newEffects()
	for _, p := range m.unsettled.take() {
		p.tick(now, fx)
	}
	fx.run()
}
