package group

import (
	"bytes"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/protocol"
)

// The values of a consumer group's records, which kmsg does not define. Each is version 0 in Kafka's flexible
// encoding, where a structure ends with its tagged fields. None has a tag other than 0.

func newValue() []byte { return kbin.AppendInt16(nil, 0) }

// endStruct appends the tagged fields: tag 0, unless it is nil.
func endStruct(dst, tag0 []byte) []byte {
	if tag0 == nil {
		return append(dst, 0)
	}
	return append(kbin.AppendUvarint(append(dst, 1, 0), uint32(len(tag0))), tag0...)
}

// readTags skips a structure's tagged fields and returns tag 0, or nil.
func readTags(r *kbin.Reader) (tag0 []byte) {
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		if tag, field := r.Uvarint(), r.Span(int(r.Uvarint())); tag == 0 {
			tag0 = field
		}
	}
	return tag0
}

func (c *consumerGroup) addEpoch(batch *coordinator.Batch, epoch int32, topicsHash int64) {
	batch.Add(c.groupKey(groupEpochRecord), endStruct(kbin.AppendInt32(newValue(), epoch), kbin.AppendInt64(nil, topicsHash)))
}

func (c *consumerGroup) addTargetEpoch(batch *coordinator.Batch, epoch int32) {
	batch.Add(c.groupKey(targetEpochRecord), endStruct(kbin.AppendInt32(newValue(), epoch), nil))
}

func (c *consumerGroup) addTarget(batch *coordinator.Batch, memberID string, target partitionSet) {
	batch.Add(c.memberKey(targetAssignmentRecord, memberID), endStruct(appendPartitions(newValue(), target, false), nil))
}

func (c *consumerGroup) addHolding(batch *coordinator.Batch, memberID string, h *holding) {
	value := kbin.AppendInt32(kbin.AppendInt32(newValue(), h.epoch), h.previousEpoch)
	value = kbin.AppendInt8(value, int8(h.state))
	value = appendPartitions(appendPartitions(value, h.assigned, true), h.revoking, true)
	batch.Add(c.memberKey(currentAssignmentRecord, memberID), endStruct(value, nil))
}

func (c *consumerGroup) addProfile(batch *coordinator.Batch, memberID string, p *profile) {
	value := kbin.AppendCompactNullableString(newValue(), nullIfEmpty(p.instanceID))
	value = kbin.AppendCompactNullableString(value, nullIfEmpty(p.rackID))
	value = kbin.AppendCompactString(kbin.AppendCompactString(value, p.client.ID), p.client.Host)
	value = kbin.AppendCompactArrayLen(value, len(p.topics))
	for _, topic := range p.topics {
		value = kbin.AppendCompactString(value, topic)
	}
	value = kbin.AppendCompactString(value, p.regex)
	value = kbin.AppendInt32(value, p.rebalanceTimeoutMs)
	value = kbin.AppendCompactNullableString(value, nullIfEmpty(p.assignor))
	var classic []byte
	if p.classic != nil {
		classic = kbin.AppendInt32([]byte{1}, p.classic.sessionTimeoutMs) // the 1 says that it is not null
		classic = kbin.AppendCompactArrayLen(classic, len(p.classic.protocols))
		for _, offered := range p.classic.protocols {
			classic = endStruct(kbin.AppendCompactBytes(kbin.AppendCompactString(classic, offered.Name), offered.Metadata), nil)
		}
		classic = endStruct(classic, nil)
	}
	batch.Add(c.memberKey(memberProfileRecord, memberID), endStruct(value, classic))
}

func (c *consumerGroup) addMemberTombstones(batch *coordinator.Batch, memberID string) {
	for _, kind := range []recordType{currentAssignmentRecord, targetAssignmentRecord, memberProfileRecord} {
		batch.Add(c.memberKey(kind, memberID), nil)
	}
}

func appendPartitions(dst []byte, set partitionSet, withEpochs bool) []byte {
	topics := 0
	for range set.byTopic() {
		topics++
	}
	dst = kbin.AppendCompactArrayLen(dst, topics)
	for topic, slots := range set.byTopic() {
		dst = kbin.AppendCompactArrayLen(kbin.AppendUuid(dst, topic), len(slots))
		var epochs []byte
		if withEpochs {
			epochs = kbin.AppendCompactArrayLen(nil, len(slots))
		}
		for _, s := range slots {
			if dst = kbin.AppendInt32(dst, s.Index); withEpochs {
				epochs = kbin.AppendInt32(epochs, s.epoch)
			}
		}
		dst = endStruct(dst, epochs)
	}
	return dst
}

