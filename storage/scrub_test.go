package storage

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
	"github.com/weirmq/weir/storage/vfs"
)

// stored returns a log whose batches are all in its first segment's file, and none in the tail.
func (m *machine) stored(sizes ...int) (*Log, []protocol.Batch) {
	l := m.create("t", m.topic(1<<30))
	batches := m.ack(l, sizes...)
	m.restart()
	return m.find(l), batches
}

func positionOf(batches []protocol.Batch, i int) (position int64) {
	for _, b := range batches[:i] {
		position += int64(len(b))
	}
	return position
}

func sourceOf(batches []protocol.Batch) Source {
	return func(from, upto int64, each func(protocol.Batch) error) error {
		for _, b := range batches {
			if b.NextOffset() > from && b.BaseOffset() < upto {
				if err := each(b); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

func (m *machine) expectBadRange(l *Log, from, upto int64) {
	m.t.Helper()
	bad := l.BadRanges()
	if len(bad) != 1 || bad[0].From != from || bad[0].Upto != upto {
		m.t.Fatalf("the damage found is %v (%v), want offsets %d to %d", bad, l.Err(), from, upto-1)
	}
}

func (m *machine) onlyBadRange(l *Log, from, upto int64) *BadRange {
	m.t.Helper()
	m.expectBadRange(l, from, upto)
	return l.BadRanges()[0]
}

// expectReads reads from every offset. Each read must give all that is sound up to the damaged batch.
func (m *machine) expectReads(l *Log, batches []protocol.Batch, damaged int) {
	m.t.Helper()
	for from := range batches {
		want := batches[from:]
		if from <= damaged {
			want = batches[from:damaged]
		}
		spans, _, err := l.Read(int64(from), int64(len(batches)), 1<<20, true, nil)
		if got := drain(spans); !bytes.Equal(got, slices.Concat(want...)) || errors.Is(err, kerr.KafkaStorageError) != (from == damaged) {
			m.t.Fatalf("with batch %d damaged, a read from %d gave %d bytes and %v", damaged, from, len(got), err)
		}
	}
}

func TestNoFlippedBitReachesAReaderAndEachIsPinnedToItsBatch(t *testing.T) {
	m := newMachine(t, 1)
	// Equal powers of two let a flipped length land on another batch. The large ones get index entries.
	l, batches := m.stored(59, 59, 59, 59, 17000, 59, 17000, 59)
	file := must(m.disk.Open(firstSegment, 0))
	for i, b := range batches {
		for at := range protocol.BatchHeaderSize + 2 {
			for _, mask := range []byte{0x01, 0x02, 0x80} {
				position := positionOf(batches, i) + int64(at)
				m.ok(vfs.Write(file, []byte{b[at] ^ mask}, position))
				if mask == 0x02 {
					m.store.Scrub()
					m.expectBadRange(l, int64(i), int64(i+1))
				}
				m.expectReads(l, batches, i)
				if bad := m.onlyBadRange(l, int64(i), int64(i+1)); bad.Position != positionOf(batches, i) || bad.Length != int64(len(b)) {
					t.Fatalf("byte %d of batch %d is reported as %v", at, i, bad)
				}
				m.ok(vfs.Write(file, b[at:at+1], position))
				if m.store.Scrub(); len(m.store.WithBadRanges()) > 0 {
					t.Fatalf("damage that has gone is still reported: %v", l.BadRanges())
				}
			}
		}
	}
}

func TestTheLastBatchInAFileCannotPassForOneInTheTail(t *testing.T) {
	m := newMachine(t, 1)
	l, batches := m.stored(100, 100, 100)
	batches = append(batches, m.ack(l, 100, 100)...)
	moved := slices.Clone(batches[2])
	moved.SetBaseOffset(3)
	m.ok(vfs.With(m.disk, firstSegment, 0, func(f vfs.File) error { return vfs.Write(f, moved, positionOf(batches, 2)) }))
	m.expectReads(l, batches, 2)
}

func TestScrubReachesEverySegmentOfEveryLog(t *testing.T) {
	m := newMachine(t, 1)
	m.limits.JournalBytes, m.limits.CacheBytes = 32<<20, 8<<20
	m.restart()
	large, small := m.create("t", m.topic(1<<30)), m.create("u", m.topic(200))
	batches := m.ack(large, 700_000, 700_000, trustedBatchBytes+1, 700_000)
	m.ack(small, 100, 100, 100, 100)
	m.ok(m.store.Checkpoint())
	if m.store.Scrub(); len(m.store.WithBadRanges()) > 0 {
		t.Fatal("sound logs are called damaged")
	}
	m.flip(firstSegment, positionOf(batches, 3)-1)
	m.flip("/data/u-0/00000000000000000002.log", 70)
	m.store.Scrub()
	m.expectBadRange(large, 2, 3)
	m.expectBadRange(small, 2, 3)
}

func TestUnreadableSegmentIsDamageAndNotAFailedDisk(t *testing.T) {
	m := newMachine(t, 1)
	l, _ := m.stored(100, 100)
	opens := 2 // the scrub's
	m.disk.SetFault(func(op vfs.Op, name string) error {
		if op == vfs.OpRead && name == firstSegment {
			if opens--; opens < 0 {
				return syscall.EIO
			}
		}
		return nil
	})
	m.store.Scrub()
	m.expectBadRange(l, 0, 2)
}

// badBlock is a disk that cannot read one block of the first segment.
type badBlock struct {
	vfs.FS
	at int64
}

type badBlockFile struct {
	vfs.File
	at     int64
	direct bool
}

func (d badBlock) Open(path string, flags vfs.Flag) (vfs.File, error) {
	f, err := d.FS.Open(path, flags)
	if err != nil || path != firstSegment {
		return f, err
	}
	return badBlockFile{f, d.at, flags&vfs.Direct != 0}, nil
}

func (f badBlockFile) ReadAt(dst []byte, position int64) (int, error) {
	switch {
	case position >= f.at+blockSize || position+int64(len(dst)) <= f.at:
		return f.File.ReadAt(dst, position)
	case f.direct || position >= f.at:
		return 0, syscall.EIO
	}
	return must(f.File.ReadAt(dst[:f.at-position], position)), syscall.EIO
}

func TestAnUnreadableBlockCostsOnlyTheBatchesInIt(t *testing.T) {
	m := newMachine(t, 1)
	l, batches := m.stored(3000, 3000, 3000, 3000, 3000, 3000, 3000)
	m.store.files.forget(l.segments...)
	m.store.fs = badBlock{m.disk, 2 * blockSize}
	m.store.Scrub()
	m.expectBadRange(l, 2, 5)
	must(l.Salvage())
	m.restart()
	left := slices.DeleteFunc(must(scanAll(m.find(l))), func(b protocol.Batch) bool { return b.RecordCount() == 0 })
	if !sameBatches(left, slices.Delete(batches, 2, 5)) {
		t.Fatalf("%d batches are left", len(left))
	}
}

func TestDamageAboveTheWatermarkTakesTheLogOffline(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1<<20))
	m.add(l, 100)
	m.restart()
	m.flip(firstSegment, 80)
	l = m.find(l)
	if m.store.Scrub(); l.Err() != nil {
		t.Fatal("the scrub judged a batch that may yet be truncated")
	}
	if _, _, err := l.Read(0, 1, 1000, true, nil); err == nil || !l.Damaged() || !strings.Contains(l.Err().Error(), firstSegment) {
		t.Fatalf("reading gave %v, and the log's error is %v", err, l.Err())
	}
}

func TestRestoreSurvivesAPowerCutAtAnyMoment(t *testing.T) {
	for cut, finished := 0, false; !finished; cut++ {
		m := newMachine(t, uint64(cut))
		l, batches := m.stored(100, 5000, 100, 20000, 100)
		m.flip(firstSegment, positionOf(batches, 1)+11)
		m.flip(firstSegment, positionOf(batches, 4)+90)
		batches = append(batches, m.ack(l, 100)...)
		_, err := scanAll(l)
		bad, _ := errors.AsType[*BadRange](err)
		m.disk.StopAt(m.disk.Changes() + cut)
		finished = l.Restore(bad, sourceOf(batches)) == nil && !m.disk.Stopped()
		m.powerCut()
		l = m.find(l)
		if m.store.Scrub(); len(l.BadRanges()) > 0 && !finished {
			m.ok(l.Restore(l.BadRanges()[0], sourceOf(batches)))
		}
		m.expect(l, batches)
	}
}

func TestRestoreKeepsWhatIsNotCommittedAndItCanStillBeTruncated(t *testing.T) {
	for _, truncated := range []bool{false, true} {
		m := newMachine(t, 1)
		l, batches := m.stored(100, 100, 100)
		m.flip(firstSegment, positionOf(batches, 1)+90)
		m.store.Scrub()
		batches = append(batches, m.add(l, 100, 100)...)
		m.ok(l.Restore(m.onlyBadRange(l, 1, 2), sourceOf(batches[:3])))
		m.expect(l, batches)
		if truncated {
			m.ok(l.Truncate(4))
			batches = batches[:4]
		}
		batches = append(batches, m.ack(l, 200)...)
		m.powerCut()
		m.expect(m.find(l), batches)
	}
}

func TestRestoreTakesNothingThatDoesNotBelong(t *testing.T) {
	for name, spoil := range map[string]func(protocol.Batch){
		"damaged too":     func(b protocol.Batch) { b[len(b)-1]++ },
		"another history": func(b protocol.Batch) { b.SetLeaderEpoch(1) },
	} {
		m := newMachine(t, 1)
		l, batches := m.stored(100, 100, 100)
		m.flip(firstSegment, positionOf(batches, 1)+80)
		before := must(vfs.ReadFile(m.disk, firstSegment))
		m.store.Scrub()
		spoil(batches[1])
		if l.Restore(m.onlyBadRange(l, 1, 2), sourceOf(batches)) == nil || !bytes.Equal(must(vfs.ReadFile(m.disk, firstSegment)), before) {
			t.Fatalf("a source that is %s was used", name)
		}
	}
}

// transaction acknowledges one batch of a producer's transaction.
func (m *machine) transaction(l *Log, producer int64, sequence int32) protocol.Batch {
	b := m.batch(protocol.BatchHeader{ProducerID: producer, BaseSequence: sequence, Transactional: true}, 50, 1)
	return m.ackBatch(l, b)
}

func (m *machine) ackBatch(l *Log, b protocol.Batch) protocol.Batch {
	b.SetBaseOffset(l.Offsets().End)
	b.SetLeaderEpoch(0)
	m.ok(l.AppendReplicated(b))
	m.ack(l)
	return b
}

func TestRestoreFromASourceThatHasCompactedAnAbortAway(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1<<20))
	batches := []protocol.Batch{m.transaction(l, 7, 0), m.ackBatch(l, protocol.MarkerBatch(7, 0, false, 0, 1)), m.transaction(l, 7, 1)}
	l.BeginCleaning()(Cleaned{Offset: 2})
	m.restart()
	l = m.find(l)
	m.flip(firstSegment, 80)
	m.flip(firstSegment, positionOf(batches, 1)+70)
	m.store.Scrub()
	m.ok(l.Restore(m.onlyBadRange(l, 0, 2), sourceOf(batches[2:])))
	m.expect(l, batches[2:])
	if aborted := l.AbortedIn(0, 3); len(aborted) > 0 || l.Cleaned().Offset != 0 {
		t.Fatalf("consumers would wait for the marker of %v, and compaction resumes at %d", aborted, l.Cleaned().Offset)
	}
}

