package storage

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
	"github.com/weirmq/weir/storage/vfs"
)

const (
	firstSegment = "/data/t-0/00000000000000000000.log"
	journalFile  = "/data/" + journalName
)

// atEachChange runs action with the power failing at each of its changes to the disk in turn, and
// last of all after it. prepare sets the scene and returns the action and the check after recovery.
func atEachChange(t *testing.T, prepare func(m *machine) (action, check func())) {
	t.Helper()
	for stopAt, finished := 1, false; !finished; stopAt++ {
		for seed := range uint64(8) {
			m := newMachine(t, seed+100*uint64(stopAt))
			action, check := prepare(m)
			m.disk.StopAt(stopAt)
			action()
			finished = !m.disk.Stopped()
			m.powerCut()
			check()
		}
	}
}

func (m *machine) checkpointIgnoringStop() {
	if err := m.store.Checkpoint(); !m.disk.Stopped() {
		m.ok(err)
	}
}

func TestReplayKeepsTruncationStartAndWatermark(t *testing.T) {
	eachSeed(t, func(m *machine) {
		l := m.create("t", m.topic(1<<20))
		batches := m.add(l, 10, 20, 30, 40, 50)
		l.SetHighWatermark(3)
		m.ok(l.AdvanceStart(1))
		m.ok(l.Truncate(4))
		m.store.Commit()
		m.powerCut()
		if got, want := m.find(l).Offsets(), (Offsets{1, 3, 3, 4, 4}); got != want {
			t.Fatalf("the offsets are %+v, want %+v", got, want)
		}
		m.expect(m.find(l), batches[1:4])
	})
}

func TestReplayRevivesNothingOfAnEarlierReplica(t *testing.T) {
	atEachChange(t, func(m *machine) (action, check func()) {
		old := m.create("t", m.topic(1<<20))
		m.ack(old, 5000)
		m.ok(m.store.Checkpoint())
		m.ack(old, 100, 100)
		m.ok(m.store.Delete(old))
		back := must(m.store.Create(old.ID(), "t", m.topic(1<<20)))
		want := m.ack(back, 300)
		return m.checkpointIgnoringStop, func() { m.expect(m.find(back), want) }
	})
}

func TestReplayedTruncationSparesLaterBulkWrites(t *testing.T) {
	atEachChange(t, func(m *machine) (action, check func()) {
		l := m.create("t", m.topic(1<<20))
		want := m.ack(l, 9000, 30_000)[:1]
		m.ok(m.store.Checkpoint())
		m.ok(l.Truncate(1))
		want = append(want, m.ack(l, 40_000, 40_000)...)
		return m.checkpointIgnoringStop, func() { m.expect(m.find(l), want) }
	})
}

func TestRetentionRemovesFilesOnlyAfterACheckpoint(t *testing.T) {
	atEachChange(t, func(m *machine) (action, check func()) {
		c := m.topic(10_000)
		c.RetentionBytes = 9000
		l := m.create("t", c)
		batches := m.ack(l, 9000, 9000, 9000)
		m.ok(m.store.Checkpoint())
		return func() { m.pass(time.Hour) }, func() {
			m.expect(m.find(l), batches[m.find(l).Offsets().Start:])
		}
	})
}

func TestFramesBeyondATornOneNeverComeBack(t *testing.T) {
	m := newMachine(t, 1)
	c := m.topic(1 << 20)
	c.Sync = false
	l := m.create("t", c)
	want := m.ack(l, 100)
	want = append(want, m.ack(l, 100)...)
	_, torn := m.store.dirs[0].journal.positions()
	for range 3 {
		m.ack(l, 100)
	}
	m.flip(journalFile, torn+50) // also syncs the frames after it
	m.powerCut()
	m.expect(m.find(l), want)
	// This frame takes the torn one's place, so that the stale ones follow it without a gap.
	want = append(want, m.ack(m.find(l), 100)...)
	m.powerCut()
	m.expect(m.find(l), want)
}

func TestRewritingASegmentsLastBlockRisksNothing(t *testing.T) {
	atEachChange(t, func(m *machine) (action, check func()) {
		l := m.create("t", m.topic(1<<20))
		want := m.ack(l, 1000)
		m.ok(m.store.Checkpoint())
		want = append(want, m.ack(l, 1000)...)
		return m.checkpointIgnoringStop, func() { m.expect(m.find(l), want) }
	})
}

