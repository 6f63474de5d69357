package txn

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestAFullNodeRefusesOnlyNewTransactionalIDs(t *testing.T) {
	s := newScenario(t)
	p := s.ok(s.init(NoProducer))
	var first *machine
	others := s.world.config().MemoryShares().Transactions
	s.fails(s.request(func(m *machine) (Producer, error) {
		first = m
		m.nodeBytes.Add(others)
		return m.initProducer("another", testTimeoutMs, NoProducer)
	}), kerr.PolicyViolation)
	s.ok(s.end(s.ok(s.add(p, 0)), commit, v2))
	if s.Reload(); first.nodeBytes.Load() != others {
		t.Fatalf("a shard that has stopped still counts for %d bytes", first.nodeBytes.Load()-others)
	}
}