func TestSalvageKeepsOffsetsAndTheOutcomesOfTransactions(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1<<20))
	end := func(producer int64, commit bool) protocol.Batch {
		return m.ackBatch(l, protocol.MarkerBatch(producer, 0, commit, 0, 1))
	}
	batches := []protocol.Batch{
		m.transaction(l, 1, 0), m.transaction(l, 2, 0), m.transaction(l, 3, 0), m.transaction(l, 4, 0),
		end(1, true), end(2, false), end(3, true), m.ackBatch(l, m.batch(noProducer, 10, 1)), // lost
		m.transaction(l, 1, 1), end(1, false), m.transaction(l, 2, 1), end(2, true),
	}
	m.restart()
	lost := bytes.Repeat([]byte{protocol.BatchMagic}, int(positionOf(batches, 8)-positionOf(batches, 4)))
	m.ok(vfs.With(m.disk, firstSegment, 0, func(f vfs.File) error { return vfs.Write(f, lost, positionOf(batches, 4)) }))
	l = m.find(l)
	if found := must(l.Inspect()); found.Batches != 8 || len(found.BadRanges) != 1 || found.BadRanges[0].From != 4 || found.BadRanges[0].Upto != 8 {
		t.Fatalf("the inspection found %+v", found)
	}
	must(l.Salvage())
	m.powerCut()
	l = m.find(l)

	left := must(scanAll(l))
	if !sameBatches(left[:4], batches[:4]) || !sameBatches(left[len(left)-4:], batches[8:]) {
		t.Fatal("sound batches changed")
	}
	copied := m.create("copy", m.topic(1<<20))
	m.ok(copied.AppendReplicated(slices.Concat(left...)))
	m.ack(copied)
	outcomes := func(l *Log) (all []producers.Aborted) {
		for _, a := range l.AbortedIn(0, 12) {
			all = append(all, producers.Aborted{ProducerID: a.ProducerID, FirstOffset: a.FirstOffset, LastOffset: a.LastOffset})
		}
		return all
	}
	if !slices.Equal(outcomes(copied), outcomes(l)) || copied.Offsets().LastStable != 3 || l.Offsets().LastStable != 3 {
		t.Fatalf("a copy has aborted %v and is stable to %d; the log has aborted %v", outcomes(copied), copied.Offsets().LastStable, outcomes(l))
	}
	if kept := must(vfs.ReadFile(m.disk, "/data/t-0/00000000000000000004-00000000000000000007.damaged")); !bytes.Equal(kept, lost) {
		t.Fatal("the damaged bytes were not kept")
	}
}

