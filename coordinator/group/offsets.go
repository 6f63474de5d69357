package group

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

const (
	offsetValueVersion = 4
	// expiryTag carries the expiry time that OffsetCommit 2 to 4 can ask for. Kafka stores such an offset
	// in version 1 of the value, which has no topic ID, so it could outlive its topic.
	expiryTag = 10_000
)

// storedOffset is one partition's committed offset.
type storedOffset struct {
	partition   int32
	leaderEpoch int32
	offset      int64
	committedMs int64
	expiresMs   int64 // -1 unless the client chose
	logOffset   int64 // of its record: the later record wins, whenever its transaction ends
	topicID     protocol.TopicID
	metadata    string
}

// topicOffsets is sorted by partition.
type topicOffsets struct {
	name       string
	partitions []storedOffset
}

// offsetTable holds offsets by topic name. No topic in it is empty.
type offsetTable map[string]*topicOffsets

func (t *topicOffsets) search(partition int32) (int, bool) {
	// Groups nearly always hold every partition of a topic, and first commit them in order.
	n := len(t.partitions)
	switch {
	case n == 0 || t.partitions[n-1].partition < partition:
		return n, false
	case uint(partition) < uint(n) && t.partitions[partition].partition == partition:
		return int(partition), true
	}
	return slices.BinarySearchFunc(t.partitions, partition, func(o storedOffset, p int32) int { return cmp.Compare(o.partition, p) })
}

// all returns the offsets by partition. Like get, it takes a nil t for a topic without any.
func (t *topicOffsets) all() []storedOffset {
	if t == nil {
		return nil
	}
	return t.partitions
}

// get returns nil if there is no such offset. The result is valid until t changes.
func (t *topicOffsets) get(partition int32) *storedOffset {
	if t != nil {
		if i, found := t.search(partition); found {
			return &t.partitions[i]
		}
	}
	return nil
}

func (table offsetTable) get(topic string, partition int32) *storedOffset {
	return table[topic].get(partition)
}

// put stores an offset, unless a later record has, and returns the growth in bytes.
func (t *topicOffsets) put(offset *storedOffset) (growth int) {
	i, found := t.search(offset.partition)
	if !found {
		t.partitions = slices.Insert(t.partitions, i, *offset)
		return offsetBytes + len(offset.metadata)
	}
	if old := &t.partitions[i]; old.logOffset < offset.logOffset {
		growth = len(offset.metadata) - len(old.metadata)
		*old = *offset
	}
	return growth
}

// remove returns the bytes freed.
func (table offsetTable) remove(topic string, partition int32) (freed int) {
	t := table[topic]
	if t == nil {
		return 0
	}
	if i, found := t.search(partition); found {
		freed = offsetBytes + len(t.partitions[i].metadata)
		t.partitions = slices.Delete(t.partitions, i, i+1)
	}
	if len(t.partitions) == 0 {
		delete(table, topic)
		freed += topicBytes + len(topic)
	}
	return freed
}

// hasPending reports whether an open transaction has committed an offset for the partition.
func (g *group) hasPending(topic string, partition int32) bool {
	for _, table := range g.pending {
		if table.get(topic, partition) != nil {
			return true
		}
	}
	return false
}

// offsetKey encodes into the shard's scratch space.
func (s *Shard) offsetKey(groupID, topic string, partition int32) []byte {
	key := kmsg.OffsetCommitKey{Version: int16(offsetRecord), Group: groupID, Topic: topic, Partition: partition}
	s.key = key.AppendTo(s.key[:0])
	return s.key
}

