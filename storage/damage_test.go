package storage

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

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

func TestADamagedSegmentTakesOnlyItsPartitionOffline(t *testing.T) {
	for name, damage := range map[string]func(*machine){
		"header":  func(m *machine) { m.flip(firstSegment, 16) },
		"record":  func(m *machine) { m.flip(firstSegment, 500) },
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
