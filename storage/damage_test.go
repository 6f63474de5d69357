package storage

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/weirmq/weir/storage/producers"
	"github.com/weirmq/weir/storage/vfs"
)

func TestDamageInTheSyncedJournalStopsRecovery(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1<<20))
	want := m.ack(l, 100)
	m.ok(m.store.Checkpoint())
	_, position := m.store.dirs[0].journal.positions()
	m.ack(l, 100)
	m.ack(l, 100)
	m.flip(journalFile, position+90)
	m.disk = m.disk.PowerCut()
	m.expectRefusal(journalFile + " is damaged at position 4096")

	m.ok(vfs.With(m.disk, journalFile, 0, func(f vfs.File) error { return f.Truncate(blockSize) }))
	m.expectRefusal(journalFile + " should have")
	m.ok(vfs.With(m.disk, journalFile, vfs.Empty, vfs.File.Sync))
	m.ok(m.open())
	m.expect(m.find(l), want)
	if !m.store.Identity().LostUnsynced {
		t.Fatal("giving up the journal is not reported as a loss")
	}
}

func TestDamageInTheLastCheckpointIsNotATornWrite(t *testing.T) {
	m := newMachine(t, 1)
	m.ack(m.create("t", m.topic(1<<20)), 100)
	m.ok(m.store.Close())
	path := "/data/" + checkpointName
	m.flip(path, must(m.disk.Size(path))-2*blockSize+50)
	m.expectRefusal(path + " is damaged")
}

func TestALostSegmentTakesOnlyItsPartitionOffline(t *testing.T) {
	for name, damage := range map[string]func(*machine){
		"missing": func(m *machine) { m.ok(m.disk.Remove(firstSegment)) },
		"short": func(m *machine) {
			m.ok(vfs.With(m.disk, firstSegment, 0, func(f vfs.File) error { return f.Truncate(700) }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, 1)
			l, other := m.create("t", m.topic(1<<20)), m.create("u", m.topic(1<<20))
			m.ack(l, 1000, 1000)
			want := m.ack(other, 1000)
			m.ok(m.store.Checkpoint())
			m.ack(l, 5000)
			damage(m)
			m.ok(m.disk.SyncAll("/data"))
			for range 2 {
				m.powerCut()
				l = m.find(l)
				if _, err := scanAll(l); !errors.Is(err, kerr.KafkaStorageError) || !strings.Contains(err.Error(), firstSegment) || l.Err() == nil {
					t.Fatalf("reading gave %v, and the log's error is %v", err, l.Err())
				}
				m.expect(m.find(other), want)
			}
			m.ok(l.Reset(7))
			want = m.ack(l, 10)
			m.powerCut()
			m.expect(m.find(l), want)
		})
	}
}

func TestALostOrDamagedIndexIsRebuilt(t *testing.T) {
	const index = "/data/t-0/00000000000000000000.idx"
	for _, damage := range []func(*machine){
		func(m *machine) { m.ok(m.disk.Remove(index)) },
		func(m *machine) { m.flip(index, 4*indexEntrySize+9) },
		func(m *machine) { m.ok(vfs.With(m.disk, index, vfs.Empty, vfs.File.Sync)) },
	} {
		m := newMachine(t, 1)
		l := m.create("t", m.topic(1<<20))
		want := m.ack(l, slices.Repeat([]int{9000}, 20)...)
		m.ok(m.store.Close())
		intact := must(vfs.ReadFile(m.disk, index))
		damage(m)
		m.ok(m.open())
		m.verify(m.find(l), version{exists: true, batches: want, highWatermark: 20, end: 20})
		if !slices.Equal(must(vfs.ReadFile(m.disk, index)), intact) {
			t.Fatal("the index was not restored")
		}
	}
}

// After a failed sync Linux keeps the pages readable and calls them clean, so no later sync writes them.
func TestRecoveryReliesOnNothingWhoseSyncFailed(t *testing.T) {
	const path = "/data/" + checkpointName
	m := newMachine(t, 1)
	m.limits.JournalBytes = 4 << 20 // so that the file is not merged meanwhile
	m.restart()
	l := m.create("t", m.topic(1<<20))
	want := m.ack(l, 100)
	failedAt := must(m.disk.Size(path))
	m.disk.SetFault(func(op vfs.Op, name string) error {
		if op == vfs.OpSync && name == path {
			return syscall.EIO
		}
		return nil
	})
	if m.store.Checkpoint() == nil {
		t.Fatal("the checkpoint succeeded")
	}
	m.disk = m.disk.Kill()
	sameFile := must(m.disk.Open(path, 0))
	m.ok(m.open())
	want = append(want, m.ack(m.find(l), 100)...)
	m.ok(errors.Join(vfs.Write(sameFile, make([]byte, blockSize), failedAt), sameFile.Sync()))
	m.powerCut()
	m.expect(m.find(l), want)
}

func TestDamageInAVeryLongFrameIsNotATornWrite(t *testing.T) {
	m := newMachine(t, 1)
	m.limits.JournalBytes, m.limits.ChunkBytes = damageSearchBytes+8<<20, 2<<20
	m.restart()
	l := m.create("t", m.topic(1<<30))
	_, position := m.store.dirs[0].journal.positions()
	b := m.batch(noProducer, 1<<20, 1)
	for range damageSearchBytes >> 20 {
		must(l.Append(b, 0, producers.FromClient, 0))
	}
	m.ack(l, 10)
	m.ack(l, 10)
	m.flip(journalFile, position+500)
	m.disk = m.disk.Kill()
	m.expectRefusal(journalFile + " is damaged")
}

func TestCuttingTheJournalsLastFrameIsLogged(t *testing.T) {
	for _, damaged := range []bool{false, true} {
		m := newMachine(t, 1)
		l := m.create("t", m.topic(1<<20))
		m.ack(l, 100)
		last, _ := m.store.dirs[0].journal.positions()
		m.ack(l, 100)
		if damaged {
			m.flip(journalFile, last+90)
		}
		core, warnings := observer.New(zap.WarnLevel)
		must(Open(Options{Config: m.broker, FS: m.disk.PowerCut(), Dirs: m.dirs, Limits: m.limits, Logger: zap.New(core)}))
		if logged := warnings.FilterField(zap.Int64("position", last)).Len() == 1; logged != damaged {
			t.Fatalf("with damage=%v the warnings are %v", damaged, warnings.All())
		}
	}
}
