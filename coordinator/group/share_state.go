package group

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/protocol"
)

// A share group's progress through each partition is one record, which that partition's leader replaces whole.
// Leaders ask with Kafka's ReadShareGroupState and WriteShareGroupState, but not with Kafka's meaning, so those are
// not advertised.

const (
	progressRecord = shareRecords + 100
	// SequenceTag holds a number of eight bytes that rises with each write that a leader sends.
	SequenceTag = 10000
	// Unchanged is the start offset of a write that only asks whether its claim stands.
	Unchanged = -1
	// progressBytes covers a partition's memory with the runs that it has in ordinary use.
	progressBytes, includedRunBytes = 384, 256
)

// The states in which records are stored.
const (
	Deliverable int8 = iota
	Settled
	Rejected // and owed a dead letter, as is Exhausted
	Exhausted
)

var errBadProgress = errors.New("the runs of a share partition cannot be decoded")

// progress is how far a share group has come through a partition.
type progress struct {
	// stateEpoch changes with each claim and reset. Writes under any other are refused.
	stateEpoch  int32
	leaderEpoch int32
	sequence    int64  // of the last write under stateEpoch
	start       int64  // -1 until the first fetch
	runs        []byte // from start on; each is a varint of its length, then a byte each for state and delivery count
}

func (p *progress) size() int { return progressBytes + max(len(p.runs)-includedRunBytes, 0) }

type storedRun = kmsg.ReadShareGroupStateResponseTopicPartitionStateBatch

func (p *progress) eachRun(visit func(storedRun)) error {
	for first, rest := p.start, p.runs; len(rest) > 0; {
		length, n := binary.Uvarint(rest)
		if n <= 0 || len(rest) < n+2 || first < 0 || length == 0 || length > uint64(math.MaxInt64-first) || rest[n] > byte(Exhausted) {
			return errBadProgress
		}
		visit(storedRun{FirstOffset: first, LastOffset: first + int64(length) - 1, DeliveryState: int8(rest[n]), DeliveryCount: int16(rest[n+1])})
		first, rest = first+int64(length), rest[n+2:]
	}
	return nil
}

func (s *Shard) progressKey(groupID string, id protocol.PartitionID) []byte {
	s.key = kbin.AppendString(kbin.AppendInt16(s.key[:0], int16(progressRecord)), groupID)
	s.key = kbin.AppendInt32(kbin.AppendUuid(s.key, id.Topic), id.Index)
	return s.key
}

// progressWriter appends in as many batches as it takes. Each record stands alone.
type progressWriter struct {
	shard *Shard
	group string
	batch *coordinator.Batch
	err   error
}

func (s *Shard) writeProgress(groupID string) progressWriter {
	return progressWriter{shard: s, group: groupID, batch: s.host.Begin()}
}

// put stores p, or erases the partition's record if p is nil.
func (w *progressWriter) put(id protocol.PartitionID, p *progress) {
	s := w.shard
	var value []byte
	if p != nil {
		s.value = kbin.AppendInt32(kbin.AppendInt32(kbin.AppendInt16(s.value[:0], 0), p.stateEpoch), p.leaderEpoch)
		s.value = kbin.AppendBytes(kbin.AppendInt64(kbin.AppendInt64(s.value, p.sequence), p.start), p.runs)
		value = s.value
	}
	if w.batch.Add(s.progressKey(w.group, id), value); w.batch.HalfFull() {
		w.err, w.batch = w.finish(), s.host.Begin()
	}
}

func (w *progressWriter) finish() error {
	if w.err != nil {
		return w.err
	}
	return w.batch.Append()
}

// restart stores a fresh state. A partition's first epoch is random, so that no claim from before a deletion fits it.
func (w *progressWriter) restart(id protocol.PartitionID, previous *progress, start int64) {
	next := progress{start: start}
	if previous != nil {
		next.stateEpoch = previous.stateEpoch + 1
	} else {
		random := w.shard.owner.options.NewID()
		next.stateEpoch = int32(binary.BigEndian.Uint32(random[:]))
	}
	w.put(id, &next)
}

func (s *Shard) applyProgress(g *group, key *kbin.Reader, value []byte) error {
	id := protocol.PartitionID{Topic: key.Uuid(), Index: key.Int32()}
	if err := key.Complete(); err != nil {
		return err
	}
	p := g.progress[id]
	if value == nil {
		if p != nil {
			s.charge(-p.size())
			delete(g.progress, id)
		}
		if len(g.progress) == 0 {
			delete(s.sharing, g)
		}
		return nil
	}
	r := kbin.Reader{Src: value}
	r.Int16() // the version; later ones only add to the end
	next := progress{r.Int32(), r.Int32(), r.Int64(), r.Int64(), r.Bytes()}
	if err := errors.Join(r.Complete(), next.eachRun(func(storedRun) {})); err != nil {
		return err
	}
	next.runs = bytes.Clone(next.runs)
	if s.charge(next.size()); p != nil {
		s.charge(-p.size())
		*p = next
		return nil
	}
	if g.progress == nil {
		g.progress = map[protocol.PartitionID]*progress{}
	}
	g.progress[id], s.sharing[g] = new(next), struct{}{}
	return nil
}

// progressOf returns nil if there is none, as for a nil group.
func (g *group) progressOf(id protocol.PartitionID) *progress {
	if g == nil {
		return nil
	}
	return g.progress[id]
}

func (g *group) progressIDs() []protocol.PartitionID {
	return slices.SortedFunc(maps.Keys(g.progress), protocol.PartitionID.Compare)
}

// startProgress gives a record to each partition that is about to be assigned. One added to a topic that the group
// already reads starts at 0, so that nothing written to it is missed.
func (c *consumerGroup) startProgress(topics []assignable) error {
	s, g := c.shard, c.shard.groups[c.id]
	known, missing := map[protocol.TopicID]bool{}, []protocol.PartitionID(nil)
	for _, topic := range topics {
		for index := range int32(topic.partitions) {
			if id := (protocol.PartitionID{Topic: topic.id, Index: index}); g.progress[id] == nil {
				missing = append(missing, id)
			} else {
				known[topic.id] = true
			}
		}
	}
	if err := s.admit(len(missing)*progressBytes, kerr.GroupMaxSizeReached); err != nil {
		return err
	}
	// If only some of a new topic's batches are written, the rest start at 0, which repeats records but loses none.
	w := s.writeProgress(c.id)
	for _, id := range missing {
		if known[id.Topic] {
			w.restart(id, nil, 0)
		} else {
			w.restart(id, nil, -1)
		}
	}
	return w.finish()
}

// eraseProgress erases the records of the topics that match.
func (s *Shard) eraseProgress(g *group, matches func(protocol.TopicID) bool) error {
	if len(g.progress) == 0 {
		return nil
	}
	w := s.writeProgress(g.id)
	for _, id := range g.progressIDs() {
		if matches(id.Topic) {
			w.put(id, nil)
		}
	}
	return w.finish()
}
