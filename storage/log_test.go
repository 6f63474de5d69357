package storage

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
	"github.com/weirmq/weir/storage/vfs"
)

func (m *machine) addAt(l *Log, epoch int32, timestamps ...int64) {
	m.t.Helper()
	_, err := l.Append(m.batch(noProducer, 10, timestamps...), epoch, producers.FromClient, 0)
	m.ok(err)
}

func TestSegmentsHoldExactlyTheBatches(t *testing.T) {
	m := newMachine(t, 1)
	batches := m.ack(m.create("t", m.topic(50_000)), 100, 30_000, 30_000, 7)
	m.pass(checkpointAfterPause)
	for path, want := range map[string][]byte{
		firstSegment:                         slices.Concat(batches[:2]...),
		"/data/t-0/00000000000000000002.log": slices.Concat(batches[2:]...),
	} {
		if got := must(vfs.ReadFile(m.disk, path)); !bytes.Equal(got, want) {
			t.Errorf("%s has %d bytes, want %d", path, len(got), len(want))
		}
	}
}

func TestRollingByAge(t *testing.T) {
	m := newMachine(t, 1)
	c := m.topic(1 << 20)
	c.SegmentMs = 100
	l := m.create("t", c)
	for _, timestamp := range []int64{1000, 1100, 1101, 1150, math.MaxInt64, 5} {
		m.addAt(l, 0, timestamp)
	}
	l.SetHighWatermark(6)
	if got := l.Sealed(); len(got) != 2 || got[0].End != 2 || got[1].End != 4 {
		t.Fatalf("the sealed segments are %+v", got)
	}
}

func TestRetentionStopsAtTheWatermarkAndKeepsOffsets(t *testing.T) {
	m := newMachine(t, 1)
	c := m.topic(1000)
	c.RetentionMs = time.Hour.Milliseconds()
	l := m.create("t", c)
	batches := m.add(l, 900, 900, 900, 900)
	l.SetHighWatermark(2)
	m.pass(30 * time.Minute)
	m.expect(l, batches)
	m.pass(time.Hour)
	m.expect(l, batches[2:])
	l.SetHighWatermark(4)
	m.pass(time.Hour)
	if files := must(m.disk.List("/data/t-0")); len(files) != 0 || l.Size() != 0 {
		t.Fatalf("%v and %d bytes remain", files, l.Size())
	}
	m.powerCut()
	if l = m.find(l); l.Offsets() != (Offsets{4, 4, 4, 4, 4}) || l.LastEpoch() != 0 || m.add(l, 1)[0].BaseOffset() != 4 {
		t.Fatalf("the offsets are %+v, and the last epoch is %d", l.Offsets(), l.LastEpoch())
	}
}

func TestRetentionAtTheExtremes(t *testing.T) {
	for _, c := range []struct {
		name                                   string
		retentionMs, retentionBytes, timestamp int64
		compactOnly                            bool
		wantStart                              int64
	}{
		{name: "longest time", retentionMs: math.MaxInt64, retentionBytes: -1, timestamp: 1},
		{name: "greatest size", retentionMs: -1, retentionBytes: math.MaxInt64, timestamp: 1},
		{name: "far future", retentionMs: 1, retentionBytes: -1, timestamp: math.MaxInt64},
		{name: "untimed and young", retentionMs: 7_200_000, retentionBytes: -1, timestamp: -1},
		{name: "untimed and old", retentionMs: 1000, retentionBytes: -1, timestamp: -1, wantStart: 3},
		{name: "size", retentionMs: -1, retentionBytes: 100, timestamp: 1, wantStart: 1},
		{name: "no size", retentionMs: -1, timestamp: 1, wantStart: 3},
		{name: "compacted", timestamp: 1, compactOnly: true},
	} {
		m := newMachine(t, 1)
		m.broker.LogCleanerEnable = false
		topic := m.topic(100)
		topic.RetentionMs, topic.RetentionBytes, topic.Delete = c.retentionMs, c.retentionBytes, !c.compactOnly
		l := m.create("t", topic)
		for range 3 {
			m.addAt(l, 0, c.timestamp)
		}
		l.SetHighWatermark(3)
		m.pass(time.Hour)
		if got := l.Offsets().Start; got != c.wantStart {
			t.Errorf("%s: the log starts at %d, want %d", c.name, got, c.wantStart)
		}
	}
}

func TestARecoveredLogKeepsEverythingUntilConfigured(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1000))
	want := m.ack(l, 900, 900)
	m.restart()
	m.pass(1000 * time.Hour)
	m.expect(m.find(l), want)
}

func TestEpochHistory(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1<<20))
	expect := func(epoch, wantEpoch int32, wantEnd int64) {
		t.Helper()
		if found, end := l.EndOfEpoch(epoch); found != wantEpoch || end != wantEnd {
			t.Errorf("EndOfEpoch(%d) = %d, %d, want %d, %d", epoch, found, end, wantEpoch, wantEnd)
		}
	}
	expect(0, -1, -1)
	m.addAt(l, 2, 1, 1)
	l.StartEpoch(3)
	l.StartEpoch(5)
	m.addAt(l, 5, 1)
	l.StartEpoch(8)
	expect(-1, -1, -1)
	expect(1, 1, 0)
	expect(2, 2, 2)
	expect(3, 2, 2)
	expect(7, 5, 3)
	expect(8, 8, 3)
	expect(9, -1, -1)
	if l.LastEpoch() != 5 || l.EpochAt(3) != 8 {
		t.Errorf("the last epoch is %d, and the next %d", l.LastEpoch(), l.EpochAt(3))
	}
	m.addAt(l, 6, 1) // as a follower of a leader that never saw epoch 8
	m.restart()
	l = m.find(l)
	expect(6, 6, 4)
	expect(8, -1, -1)
	m.ok(l.Truncate(2))
	expect(2, 2, 2)
	expect(5, -1, -1)
}

