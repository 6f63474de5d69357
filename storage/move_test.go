package storage

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

func TestInterruptedMoveLosesNothingWhenEitherDirectoryIsThenAway(t *testing.T) {
	for _, away := range []string{"/a", "/b"} {
		for changes, moved := 1, false; !moved; changes++ {
			m := newMachine(t, uint64(changes), "/a", "/b")
			l := m.create("t", m.topic(1<<20))
			m.ack(l, 100)
			m.disk.StopAt(changes)
			moved = moveNow(m.store, l, "/b") == nil

			m.disk = m.disk.PowerCut()
			m.disk.SetFault(func(_ vfs.Op, path string) error {
				if strings.HasPrefix(path, away) {
					return syscall.EIO
				}
				return nil
			})
			m.ok(m.open())
			want := int64(1)
			if found := m.store.Log(l.ID()); found != nil && found.Err() == nil {
				m.ack(found, 100)
				want++
			}

			m.powerCut()
			if found := m.find(l); found.Err() != nil || found.Offsets().End != want {
				t.Fatalf("cut at change %d, then without %s: the log ends at %d, want %d (%v)", changes, away, found.Offsets().End, want, found.Err())
			}
		}
	}
}

func TestAMoveNeverOverwritesAnotherTopicOfTheSameName(t *testing.T) {
	m := newMachine(t, 1, "/a", "/b")
	former := m.create("t", m.topic(1<<20))
	m.ack(former, 100)
	m.disk.SetFault(func(_ vfs.Op, path string) error {
		if strings.HasPrefix(path, "/a") {
			return syscall.EIO
		}
		return nil
	})
	m.add(former, 100)
	m.store.Commit()
	current := must(m.store.Create(protocol.PartitionID{Topic: protocol.TopicID{0xff}}, "t", m.topic(1<<20)))
	want := m.ack(current, 200)
	m.disk.SetFault(nil)
	m.powerCut()

	former, current = m.find(former), m.find(current)
	if err := moveNow(m.store, former, current.Dir()); !errors.Is(err, errNameContested) {
		t.Fatalf("the move gave %v", err)
	}
	m.ok(m.store.Delete(former))
	m.ok(moveNow(m.store, current, "/a"))
	m.powerCut()
	m.expect(m.find(current), want)
}

func moveNow(s *Store, l *Log, dir string) error {
	return s.Move(context.Background(), l, dir, func(context.Context, int) error { return nil })
}
