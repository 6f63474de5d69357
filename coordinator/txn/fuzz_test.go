package txn

import (
	"reflect"
	"testing"
	"time"
)

// FuzzTransactionRecords checks that a shard either refuses its log, or finishes every decided
// transaction in it and holds only records that it can write again.
func FuzzTransactionRecords(f *testing.F) {
	for _, story := range []func(*scenario){
		func(s *scenario) { s.opened() },
		func(s *scenario) { s.ok(s.end(s.opened(), commit, v2)) },
		func(s *scenario) { s.ok(s.end(s.ok(s.add(s.atEpoch(lastClientEpoch), 0)), abort, v2)) },
	} {
		s := newScenario(f)
		story(s)
		dump, err := s.Log.Dump()
		if err != nil {
			f.Fatal(err)
		}
		f.Add(dump)
	}
	f.Fuzz(func(t *testing.T, dump []byte) {
		s := newScenario(t)
		if s.Restore(dump) != nil {
			return
		}
		s.Advance(2 * testTimeoutMs * time.Millisecond)
		for _, d := range s.deliveries {
			d.report(nil)
		}
		s.ok(s.request(func(m *machine) (Producer, error) {
			for id, e := range m.entries {
				once, err := parseValue(e.appendValue(nil))
				if err != nil || once.Producer != e.Producer || once.state != e.state || !reflect.DeepEqual(once.partitions, e.partitions) {
					t.Errorf("%q is %+v, and was written as %+v (%v)", id, e.record, once, err)
				}
				if e.ending() {
					t.Errorf("%q is still %v", id, e.state)
				}
			}
			return NoProducer, nil
		}))
	})
}
