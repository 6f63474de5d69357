package storage

import (
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/storage/vfs"
)

func TestInterruptedMoveLosesNothingWhenEitherDirectoryIsThenAway(t *testing.T) {
	for _, away := range []string{"/a", "/b"} {
		for changes, moved := 1, false; !moved; changes++ {
			m := newMachine(t, uint64(changes), "/a", "/b")
			l := m.create("t", m.topic(1<<20))
			m.ack(l, 100)
			m.disk.StopAt(changes)
			moved = m.store.Move(l, "/b") == nil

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
