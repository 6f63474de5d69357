package storage

import (
	"bytes"
	"slices"

	"github.com/weirmq/weir/storage/producers"
)

// snapshot is the producer state after the batches before offset.
type snapshot struct {
	offset int64
	state  []byte
}

// takeSnapshot keeps a snapshot at the end of the log, and the latest earlier one that is not above
// the high watermark: truncation rebuilds producer state from there.
func (l *Log) takeSnapshot() {
	latest := snapshot{offset: l.end}
	if !l.producers.Empty() {
		var expected int
		if len(l.snapshots) > 0 {
			expected = len(l.snapshots[len(l.snapshots)-1].state)
		}
		latest.state = l.producers.AppendSnapshot(make([]byte, 0, expected+expected/8))
	}
	if l.highWatermark < l.end {
		l.snapshots = []snapshot{l.snapshotAt(l.highWatermark), latest}
	} else {
		l.snapshots = []snapshot{latest}
	}
}

// snapshotAt returns the latest snapshot from which the log's batches lead up to offset.
func (l *Log) snapshotAt(offset int64) snapshot {
	for _, s := range slices.Backward(l.snapshots) {
		if s.offset <= offset && s.offset >= l.segments[0].base {
			return s
		}
	}
	return snapshot{offset: l.segments[0].base}
}

func (b label) append(dst []byte) []byte {
	return appendInts(appendBytes(appendBytes(dst, b.id.Topic[:]), b.name.Topic), int64(b.id.Index), b.serial)
}

func (d *decoder) label() (b label) {
	copy(b.id.Topic[:], d.bytes())
	b.name.Topic = string(d.bytes())
	b.id.Index = int32(d.int())
	b.name.Index, b.serial = b.id.Index, d.int()
	return b
}

// appendState encodes all that recovery needs to know of l besides its files and the journal's
// records from l.position on. It holds once every batch so far is synced in those files.
func (l *Log) appendState(dst []byte) []byte {
	l.takeSnapshot()
	dst = appendBytes(l.label.append(dst), l.damage)
	dst = appendInts(dst, l.position, l.start, l.highWatermark, l.end, l.cleaned.Offset, l.cleaned.NextHorizonMs, int64(len(l.segments)))
	for _, s := range l.segments {
		inline := s.entries[s.spilling:]
		dst = appendInts(dst, s.base, s.size, s.maxTimestamp, s.firstTimestamp, s.untimedMs, s.version,
			s.indexed+int64(s.spilling), s.indexedAt, int64(len(inline)))
		for _, e := range inline {
			dst = appendInts(dst, e.lastOffset-s.base, e.position, s.maxTimestamp-e.newestBefore)
		}
	}
	dst = appendInts(dst, int64(len(l.epochs)))
	for _, e := range l.epochs {
		dst = appendInts(dst, int64(e.epoch), e.offset, e.gap)
	}
	dst = appendInts(dst, int64(len(l.snapshots)))
	for _, s := range l.snapshots {
		dst = appendBytes(appendInts(dst, s.offset), s.state)
	}
	dst = appendInts(dst, int64(len(l.aborted)))
	var previous int64
	for _, a := range l.aborted {
		dst = appendInts(dst, a.ProducerID, a.LastOffset-previous, a.LastOffset-a.FirstOffset, a.LastOffset-a.LastStable)
		previous = a.LastOffset
	}
	return dst
}

// decodeLog is the inverse of appendState.
func decodeLog(home *dir, r record) (*Log, error) {
	d := decoder{rest: r.payload}
	l := newLog(home, d.label())
	l.incarnation, l.damage = r.incarnation, string(d.bytes())
	l.position, l.start, l.highWatermark, l.end = d.int(), d.int(), d.int(), d.int()
	l.cleaned = Cleaned{d.int(), d.int()}
	l.synced, l.recentFrom = l.end, l.end
	l.segments = make([]*segment, d.count())
	for i := range l.segments {
		l.segments[i] = d.segment()
	}
	for range d.count() {
		l.epochs = append(l.epochs, epochStart{int32(d.int()), d.int(), d.int()})
	}
	for range d.count() {
		l.snapshots = append(l.snapshots, snapshot{d.int(), bytes.Clone(d.bytes())})
	}
	var last int64
	for range d.count() {
		id := d.int()
		last += d.int()
		l.aborted = append(l.aborted, producers.Aborted{ProducerID: id, LastOffset: last, FirstOffset: last - d.int(), LastStable: last - d.int()})
	}
	if d.err != nil || len(d.rest) > 0 || len(l.segments) == 0 || len(l.snapshots) == 0 {
		return nil, errMalformed
	}
	return l, l.producers.Restore(l.snapshots[len(l.snapshots)-1].state)
}

func (d *decoder) segment() *segment {
	s := &segment{
		base: d.int(), size: d.int(), maxTimestamp: d.int(), firstTimestamp: d.int(), untimedMs: d.int(),
		version: d.int(), indexed: d.int(), indexedAt: d.int(),
	}
	for range d.count() {
		s.entries = append(s.entries, indexEntry{s.base + d.int(), d.int(), s.maxTimestamp - d.int()})
	}
	s.written, s.checkpointed, s.checkpointedIndex = s.size, s.size, s.indexed
	return s
}