// offsetValue encodes into the shard's scratch space.
func (s *Shard) offsetValue(commit *Commit, expiresMs int64) []byte {
	value := kmsg.OffsetCommitValue{
		Version:         offsetValueVersion,
		Offset:          commit.Offset,
		LeaderEpoch:     commit.LeaderEpoch,
		Metadata:        commit.Metadata,
		CommitTimestamp: s.host.Now().UnixMilli(),
		TopicID:         commit.TopicID,
	}
	if expiresMs >= 0 {
		value.UnknownTags.Set(expiryTag, kbin.AppendInt64(nil, expiresMs))
	}
	s.value = value.AppendTo(s.value[:0])
	return s.value
}

func (o *storedOffset) decode(data []byte) error {
	var value kmsg.OffsetCommitValue
	if err := value.ReadFrom(data); err != nil {
		return err
	}
	o.offset, o.metadata, o.committedMs, o.topicID = value.Offset, value.Metadata, value.CommitTimestamp, value.TopicID
	o.leaderEpoch, o.expiresMs = -1, -1
	if value.Version >= 3 {
		o.leaderEpoch = value.LeaderEpoch
	}
	if value.Version == 1 {
		o.expiresMs = value.ExpireTimestamp
	}
	if value.UnknownTags.Len() > 0 {
		value.UnknownTags.Each(func(tag uint32, field []byte) {
			if tag == expiryTag && len(field) == 8 {
				o.expiresMs = int64(binary.BigEndian.Uint64(field))
			}
		})
	}
	return nil
}

func (s *Shard) applyOffset(g *group, key *kbin.Reader, record protocol.Record, producerID int64) error {
	topic := key.UnsafeString()
	offset := storedOffset{partition: key.Int32(), logOffset: record.Offset}
	if err := key.Complete(); err != nil {
		return err
	}
	if record.Value == nil {
		s.removeOffset(g, topic, offset.partition)
		return nil
	}
	if err := offset.decode(record.Value); err != nil {
		return err
	}
	s.putOffset(g, producerID, topic, &offset)
	return nil
}

// putOffset keeps no reference to topic, which may alias a buffer.
func (s *Shard) putOffset(g *group, producerID int64, topic string, offset *storedOffset) {
	table := s.tableFor(g, producerID)
	t := table[topic]
	if t == nil {
		t = &topicOffsets{name: strings.Clone(topic)}
		table[t.name] = t
		s.addReader(g, t.name)
		s.charge(topicBytes + len(topic))
	}
	s.charge(t.put(offset))
}

// tableFor returns where a producer's offsets go; -1 stands for commits outside a transaction.
func (s *Shard) tableFor(g *group, producerID int64) offsetTable {
	if producerID < 0 {
		if g.offsets == nil {
			g.offsets = offsetTable{}
		}
		return g.offsets
	}
	if g.pending[producerID] == nil {
		if g.pending == nil {
			g.pending = map[int64]offsetTable{}
		}
		if s.transactions[producerID] == nil {
			s.transactions[producerID] = groupSet{}
		}
		g.pending[producerID] = offsetTable{}
		s.transactions[producerID][g] = struct{}{}
	}
	return g.pending[producerID]
}

// removeOffset removes pending offsets too: compaction will drop their records in favour of the tombstone.
func (s *Shard) removeOffset(g *group, topic string, partition int32) {
	s.charge(-g.offsets.remove(topic, partition))
	for producerID, table := range g.pending {
		if s.charge(-table.remove(topic, partition)); len(table) == 0 {
			delete(g.pending, producerID)
		}
	}
	s.reviewReader(g, topic)
}

// ApplyMarker implements coordinator.Machine.
func (s *Shard) ApplyMarker(producerID int64, commit bool) {
	for g := range s.transactions[producerID] {
		ended := g.pending[producerID]
		delete(g.pending, producerID)
		for topic, t := range ended {
			s.charge(-topicBytes - len(topic))
			for i := range t.partitions {
				s.charge(-offsetBytes - len(t.partitions[i].metadata))
				if commit {
					s.putOffset(g, -1, topic, &t.partitions[i])
				}
			}
			s.reviewReader(g, topic)
		}
	}
	delete(s.transactions, producerID)
}