func TestRecoverySyncsWhatItReports(t *testing.T) {
	eachSeed(t, func(m *machine) {
		l := m.create("t", m.topic(1<<20))
		want := m.add(l, 100, 9000)
		m.disk.StopAt(2) // after the write, before its sync
		m.store.Commit()
		m.disk = m.disk.Kill()
		m.ok(m.open())
		m.expect(m.find(l), want)
		m.powerCut()
		m.expect(m.find(l), want)
	})
}

func TestADuplicateWaitsAsLongAsItsOriginal(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1<<20))
	m.ack(l, 10)
	b := m.batch(protocol.BatchHeader{ProducerID: 7}, 10, 1, 2)
	original := must(l.Append(slices.Clone(b), 0, producers.FromClient, 0))
	resend := func(l *Log, wantSynced int64) {
		t.Helper()
		got := must(l.Append(slices.Clone(b), 0, producers.FromClient, 0))
		if o := l.Offsets(); !got.Duplicate || got.BaseOffset != 1 || got.End != original.End || o.Synced != wantSynced || o.End != 3 {
			t.Fatalf("a resend gave %+v, with offsets %+v", got, o)
		}
	}
	resend(l, 1)
	m.store.Commit()
	m.powerCut()
	resend(m.find(l), 3)
	m.restart()
	resend(m.find(l), 3)
}

func TestAFillingDiskRefusesWritesAndStaysUp(t *testing.T) {
	const capacity = 2 << 20
	m := newMachine(t, 1)
	m.disk.SetCapacity(capacity)
	l := m.create("t", m.topic(100_000))
	var want []protocol.Batch
	for {
		b := m.batch(noProducer, 20_000, 1)
		if _, err := l.Append(b, 0, producers.FromClient, 0); errors.Is(err, kerr.KafkaStorageError) {
			break
		}
		if want = append(want, b); len(want) > capacity/20_000 {
			t.Fatal("the log took more than the disk holds")
		}
		m.store.Commit()
	}
	m.ok(m.store.Checkpoint())
	if free := m.store.Dirs()[0].UsableBytes; free < capacity/16 || len(want) < 40 {
		t.Fatalf("%d bytes are free after %d batches", free, len(want))
	}
	m.expect(l, want)
	m.ok(m.store.Delete(l))
	m.store.Maintain()
	m.ack(m.create("t", m.topic(100_000)), 90_000)
}

func TestAFailedSyncTakesOnlyItsDirectoryOffline(t *testing.T) {
	for _, failing := range []string{journalName, ".log"} {
		m := newMachine(t, 1, "/a", "/b")
		var failed []*Log
		m.store.Notify(nil, func(logs []*Log, _ error) { failed = append(failed, logs...) })
		doomed, healthy := m.create("t", m.topic(1<<20)), m.create("u", m.topic(1<<20))
		want := m.ack(doomed, 100)
		m.disk.SetFault(func(op vfs.Op, path string) error {
			if op == vfs.OpSync && strings.HasPrefix(path, "/a/") && strings.HasSuffix(path, failing) {
				m.disk.SetFault(nil) // a second try would seem to work
				return syscall.EIO
			}
			return nil
		})
		var flushErr error
		if failing == journalName {
			m.add(doomed, 100)
		} else if m.store.Checkpoint() == nil {
			t.Fatal("the checkpoint succeeded")
		}
		doomed.Flush(func(err error) { flushErr = err })
		m.ack(healthy, 100)
		_, appendErr := doomed.Append(m.batch(noProducer, 1, 1), 0, producers.FromClient, 0)
		for _, err := range []error{flushErr, appendErr, doomed.Err(), m.store.Dirs()[0].Err} {
			if !errors.Is(err, kerr.KafkaStorageError) {
				t.Fatalf("got %v, want a storage error", err)
			}
		}
		if synced := doomed.Offsets().Synced; synced != 1 || !slices.Equal(failed, []*Log{doomed}) {
			t.Fatalf("synced is %d, and %d logs were reported", synced, len(failed))
		}
		if dir := m.create("v", m.topic(1<<20)).Dir(); dir != "/b" {
			t.Fatalf("a new log went to %s", dir)
		}
		m.restart()
		if got := must(scanAll(m.find(doomed))); m.store.Identity().CleanShutdown || !sameBatches(got[:1], want) {
			t.Fatalf("after a restart the identity is %+v, with %d batches", m.store.Identity(), len(got))
		}
	}
}

func TestARecoveryThatRunsOutOfSpaceIsRepeated(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1<<20))
	want := m.ack(l, 100)
	m.disk = m.disk.PowerCut()
	m.disk.SetFault(func(op vfs.Op, path string) error {
		if op == vfs.OpWrite && path == firstSegment {
			return syscall.ENOSPC
		}
		return nil
	})
	m.expectRefusal("no space left")
	m.powerCut()
	m.expect(m.find(l), want)
	if m.store.Identity().CleanShutdown {
		t.Fatal("the shutdown counts as clean")
	}
}

