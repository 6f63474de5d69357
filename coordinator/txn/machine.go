// Package txn is the transaction coordinator: it hands out producer IDs and epochs, records which
// partitions each transaction touches, and sees that all of them get the same outcome.
//
// A transaction costs four syncs in a row: its partitions, its data, the decision and the markers. The
// client is answered at the decision. The record that closes a transaction shares a sync with the one
// that opens the next.
//
// machine holds the rules and is pure. Coordinator, courier and idPool are the shell around it.
package txn

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/protocol"
)

// Version is the level of the transaction.version feature, from which clients choose their protocol.
const Version = 2

const (
	// maxShardBytes bounds the memory that one shard's transactional IDs take, at about 250,000 of them.
	maxShardBytes = 64 << 20
	entryBytes    = 224
	// partitionBytes is for each partition of a transaction. Those may take a further quarter of maxShardBytes.
	partitionBytes = 32
	// appendRetryDelay separates attempts at a write that no client is there to repeat.
	appendRetryDelay = 100 * time.Millisecond
)

// world is what a machine needs beyond its host. None of it blocks.
type world struct {
	config func() *config.Broker
	takeID func() (int64, bool)
	// deliver writes a marker and reports the partitions that still lack it, once, from outside the shard.
	deliver func(Marker, func(failed []protocol.TopicPartition))
	// submit runs an operation on the shard's current machine.
	submit func(index int32, op func(*machine) error, done func(error))
}

// machine is the transactional IDs of one partition of the transaction log.
type machine struct {
	world
	host *coordinator.Host

	entries map[string]*entry
	bytes   int // what entries count against maxShardBytes
	// nodeBytes is the sum of bytes over the node's started machines.
	nodeBytes *atomic.Int64
	started   bool
	// endings has an element for exactly the entries that are decided but not complete, from Start on.
	endings map[string]*ending
	expiry  *coordinator.Timer

	key, value []byte // scratch
}

type entry struct {
	record
	id      string
	timeout *coordinator.Timer // nil unless a transaction is open
}

func newMachine(w world, host *coordinator.Host) *machine {
	m := &machine{world: w, host: host, nodeBytes: new(atomic.Int64), entries: map[string]*entry{}, endings: map[string]*ending{}}
	m.expiry = host.NewTimer(m.expireIDs)
	return m
}

// Apply implements coordinator.Machine.
func (m *machine) Apply(stored protocol.Record, _ int64) error {
	id, err := parseKey(stored.Key)
	if err != nil {
		return err
	}
	e := m.entries[id]
	if stored.Value == nil {
		if e != nil {
			delete(m.entries, id)
			m.charge(-entryBytes - len(id) - partitionBytes*len(e.partitions))
		}
		return nil
	}
	r, err := parseValue(stored.Value)
	if err != nil {
		return err
	}
	if e == nil {
		e = &entry{id: id}
		m.entries[id] = e
		m.charge(entryBytes + len(id))
	}
	m.charge(partitionBytes * (len(r.partitions) - len(e.partitions)))
	e.record = r
	return nil
}

func (m *machine) charge(bytes int) {
	if m.bytes += bytes; m.started {
		m.nodeBytes.Add(int64(bytes))
	}
}

// hasRoom reports whether the shard and the node stay within so many quarters of their limits.
func (m *machine) hasRoom(growth, quarters int) bool {
	return m.bytes+growth <= maxShardBytes/4*quarters &&
		m.nodeBytes.Load()+int64(growth) <= m.config().MemoryShares().Transactions/4*int64(quarters)
}

// ApplyMarker implements coordinator.Machine. Nothing writes to the transaction log transactionally.
func (m *machine) ApplyMarker(int64, bool) {}

// Start takes over what the previous coordinator left unfinished.
func (m *machine) Start() {
	m.started = true
	m.nodeBytes.Add(int64(m.bytes))
	for _, id := range m.sortedIDs(func(e *entry) bool { return e.state == kmsg.TransactionStateOngoing || e.ending() }) {
		m.follow(m.entries[id])
	}
	m.scheduleExpiry()
}

// Stop fails the requests that wait for a transaction to end.
func (m *machine) Stop() {
	m.started = false
	m.nodeBytes.Add(int64(-m.bytes))
	for _, id := range slices.Sorted(maps.Keys(m.endings)) {
		m.endings[id].refuseHeld()
	}
}

// write makes next the state of id and starts the work that the new state calls for.
func (m *machine) write(id string, next record) error {
	if err := m.store(id, next); err != nil {
		return err
	}
	m.follow(m.entries[id])
	m.scheduleExpiry()
	return nil
}

// confirm stores e as it is, so that the reply waits for a commit, which a deposed coordinator cannot get. The older
// protocol needs that before any "already done": a successor may have begun the next transaction in the same epoch.
func (m *machine) confirm(e *entry) error { return m.store(e.id, e.record) }

func (m *machine) store(id string, next record) error {
	next.updatedMs = m.host.Now().UnixMilli()
	m.key, m.value = appendKey(m.key[:0], id), next.appendValue(m.value[:0])
	batch := m.host.Begin()
	// The record that decides a transaction is larger than the one that opened it, and must always fit.
	if batch.Add(m.key, m.value); next.state == kmsg.TransactionStateOngoing && batch.HalfFull() {
		return coordinator.ErrTooLarge
	}
	return batch.Append()
}

// follow brings an entry's timer and marker delivery in line with its state.
func (m *machine) follow(e *entry) {
	if e.state != kmsg.TransactionStateOngoing {
		e.timeout.Stop()
		e.timeout = nil
	} else if e.timeout == nil {
		// A start in the future comes from another node's clock, and must not extend the timeout.
		elapsed := max(m.host.Now().Sub(time.UnixMilli(e.startMs)), 0)
		e.timeout = m.host.NewTimer(func() { m.timeOut(e) })
		e.timeout.Reset(time.Duration(e.timeoutMs)*time.Millisecond - elapsed)
	}
	if e.ending() {
		m.beginEnding(e)
	}
}

func (m *machine) timeOut(e *entry) {
	next := e.decided(false, true)
	next.timedOut = true
	if err := m.write(e.id, next); err != nil {
		e.timeout.Reset(appendRetryDelay)
		return
	}
	m.host.Logger().Info("aborting a transaction that timed out", zap.String("transactional_id", e.id), zap.Int32("timeout_ms", e.timeoutMs))
}

func (m *machine) scheduleExpiry() {
	if len(m.entries) > 0 && !m.expiry.Running() {
		m.expiry.Reset(m.config().TransactionRemoveExpiredTransactionCleanupInterval)
	}
}

// expireIDs forgets the IDs that have had no transaction for transactional.id.expiration.ms.
func (m *machine) expireIDs() {
	defer m.scheduleExpiry()
	cutoffMs := m.host.Now().Add(-m.config().TransactionalIDExpiration).UnixMilli()
	expired := m.sortedIDs(func(e *entry) bool {
		return e.updatedMs <= cutoffMs && e.state != kmsg.TransactionStateOngoing && !e.ending()
	})
	for len(expired) > 0 {
		batch := m.host.Begin()
		for more := true; more; more = len(expired) > 0 && !batch.HalfFull() {
			m.key, expired = appendKey(m.key[:0], expired[0]), expired[1:]
			batch.Add(m.key, nil)
		}
		if err := batch.Append(); err != nil {
			m.host.Logger().Warn("expired transactional IDs stay until the next check", zap.Error(err))
			return
		}
	}
}

func (m *machine) sortedIDs(match func(*entry) bool) []string {
	var ids []string
	for id, e := range m.entries {
		if match(e) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}