func TestSalvageDoesNotGiveACommittedTransactionTheAbortOfALostOne(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1<<20))
	end := func(commit bool) protocol.Batch { return m.ackBatch(l, protocol.MarkerBatch(1, 0, commit, 0, 1)) }
	batches := []protocol.Batch{m.transaction(l, 1, 0), end(true), m.transaction(l, 1, 1), end(false), m.transaction(l, 1, 2), end(true)}
	m.restart()
	for i := 1; i <= 3; i++ {
		m.flip(firstSegment, positionOf(batches, i)+70)
	}
	l = m.find(l)
	must(l.Salvage())
	copied := m.create("copy", m.topic(1<<20))
	m.ok(copied.AppendReplicated(slices.Concat(must(scanAll(l))...)))
	if copied.IsAborted(batches[0]) || copied.IsAborted(batches[4]) {
		t.Fatalf("a copy has aborted %v", copied.AbortedIn(0, 6))
	}
}

func TestSalvageBringsBackALogThatLostAFile(t *testing.T) {
	for _, keep := range []int{0, 1} {
		m := newMachine(t, 1)
		l, batches := m.stored(1000, 1000)
		batches = append(batches, m.ack(l, 5000)...)
		if keep == 0 {
			m.ok(m.disk.Remove(firstSegment))
		} else {
			m.ok(vfs.With(m.disk, firstSegment, 0, func(f vfs.File) error { return f.Truncate(1500) }))
		}
		m.ok(m.disk.SyncAll("/data"))
		m.powerCut()
		if lost := must(m.find(l).Salvage()); len(lost) != 1 || lost[0].From != int64(keep) || lost[0].Upto != 2 {
			t.Fatalf("salvage gave up %v", lost)
		}
		m.restart()
		l = m.find(l)
		batches = append(batches, m.ack(l, 10)...)
		left := slices.DeleteFunc(must(scanAll(l)), func(b protocol.Batch) bool { return b.RecordCount() == 0 })
		if !sameBatches(left, slices.Delete(batches, keep, 2)) {
			t.Fatalf("%d batches are left", len(left))
		}
	}
}