func TestBadAppendsAndReadsChangeNothing(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1000))
	want := m.ack(l, 10, 10)
	m.ok(l.AdvanceStart(1))
	next := m.batch(noProducer, 10, 1)
	next.SetBaseOffset(2)
	corrupt := slices.Clone(next)
	corrupt[len(corrupt)-2]++
	_, tooLarge := l.Append(m.batch(noProducer, 1000, 1), 0, producers.FromClient, 0)
	_, _, below := l.Read(0, 2, 100, true, nil)
	_, _, above := l.Read(3, 9, 100, true, nil)
	_, escape := m.store.Create(protocol.PartitionID{}, "../t", m.topic(1000))
	for i, c := range []struct{ got, want error }{
		{tooLarge, kerr.RecordListTooLarge},
		{below, kerr.OffsetOutOfRange},
		{above, kerr.OffsetOutOfRange},
		{escape, kerr.InvalidTopicException},
		{l.AdvanceStart(3), kerr.OffsetOutOfRange},
		{l.AppendReplicated(want[1]), kerr.OffsetOutOfRange},
		{l.AppendReplicated(corrupt), kerr.CorruptMessage},
		{l.AppendReplicated(next[:len(next)-1]), nil},
		{moveNow(m.store, l, "/elsewhere"), kerr.LogDirNotFound},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("case %d gave %v, want %v", i, c.got, c.want)
		}
	}
	m.expect(l, want[1:])
}

func TestAnEmptyLogTakesABatchThatStraddlesItsStart(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1000))
	m.ok(l.Truncate(0))
	m.ok(l.Reset(11))
	b := m.batch(noProducer, 10, 1, 2, 3)
	b.SetBaseOffset(10)
	m.ok(l.AppendReplicated(b))
	m.store.Commit()
	for range 2 {
		m.verify(m.find(l), version{exists: true, batches: []protocol.Batch{b}, start: 11, highWatermark: 11, end: 13})
		m.powerCut()
	}
}

func TestABatchLargerThanTheJournalIsDurable(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1<<30))
	want := append(m.ack(l, 10, int(m.limits.JournalBytes)+1), m.ack(l, 10)...)
	m.powerCut()
	m.expect(m.find(l), want)
}

func TestSpansOutliveEvictionAndDeletion(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1<<30))
	want := m.ack(l, 20_000)[0]
	fromTail, _, err := l.Read(0, 1, 0, true, nil)
	m.ok(err)
	for range 40 {
		m.ack(l, 20_000)
		m.store.Maintain()
	}
	fromFile, _, err := l.Read(0, 1, 0, true, nil)
	m.ok(err)
	m.ok(m.store.Delete(l))
	m.store.Maintain()
	if fromTail[0].File != nil || fromFile[0].File == nil || !bytes.Equal(drain(fromTail), want) || !bytes.Equal(drain(fromFile), want) {
		t.Fatal("the spans do not hold the batch, from memory and then from its file")
	}
}

func TestAReadOfUncommittedBatchesIsNotChangedByATruncation(t *testing.T) {
	m := newMachine(t, 1)
	m.limits.ReadBytes = 1 // no room for an extent
	l := m.create("t", m.topic(1<<30))
	want := m.add(l, 20_000, 20_000)
	m.restart()
	l = m.find(l)
	spans, _, err := l.Read(0, 2, 1<<20, true, nil)
	m.ok(err)
	m.ok(l.Truncate(1))
	m.ack(l, 20_000)
	m.ok(m.store.Checkpoint())
	if !bytes.Equal(drain(spans), slices.Concat(want...)) {
		t.Fatal("the reply holds a batch that was written after it")
	}
}

func TestProducersExpireAcrossRestarts(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1000))
	must(l.Append(m.batch(protocol.BatchHeader{ProducerID: 7}, 10, m.now.UnixMilli()), 0, producers.FromClient, 0))
	for _, want := range []int{1, 1, 0} {
		m.restart()
		m.pass(m.broker.ProducerIDExpiration * 2 / 3)
		if got := len(m.find(l).Producers()); got != want {
			t.Fatalf("%d producers are known, want %d", got, want)
		}
	}
}

func TestAnOvertakenReplacementChangesNothing(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1000))
	want := m.ack(l, 900, 900, 900)[:1]
	err := l.Replace(0, 2, func(func(protocol.Batch) error) error { return l.Truncate(1) })
	m.store.Maintain()
	if files := must(m.disk.List("/data/t-0")); !errors.Is(err, ErrChanged) || len(files) != 1 {
		t.Fatalf("Replace gave %v, and left %v", err, files)
	}
	m.expect(l, want)
}

func TestANewPolicyAppliesToAnIdleLog(t *testing.T) {
	m := newMachine(t, 1)
	compacted, expiring := m.topic(1000), m.topic(1000)
	compacted.Compact, compacted.Delete, expiring.RetentionMs = true, false, 1
	l, deleted := m.create("t", compacted), m.create("u", compacted)
	want := m.ack(l, 900, 900)
	m.ok(m.store.Delete(deleted))
	m.pass(time.Hour)
	m.pass(time.Hour)
	m.expect(l, want)
	before := m.store.CompactedLogs()
	l.SetConfig(expiring)
	m.pass(time.Hour)
	m.expect(l, nil)
	if after := m.store.CompactedLogs(); !slices.Equal(before, []*Log{l}) || len(after) != 0 {
		t.Fatalf("%d logs were compacted, and %d are", len(before), len(after))
	}
}
