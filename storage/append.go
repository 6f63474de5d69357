package storage

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
)

// Appended is where a batch lies in the log. It may be acknowledged once Synced reaches End.
type Appended struct {
	BaseOffset, End int64
	Timestamp       int64 // the batch's greatest
	Duplicate       bool  // the batch was already there, and may be no more durable than a new one
}

// Append stamps b with the next offset and the epoch, and copies it to the log. It does not wait for
// the disk.
func (l *Log) Append(b protocol.Batch, leaderEpoch int32, origin producers.Origin, guard producers.Guard) (Appended, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.err(); err != nil {
		return Appended{}, err
	}
	if l.config != nil && int64(len(b)) > l.config.SegmentBytes {
		return Appended{}, protocol.Errorf(kerr.RecordListTooLarge, "a batch of %d bytes exceeds segment.bytes, %d", len(b), l.config.SegmentBytes)
	}
	original, duplicate, err := l.producers.Check(b, origin, guard)
	if err != nil {
		return Appended{}, err
	}
	if duplicate {
		return Appended{original.BaseOffset, original.LastOffset + 1, original.Timestamp, true}, nil
	}
	b.SetBaseOffset(l.end)
	b.SetLeaderEpoch(leaderEpoch)
	if err := l.append(b, l.restraintFor(b)); err != nil {
		return Appended{}, err
	}
	return Appended{BaseOffset: b.BaseOffset(), End: l.end, Timestamp: b.MaxTimestamp()}, nil
}

// AppendReplicated appends batches at their own offsets, which may leave gaps. It ignores a partial
// last batch. On an error, the batches before the bad one stay.
func (l *Log) AppendReplicated(batches []byte) error {
	for len(batches) > 0 {
		b, rest, err := protocol.NextBatch(batches)
		if errors.Is(err, protocol.ErrShortBatch) {
			break
		}
		if err == nil && !b.ChecksumOK() {
			err = errBadChecksum
		}
		if err != nil {
			return protocol.Errorf(kerr.CorruptMessage, "replicating %s: %v", l.name, err)
		}
		if err := l.appendReplicated(b); err != nil {
			return err
		}
		batches = rest
	}
	return nil
}

func (l *Log) appendReplicated(b protocol.Batch) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.err(); err != nil {
		return err
	}
	if !l.accepts(b) {
		return protocol.Errorf(kerr.OffsetOutOfRange, "a batch of offsets %d to %d cannot follow the end of %s, %d", b.BaseOffset(), b.LastOffset(), l.name, l.end)
	}
	return l.append(b, l.restraintFor(b)-followerSlack)
}

// accepts reports whether b can come next. A leader's log may start inside a batch, so the first
// batch of an empty log may begin before it.
func (l *Log) accepts(b protocol.Batch) bool {
	empty := len(l.segments) == 1 && l.active().size == 0
	return b.BaseOffset() >= 0 && b.NextOffset() > max(b.BaseOffset(), l.end) && (b.BaseOffset() >= l.end || empty)
}

func (l *Log) append(b protocol.Batch, r restraint) error {
	d, size, timeMs := l.home(), int64(len(b)), l.timeOf(b)
	if d.congested.Load() && d.hung() {
		return protocol.Errorf(kerr.KafkaStorageError, "log directory %s has finished no write within log.dir.failure.timeout.ms", d.path)
	}
	roll := l.mustRoll(size, timeMs)
	if roll || l.active().size == 0 {
		size += 3 * blockSize // a directory, and the last blocks of two files
	}
	if err := d.reserve(size, r); err != nil {
		return err
	}
	if roll {
		l.roll()
	}
	u := synced
	if l.config != nil && !l.config.Sync {
		u = written
		d.journal.relaxed.Store(true)
	}
	d.journal.add(l, recordAppend, b, u, b.NextOffset())
	l.applyAppend(b, timeMs)
	return nil
}

func (l *Log) timeOf(b protocol.Batch) int64 {
	if timestamp := b.MaxTimestamp(); timestamp >= 0 {
		return timestamp
	}
	return l.store.nowMs()
}

// applyAppend accounts for the batch that ends at l.position in the journal. Recovery shares it.
func (l *Log) applyAppend(b protocol.Batch, timeMs int64) {
	active, size := l.active(), int64(len(b))
	if b.BaseOffset() < active.base {
		active = newSegment(b.BaseOffset())
		l.segments[0], l.recentFrom, l.snapshots = active, active.base, nil
	}
	active.add(b, timeMs)
	l.recent = append(l.recent, batchRef{l.position - size, b.LastOffset(), size})
	l.epochs.assign(b.LeaderEpoch(), b.BaseOffset(), max(b.BaseOffset()-l.end, 0))
	if aborted, ok := l.producers.Apply(b); ok {
		l.aborted = append(l.aborted, aborted)
	}
	if l.end = b.NextOffset(); b.ProducerID() >= 0 {
		l.countProducers()
	}
}

func (l *Log) mustRoll(size, timeMs int64) bool {
	s, c := l.active(), l.config
	if s.size == 0 || c == nil {
		return false
	}
	limitMs := c.SegmentMs
	if jitter := min(c.SegmentJitterMs, c.SegmentMs); jitter > 0 {
		// A hash spreads the rolls as well as chance does, and replays.
		limitMs -= int64(uint64(l.serial+s.base) * 0x9e3779b97f4a7c15 >> 1 % uint64(jitter))
	}
	return s.size > c.SegmentBytes-size || timeMs-s.firstTimestamp > limitMs
}

// roll seals the active segment, which is not empty.
func (l *Log) roll() {
	l.home().journal.add(l, recordRoll, nil, lazily, -1)
	l.applyRoll()
}

func (l *Log) applyRoll() { l.segments = append(l.segments, newSegment(l.end)) }
