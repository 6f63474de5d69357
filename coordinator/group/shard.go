package group

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/protocol"
)

// recordType is the first field of every key in __consumer_offsets.
type recordType int16

const (
	legacyOffsetRecord      recordType = 0
	offsetRecord            recordType = 1
	classicGroupRecord      recordType = 2
	groupEpochRecord        recordType = 3
	memberProfileRecord     recordType = 5
	targetEpochRecord       recordType = 6
	targetAssignmentRecord  recordType = 7
	currentAssignmentRecord recordType = 8
)

// Shard is the state machine of one partition of __consumer_offsets.
type Shard struct {
	owner  *Coordinator
	host   *coordinator.Host
	groups map[string]*group
	// transactions names the groups in which each producer has offsets pending.
	transactions map[int64]groupSet
	// readers names, by topic, the groups that have committed or pending offsets, and sharing those that have progress.
	readers   map[string]groupSet
	sharing   groupSet
	entrances map[string]*entrance // by group ID
	ordered   []*group             // groups by ID; nil until needed

	started      bool
	memory       int64 // this shard's part of owner.memory, which counts it only while started
	warnedFullAt time.Time
	key, value   []byte // scratch space for encoding offsets
}

// group is everything kept under one group ID. It has at most one of classic and consumer; with neither, it
// only stores offsets, and clients see an empty classic group.
type group struct {
	id      string
	offsets offsetTable
	pending map[int64]offsetTable // by producer, until its transaction ends

	// stored is the classic group as last written. A rebalance is written only when it completes, so
	// classic, which starts from stored, runs ahead of it.
	stored   *kmsg.GroupMetadataValue
	classic  *classicGroup
	consumer *consumerGroup
	progress map[protocol.PartitionID]*progress // of a share group

	storedBytes int // charged for stored
}

func (c *Coordinator) newShard(host *coordinator.Host) *Shard {
	return &Shard{
		owner: c, host: host, groups: map[string]*group{}, transactions: map[int64]groupSet{},
		readers: map[string]groupSet{}, sharing: groupSet{}, entrances: map[string]*entrance{},
	}
}

// sortedGroups returns a snapshot, which callers must not change.
func (s *Shard) sortedGroups() []*group {
	if s.ordered == nil {
		s.ordered = sortedValues(s.groups)
	}
	return s.ordered
}

func (s *Shard) config() *config.Broker { return s.owner.options.Config() }

func (s *Shard) catalog() *view { return s.owner.view.Load() }

// Apply implements coordinator.Machine. Like Kafka, it skips kinds of record that it does not know.
func (s *Shard) Apply(record protocol.Record, producerID int64) error {
	key := kbin.Reader{Src: record.Key}
	kind, groupID := recordType(key.Int16()), key.UnsafeString()
	if err := key.Complete(); err != nil {
		return fmt.Errorf("key at offset %d: %w", record.Offset, err)
	}
	var err error
	switch kind {
	case legacyOffsetRecord, offsetRecord:
		err = s.applyOffset(s.ensureGroup(groupID), &key, record, producerID)
	case classicGroupRecord:
		g := s.ensureGroup(groupID)
		s.recharge(&g.storedBytes, len(record.Value))
		err = g.applyClassic(record.Value)
	case groupEpochRecord, memberProfileRecord, targetEpochRecord, targetAssignmentRecord, currentAssignmentRecord:
		err = s.applyConsumer(s.ensureGroup(groupID), kind, false, &key, record)
	case shareRecords + groupEpochRecord, shareRecords + memberProfileRecord, shareRecords + targetEpochRecord,
		shareRecords + targetAssignmentRecord, shareRecords + currentAssignmentRecord:
		err = s.applyConsumer(s.ensureGroup(groupID), kind-shareRecords, true, &key, record)
	case progressRecord:
		err = s.applyProgress(s.ensureGroup(groupID), &key, record.Value)
	}
	if err != nil {
		return fmt.Errorf("record of type %d at offset %d: %w", kind, record.Offset, err)
	}
	return nil
}

func (g *group) applyClassic(value []byte) error {
	if value == nil {
		g.stored = nil
		g.discardClassic()
		return nil
	}
	g.stored = new(kmsg.GroupMetadataValue)
	return g.stored.ReadFrom(bytes.Clone(value))
}

// Start implements coordinator.Machine.
func (s *Shard) Start() {
	s.started = true
	s.owner.memory.Add(s.memory)
	for _, g := range s.sortedGroups() {
		switch {
		case g.consumer != nil:
			g.consumer.startTimers()
		case g.stored != nil:
			s.restoreClassic(g)
		case !g.hasOffsets():
			s.forget(g)
		}
	}
	s.startSweeping()
}

// Stop implements coordinator.Machine.
func (s *Shard) Stop() {
	s.refuseHeldJoins()
	for _, g := range s.sortedGroups() {
		g.discardClassic()
	}
	s.started = false
	s.owner.memory.Add(-s.memory)
}

// ensureGroup returns a group, creating it if need be. id may alias a buffer.
func (s *Shard) ensureGroup(id string) *group {
	g := s.groups[id]
	if g == nil {
		g = &group{id: strings.Clone(id)}
		s.groups[g.id], s.ordered = g, nil
		s.charge(groupBytes + len(id))
	}
	return g
}

// forget drops a group of which nothing is left in the log.
func (s *Shard) forget(g *group) {
	g.discardClassic()
	delete(s.groups, g.id)
	s.ordered = nil
	s.charge(-groupBytes - len(g.id))
}

func (g *group) hasOffsets() bool {
	return len(g.offsets) > 0 || len(g.pending) > 0 || len(g.progress) > 0
}

// isEmpty reports whether the group has no members and is not rebalancing.
func (g *group) isEmpty() bool {
	if g.consumer != nil {
		return len(g.consumer.members) == 0
	}
	return g.classic == nil || g.classic.state == empty
}

// newMemberID returns an ID in Kafka's style: the client or instance ID, then a UUID.
func (s *Shard) newMemberID(prefix string) string {
	const maxPrefixBytes = 255
	id := s.owner.options.NewID()
	prefix = strings.ToValidUTF8(prefix[:min(len(prefix), maxPrefixBytes)], "")
	return fmt.Sprintf("%s-%x-%x-%x-%x-%x", prefix, id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

func groupKey(kind recordType, groupID string) []byte {
	return kbin.AppendString(kbin.AppendInt16(nil, int16(kind)), groupID)
}

func memberKey(kind recordType, groupID, memberID string) []byte {
	return kbin.AppendString(groupKey(kind, groupID), memberID)
}

func sortedKeys[V any](m map[string]V) []string {
	keys := slices.AppendSeq(make([]string, 0, len(m)), maps.Keys(m))
	slices.Sort(keys)
	return keys
}

// sortedValues returns a snapshot of m in the order of its keys.
func sortedValues[V any](m map[string]V) []V {
	values := make([]V, 0, len(m))
	if len(m) == 1 { // as the members of most groups are
		return slices.AppendSeq(values, maps.Values(m))
	}
	for _, key := range sortedKeys(m) {
		values = append(values, m[key])
	}
	return values
}
