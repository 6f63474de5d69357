package storage

import (
	"bytes"
	"slices"

	"github.com/weirmq/weir/protocol/varint"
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
	return varint.Append(varint.AppendBytes(varint.AppendBytes(dst, b.id.Topic[:]), b.name.Topic), int64(b.id.Index), b.serial)
}

func (d *decoder) label() (b label) {
	copy(b.id.Topic[:], d.Bytes())
	b.name.Topic = string(d.Bytes())
	b.id.Index = int32(d.Int())
	b.name.Index, b.serial = b.id.Index, d.Int()
	d.require(isFileName(b.name.String()) && partitionDirName.MatchString(b.name.String()))
	return b
}

// appendState encodes all that recovery needs to know of l besides its files and the journal's
// records from l.position on. It holds once every batch so far is synced in those files.
func (l *Log) appendState(dst []byte) []byte {
	l.takeSnapshot()
	dst = varint.AppendBytes(l.label.append(dst), l.damage)
	dst = varint.Append(dst, l.position, l.start, l.highWatermark, l.end, l.cleaned.Offset, l.cleaned.NextHorizonMs, int64(len(l.segments)))
	for _, s := range l.segments {
		inline := s.entries[s.spilling:]
		dst = varint.Append(dst, s.base, s.size, s.maxTimestamp, s.firstTimestamp, s.untimedMs, s.version,
			s.indexed+int64(s.spilling), s.indexedAt, int64(len(inline)))
		for _, e := range inline {
			dst = varint.Append(dst, e.lastOffset-s.base, e.position, s.maxTimestamp-e.newestBefore)
		}
	}
	dst = varint.Append(dst, int64(len(l.epochs)))
	for _, e := range l.epochs {
		dst = varint.Append(dst, int64(e.epoch), e.offset, e.gap)
	}
	dst = varint.Append(dst, int64(len(l.snapshots)))
	for _, s := range l.snapshots {
		dst = varint.AppendBytes(varint.Append(dst, s.offset), s.state)
	}
	dst = varint.Append(dst, int64(len(l.aborted)))
	var previous int64
	for _, a := range l.aborted {
		dst = varint.Append(dst, a.ProducerID, a.LastOffset-previous, a.LastOffset-a.FirstOffset, a.LastOffset-a.LastStable)
		previous = a.LastOffset
	}
	return dst
}

// decodeLog is the inverse of appendState.
func decodeLog(home *dir, r record) (*Log, error) {
	d := decode(r.payload)
	l := newLog(home, d.label())
	l.incarnation, l.damage = r.incarnation, string(d.Bytes())
	l.position, l.start, l.highWatermark, l.end = d.position(), d.Int(), d.Int(), d.Int()
	d.require(0 <= l.start && l.start <= l.end && l.highWatermark <= l.end)
	l.cleaned = Cleaned{d.Int(), d.Int()}
	l.synced, l.recentFrom = l.end, l.end
	l.segments = make([]*segment, d.Count())
	for i := range l.segments {
		l.segments[i] = d.segment()
		d.require(0 <= l.segments[i].base && l.segments[i].base <= l.end && (i == 0 || l.segments[i-1].base < l.segments[i].base))
	}
	for range d.Count() {
		l.epochs = append(l.epochs, epochStart{int32(d.Int()), d.Int(), d.Int()})
	}
	for range d.Count() {
		l.snapshots = append(l.snapshots, snapshot{d.Int(), bytes.Clone(d.Bytes())})
	}
	var last int64
	for range d.Count() {
		id := d.Int()
		last += d.Int()
		l.aborted = append(l.aborted, producers.Aborted{ProducerID: id, LastOffset: last, FirstOffset: last - d.Int(), LastStable: last - d.Int()})
	}
	if !d.Complete() || len(l.segments) == 0 || len(l.snapshots) == 0 {
		return nil, errMalformed
	}
	return l, l.producers.Restore(l.snapshots[len(l.snapshots)-1].state)
}

func (d *decoder) segment() *segment {
	s := &segment{
		base: d.Int(), size: d.position(), maxTimestamp: d.Int(), firstTimestamp: d.Int(), untimedMs: d.Int(),
		version: d.Int(), indexed: d.position(), indexedAt: d.position(),
	}
	for range d.Count() {
		s.entries = append(s.entries, indexEntry{s.base + d.Int(), d.position(), s.maxTimestamp - d.Int()})
	}
	d.require(s.indexedAt <= s.size && s.indexed+int64(len(s.entries)) <= s.indexedAt/indexInterval)
	s.written, s.checkpointed, s.checkpointedIndex = s.size, s.size, s.indexed
	return s
}