// readPartitions gives partitions that were stored without an epoch the default one.
func readPartitions(r *kbin.Reader, defaultEpoch int32) partitionSet {
	var slots []slot
	for range r.CompactArrayLen() {
		topic, first := protocol.TopicID(r.Uuid()), len(slots)
		for range r.CompactArrayLen() {
			slots = append(slots, slot{protocol.PartitionID{Topic: topic, Index: r.Int32()}, defaultEpoch})
		}
		if epochs := (kbin.Reader{Src: readTags(r)}); int(epochs.CompactArrayLen()) == len(slots)-first {
			for i := first; i < len(slots); i++ {
				slots[i].epoch = epochs.Int32()
			}
		}
	}
	return newPartitionSet(slots)
}

func readHolding(r *kbin.Reader) holding {
	h := holding{epoch: r.Int32(), previousEpoch: r.Int32(), state: memberState(r.Int8())}
	h.assigned = readPartitions(r, max(h.epoch, 0))
	h.revoking = readPartitions(r, max(h.epoch, 0))
	return h
}

func readProfile(r *kbin.Reader) (profile, error) {
	p := profile{instanceID: textOf(r.CompactNullableString()), rackID: textOf(r.CompactNullableString())}
	p.client = Client{r.CompactString(), r.CompactString()}
	for range r.CompactArrayLen() {
		p.topics = append(p.topics, r.CompactString())
	}
	slices.Sort(p.topics)
	p.regex, p.rebalanceTimeoutMs, p.assignor = textOf(r.CompactNullableString()), r.Int32(), textOf(r.CompactNullableString())
	classic := kbin.Reader{Src: bytes.Clone(readTags(r))}
	if len(classic.Src) == 0 || classic.Uvarint() == 0 {
		return p, nil
	}
	p.classic = &classicTerms{sessionTimeoutMs: classic.Int32()}
	for range classic.CompactArrayLen() {
		p.classic.protocols = append(p.classic.protocols, kmsg.JoinGroupRequestProtocol{Name: classic.CompactString(), Metadata: classic.CompactBytes()})
		readTags(&classic)
	}
	return p, classic.Complete()
}

// applyConsumer makes no assumption about what came before, since compaction may have removed it.
func (s *Shard) applyConsumer(g *group, kind recordType, share bool, key *kbin.Reader, record protocol.Record) error {
	var memberID string
	if kind != groupEpochRecord && kind != targetEpochRecord {
		memberID = key.UnsafeString()
	}
	if err := key.Complete(); err != nil {
		return err
	}
	if g.consumer != nil && g.consumer.share != share { // A release without share groups has reused the ID.
		g.applyConsumerTombstone(groupEpochRecord, "")
	}
	if record.Value == nil {
		g.applyConsumerTombstone(kind, memberID)
		return nil
	}
	if g.consumer == nil {
		g.consumer = s.newConsumer(g.id)
		g.consumer.share = share
	}
	c, value := g.consumer, &kbin.Reader{Src: record.Value}
	value.Int16() // the version; later ones add only tagged fields
	switch kind {
	case groupEpochRecord:
		c.epoch, c.changedMs = value.Int32(), record.Timestamp
		c.topicsHash = (&kbin.Reader{Src: readTags(value)}).Int64()
	case targetEpochRecord:
		c.targetEpoch = value.Int32()
	case memberProfileRecord:
		p, err := readProfile(value)
		if err != nil {
			return err
		}
		c.setProfile(c.ensureMember(memberID), p)
	case targetAssignmentRecord:
		c.setTarget(c.ensureMember(memberID), readPartitions(value, 0))
	default:
		c.setHolding(c.ensureMember(memberID), readHolding(value))
	}
	return value.Complete()
}

func (g *group) applyConsumerTombstone(kind recordType, memberID string) {
	c := g.consumer
	if c == nil {
		return
	}
	switch m := c.members[memberID]; {
	case kind == groupEpochRecord:
		for _, m := range c.members {
			c.drop(m)
		}
		g.consumer = nil
	case kind == targetEpochRecord:
		c.targetEpoch = 0
	case m == nil:
	case kind == memberProfileRecord:
		c.drop(m)
	case kind == targetAssignmentRecord:
		c.setTarget(m, nil)
	default:
		c.setHolding(m, holding{})
	}
}

// ensureMember returns a member, creating it if need be. id may alias a buffer.
func (c *consumerGroup) ensureMember(id string) *consumerMember {
	m := c.members[id]
	if m == nil {
		m = &consumerMember{id: strings.Clone(id)}
		m.session = c.shard.host.NewTimer(func() { c.timedOut(m, m.session, "its session timed out") })
		m.deadline = c.shard.host.NewTimer(func() { c.timedOut(m, m.deadline, "it did not finish rebalancing within its timeout") })
		c.members[m.id] = m
	}
	return m
}
