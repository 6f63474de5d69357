package producers

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/weirmq/weir/protocol"
)

// FuzzProducerSnapshot checks that a snapshot is refused without effect, or gives a state that works and can be saved.
func FuzzProducerSnapshot(f *testing.F) {
	var seed State
	for i, b := range []protocol.Batch{data(1, 0, 0, 3, false), data(1, 0, 3, 1, false), data(5, 2, 0, 1, true), data(9, 0, 0, 2, true), protocol.MarkerBatch(5, 2, false, 1, 0)} {
		b.SetBaseOffset(int64(10 * i))
		seed.Apply(b)
	}
	before := seed.AppendSnapshot(nil)
	f.Add(before)
	f.Fuzz(func(t *testing.T, snapshot []byte) {
		var s, again State
		expect(t, s.Restore(before), nil)
		if s.Restore(snapshot) != nil {
			if !bytes.Equal(s.AppendSnapshot(nil), before) {
				t.Fatal("a refused snapshot changed the state")
			}
			return
		}
		expect(t, again.Restore(s.AppendSnapshot(nil)), nil)
		if !reflect.DeepEqual(again.Active(), s.Active()) {
			t.Fatalf("%v was saved as %v", s.Active(), again.Active())
		}
		for _, p := range s.Active() {
			if _, found := s.search(p.ID); found == nil || p.ID < 0 {
				t.Fatalf("producer %d cannot be found", p.ID)
			}
			s.Apply(protocol.MarkerBatch(p.ID, p.Epoch, true, 0, 0))
		}
		if len(s.unstable.open) > 0 {
			t.Fatalf("transactions at %v are open after every producer's marker", s.unstable.open)
		}
	})
}
