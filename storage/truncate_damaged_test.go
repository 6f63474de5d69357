package storage

import (
	"slices"
	"testing"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

func TestSalvageHonoursATruncationThatWasOnlyInTheJournal(t *testing.T) {
	for name, c := range map[string]struct {
		segmentBytes int64
		damage       func(*machine) error
		lost         [2]int
	}{
		"its segment is missing":    {1 << 20, func(m *machine) error { return m.disk.Remove(firstSegment) }, [2]int{0, 2}},
		"an earlier one is missing": {1500, func(m *machine) error { return m.disk.Remove(firstSegment) }, [2]int{0, 1}},
		"its segment is short": {1 << 20, func(m *machine) error {
			return vfs.With(m.disk, firstSegment, 0, func(f vfs.File) error { return f.Truncate(1500) })
		}, [2]int{1, 2}},
	} {
		for _, committed := range []int{0, 1} {
			t.Run(name, func(t *testing.T) {
				m := newMachine(t, 1)
				l := m.create("t", m.topic(c.segmentBytes))
				batches := m.ack(l, 1000, 1000)
				m.ok(m.store.Checkpoint())
				batches = append(batches, m.ack(l, slices.Repeat([]int{100}, committed)...)...)
				m.ack(l, 110, 120)
				m.ok(l.Truncate(int64(len(batches))))
				batches = append(batches, m.ack(l, 200, 210, 220)...)
				m.ok(c.damage(m))
				m.ok(m.disk.SyncAll("/data"))
				m.powerCut()
				m.powerCut()
				if m.find(l).Err() == nil {
					t.Fatal("the cut has hidden the damage")
				}
				must(m.find(l).Salvage())
				m.restart()
				left := slices.DeleteFunc(must(scanAll(m.find(l))), func(b protocol.Batch) bool { return b.RecordCount() == 0 })
				if !sameBatches(left, slices.Delete(batches, c.lost[0], c.lost[1])) {
					t.Fatalf("%d batches are left, and not those that followed the cut", len(left))
				}
			})
		}
	}
}