func (m *machine) expectRefusal(text string) {
	m.t.Helper()
	if err := m.open(); err == nil || !strings.Contains(err.Error(), text) {
		m.t.Fatalf("Open gave %v, want an error with %q", err, text)
	}
}

func TestUnsyncedWritesSurviveAKillAndAreOwnedUpTo(t *testing.T) {
	m := newMachine(t, 1)
	c := m.topic(1 << 20)
	c.Sync = false
	l := m.create("t", c)
	want := append(m.ack(l, 10), m.ack(l, 10)...)
	m.disk.SetFault(func(op vfs.Op, path string) error {
		if op == vfs.OpSync {
			t.Errorf("%s was synced", path)
		}
		return nil
	})
	want = append(want, m.ack(l, 10)...)
	m.disk = m.disk.Kill()
	m.ok(m.open())
	m.expect(m.find(l), want)
	m.restart()
	if !m.store.Identity().LostUnsynced {
		t.Fatal("the possible loss was forgotten before anyone could act on it")
	}
	m.ack(m.find(l), 10)
	m.ok(m.store.Checkpoint())
	m.powerCut()
	if m.store.Identity().LostUnsynced {
		t.Fatal("a run that synced every write reports a loss")
	}
}

func TestSettingALogAsideDuringItsFirstCheckpoint(t *testing.T) {
	atEachChange(t, func(m *machine) (action, check func()) {
		l, other := m.create("t", m.topic(1<<20)), m.create("u", m.topic(1<<20))
		m.ack(l, 100)
		want := m.ack(other, 100)
		m.disk.SetFault(func(op vfs.Op, _ string) error {
			if op == vfs.OpSync {
				m.disk.SetFault(nil)
				m.add(l, 100)
				m.ok(m.store.SetAside(l))
			}
			return nil
		})
		return m.checkpointIgnoringStop, func() { m.expect(m.find(other), want) }
	})
}

// narrowDisk makes each write to the journal, of one chunk at most, take a millisecond.
func (m *machine) narrowDisk() (journalWrites *int) {
	journalWrites = new(int)
	m.disk.SetFault(func(op vfs.Op, path string) error {
		if op == vfs.OpWrite && path == journalFile {
			m.now, *journalWrites = m.now.Add(time.Millisecond), *journalWrites+1
		}
		return nil
	})
	return journalWrites
}

func TestBulkSkipsTheJournalOfASlowDiskAndIsStillDurable(t *testing.T) {
	var measured diskSpeed
	for stopAt, finished := 1, false; !finished; stopAt++ {
		m := newMachine(t, uint64(stopAt))
		m.limits.JournalBytes = 8 << 20
		m.restart()
		journalWrites := m.narrowDisk()
		l := m.create("t", m.topic(1<<30))
		want := m.ack(l, 10)
		for speed := &m.store.dirs[0].committer.speed; measured.samples < len(measured.perMiB); measured = *speed {
			m.ack(l, bulkBytes)
			m.ok(l.Truncate(1))
		}
		m.store.dirs[0].committer.speed = measured
		*journalWrites = 0
		if want = append(want, m.ack(l, bulkBytes)...); *journalWrites != 0 {
			t.Fatal("bulk went through the journal")
		}
		if want = append(want, m.ack(l, 10)...); *journalWrites == 0 {
			t.Fatal("a small write skipped the journal")
		}
		unacknowledged := m.add(l, bulkBytes)
		m.disk.StopAt(stopAt)
		m.store.Commit()
		finished = l.Offsets().Synced == 4
		m.powerCut()
		if finished || m.find(l).Offsets().End == 4 {
			want = append(want, unacknowledged...)
		}
		m.expect(m.find(l), want)
	}
}

func TestALogDeletedDuringACheckpointIsWholeOrGone(t *testing.T) {
	atEachChange(t, func(m *machine) (action, check func()) {
		l := m.create("t", m.topic(1<<20))
		m.ok(m.store.Checkpoint())
		want := m.ack(l, 100)
		m.ok(m.store.Delete(m.create("first", m.topic(1<<20))))
		m.disk.SetFault(func(vfs.Op, string) error {
			m.disk.SetFault(nil)
			return m.store.Delete(l)
		})
		return m.checkpointIgnoringStop, func() {
			if m.store.Log(l.ID()) != nil {
				m.expect(m.find(l), want)
			}
		}
	})
}
