package storage

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
	"github.com/weirmq/weir/storage/vfs"
)

// fill writes until it is refused for want of room, and returns how often it succeeded.
func (m *machine) fill(write func() error) (count int) {
	m.t.Helper()
	for ; count < 10_000; count++ {
		if err := write(); errors.Is(err, kerr.KafkaStorageError) && strings.Contains(err.Error(), "almost full") {
			return count
		} else if err != nil {
			m.t.Fatal(err)
		}
		m.ok(m.store.Checkpoint())
	}
	m.t.Fatal("the disk never filled")
	return count
}

func (m *machine) appender(l *Log, size int) func() error {
	return func() error {
		_, err := l.Append(m.batch(noProducer, size, 1), 0, producers.FromCoordinator, 0)
		return err
	}
}

func TestAFullDiskLeavesRoomForWhatEmptiesIt(t *testing.T) {
	m := newMachine(t, 1)
	m.disk.SetCapacity(16 << 20)
	big := m.topic(1 << 30)
	records, followed, offsets := m.create("t", big), m.create("f", big), m.create(protocol.OffsetsTopic, big)
	transactions, compacted := m.create(protocol.TransactionsTopic, big), m.create("c", m.topic(200_000))
	kept := m.ack(compacted, 90_000, 90_000, 90_000)
	m.fill(m.appender(records, 100_000))
	m.fill(m.appender(records, 10_000))
	if !m.store.Full() {
		t.Fatal("a store that refuses records does not say so")
	}

	copied := m.fill(func() error {
		b := m.batch(noProducer, 10_000, 1)
		b.SetBaseOffset(followed.Offsets().End)
		return followed.AppendReplicated(b)
	})
	commits := m.fill(m.appender(offsets, 10_000))
	if copied < 3 || commits < 20 {
		t.Fatalf("after producers were refused, a follower took %d batches and the offsets topic %d", copied, commits)
	}
	m.ok(m.appender(transactions, 10_000)())
	must(records.Append(protocol.MarkerBatch(7, 0, true, 0, 1), 0, producers.FromCoordinator, 0))
	m.ok(compacted.Replace(0, 2, func(write func(protocol.Batch) error) error { return write(kept[1]) }))
	m.restart()
	m.expect(m.find(compacted), kept[1:])

	m.fill(m.appender(m.find(transactions), 10_000))
	m.restart()
	m.fill(m.appender(m.find(followed), 100_000))
	m.ok(m.store.Delete(m.find(records)))
	m.store.Maintain()
	m.store.Maintain()
	if m.store.Full() {
		t.Fatal("a store with room is still full")
	}
	m.ack(m.find(followed), 100_000)
}

// Another program can take the last of the disk, so that any one write or sync fails.
func TestAnyFailedWriteEndsTheDirectoryAndLosesNothingAcknowledged(t *testing.T) {
	for failing := 1; ; failing++ {
		m := newMachine(t, uint64(failing))
		l := m.create("t", m.topic(10_000))
		all := m.ack(l, 6000)
		changes := 0
		m.disk.SetFault(func(op vfs.Op, _ string) error {
			if changes += int(bit(op != vfs.OpRead)); op != vfs.OpRead && changes == failing {
				return syscall.ENOSPC // A second try would seem to work.
			}
			return nil
		})
		all = append(all, m.add(l, 6000, 100)...)
		m.store.Commit()
		err := m.store.Checkpoint()
		if changes < failing {
			return
		}
		if appendErr := m.appender(l, 1)(); !errors.Is(err, kerr.KafkaStorageError) || !errors.Is(appendErr, kerr.KafkaStorageError) {
			t.Fatalf("after change %d failed, a checkpoint gave %v and an append %v", failing, err, appendErr)
		}
		acknowledged := int(l.Offsets().Synced)
		m.restart()
		got := must(scanAll(m.find(l)))
		if len(got) < acknowledged || !sameBatches(got, all[:len(got)]) || m.store.Identity().CleanShutdown {
			t.Fatalf("after change %d failed, %d of %d acknowledged batches are left, and the identity is %+v", failing, len(got), acknowledged, m.store.Identity())
		}
	}
}
