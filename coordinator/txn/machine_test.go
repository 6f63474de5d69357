package txn

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator"
)

func TestMarkersFollowOnlyACommittedDecision(t *testing.T) {
	s := newScenario(t)
	p := s.opened()
	lost := s.end(p, commit, v1)
	s.markers("")
	s.Log.DropUncommitted()
	s.Reload()
	s.fails(lost, kerr.NotCoordinator)
	s.markers("")
	s.state("Ongoing 100/0 [t-0 t-1]")

	s.ok(s.end(p, commit, v1)) // answered before any marker is written
	s.markers("commit 100/0 coordinator=1 [t-0 t-1]")
	s.state("CompleteCommit 100/0 []")
}

func TestNewCoordinatorFinishesADecidedTransaction(t *testing.T) {
	s := newScenario(t)
	s.ok(s.end(s.opened(), commit, v2))
	stale := s.deliveries[0]
	s.deliveries = nil
	s.Reload()
	stale.report(nil)
	s.state("PrepareCommit 100/1 [t-0 t-1]")
	s.markers("commit 100/1 coordinator=1 [t-0 t-1]", 1)
	s.state("PrepareCommit 100/1 [t-1]")
	s.Advance(firstMarkerRetry)
	s.markers("commit 100/1 coordinator=1 [t-1]")
	s.state("CompleteCommit 100/1 []")
}

func TestFailedAppendsChangeNothingAndOwnWritesAreRetried(t *testing.T) {
	s := newScenario(t)
	p := s.opened()
	s.Log.AppendErr = kerr.NotEnoughReplicas
	s.fails(s.end(p, commit, v2), kerr.CoordinatorNotAvailable)
	s.Advance(time.Minute)
	s.state("Ongoing 100/0 [t-0 t-1]")
	s.Log.AppendErr = nil
	s.Advance(appendRetryDelay)
	s.Log.AppendErr = kerr.NotEnoughReplicas
	s.markers("abort 100/1 coordinator=0 [t-0 t-1]")
	s.Log.AppendErr = nil
	s.Advance(lastMarkerRetry)
	s.markers("")
	s.state("CompleteAbort 100/1 []")
}

func TestEndRepeatsButNeverReverses(t *testing.T) {
	for _, version := range []bool{v1, v2} {
		for _, outcome := range []bool{commit, abort} {
			s := newScenario(t)
			p := s.opened()
			next := s.ok(s.end(p, outcome, version))
			if raised := next.Epoch > p.Epoch; raised != version {
				t.Fatalf("v2=%v: epoch went from %d to %d", version, p.Epoch, next.Epoch)
			}
			for _, step := range []func(){func() {}, func() { s.deliveries[0].report(nil) }, s.Reload} {
				step()
				s.gives(s.end(p, outcome, version), next.ID, next.Epoch)
				s.fails(s.end(p, !outcome, version), kerr.InvalidTxnState)
			}
			if outcome == commit {
				s.ok(s.end(p, commit, !version))
			}
		}
	}
}

// A deposed coordinator's log takes appends, but commits none.
func TestDeposedCoordinatorConfirmsNoRepeatOfTheOlderProtocol(t *testing.T) {
	for name, repeat := range map[string]func(*scenario, Producer) *answer{
		"partition": func(s *scenario, p Producer) *answer { return s.add(p, 0) },
		"decided":   func(s *scenario, p Producer) *answer { return s.end(s.ok(s.end(p, commit, v1)), commit, v1) },
		"complete": func(s *scenario, p Producer) *answer {
			s.ok(s.end(p, abort, v1))
			s.markers("abort 100/0 coordinator=0 [t-0 t-1]")
			s.Commit()
			return s.end(p, abort, v1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			a := repeat(s, s.opened())
			s.Log.DropUncommitted()
			s.Reload()
			s.fails(a, kerr.NotCoordinator)
		})
	}
}

func TestRepeatedEndSendsNoSecondMarker(t *testing.T) {
	s := newScenario(t)
	p := s.ok(s.end(s.opened(), commit, v1))
	s.ok(s.end(p, commit, v1))
	s.markers("commit 100/0 coordinator=0 [t-0 t-1]")
	s.state("CompleteCommit 100/0 []")
}

func TestDelayedV2EndCannotEndTheNextTransaction(t *testing.T) {
	s := newScenario(t)
	first := s.opened()
	second := s.gives(s.end(first, abort, v2), 100, 1)
	s.markers("abort 100/1 coordinator=0 [t-0 t-1]")
	s.ok(s.add(second, 2))
	s.fails(s.end(first, abort, v2), kerr.ProducerFenced)
	s.fails(s.add(first, 3), kerr.ProducerFenced)
	s.state("Ongoing 100/1 [t-2]")
}

func TestOnlyV2MayAbortWithNothingOpen(t *testing.T) {
	s := newScenario(t)
	p := s.gives(s.init(NoProducer), 100, 0)
	s.fails(s.end(p, abort, v1), kerr.InvalidTxnState)
	s.fails(s.end(p, commit, v2), kerr.InvalidTxnState)
	s.fails(s.end(Producer{7, 0}, abort, v2), kerr.InvalidProducerIDMapping)
	s.gives(s.end(s.gives(s.end(p, abort, v2), 100, 1), abort, v2), 100, 2)
	s.markers("")
}

func TestNextTransactionWaitsForTheMarkers(t *testing.T) {
	s := newScenario(t)
	p := s.ok(s.end(s.opened(), commit, v2))
	refused := s.waits(s.add(p, 5))
	s.Advance(holdLimit)
	s.fails(refused, kerr.ConcurrentTransactions)

	held := s.waits(s.add(p, 5))
	s.markers("commit 100/1 coordinator=0 [t-0 t-1]")
	s.Log.Commit() // one sync covers the completion and the new transaction
	s.Runtime.HighWatermarkMoved(0)
	if held.err != nil {
		t.Fatal(held.err)
	}
	s.state("Ongoing 100/1 [t-5]")
}

func TestHeldRequestsAreBoundedAndFailWithTheCoordinator(t *testing.T) {
	s := newScenario(t)
	p := s.ok(s.end(s.opened(), commit, v1))
	var held *answer
	for range maxHeld {
		held = s.waits(s.add(p, 5))
	}
	s.fails(s.add(p, 5), kerr.ConcurrentTransactions)
	s.Reload()
	s.fails(held, kerr.NotCoordinator)
}

func TestInitAbortsAndFencesTheOldClient(t *testing.T) {
	s := newScenario(t)
	old := s.opened()
	init := s.waits(s.init(NoProducer))
	s.fails(s.end(old, abort, v2), kerr.ProducerFenced)
	s.markers("abort 100/1 coordinator=0 [t-0 t-1]")
	s.ok(s.add(s.gives(init, 100, 2), 4))
	s.fails(s.end(old, commit, v1), kerr.ProducerFenced)
	s.fails(s.init(old), kerr.ProducerFenced)
	s.state("Ongoing 100/2 [t-4]")
}

func TestClientRaisesItsOwnEpochOnce(t *testing.T) {
	s := newScenario(t)
	p := s.ok(s.init(NoProducer))
	s.gives(s.init(p), 100, 1)
	s.Reload()
	s.gives(s.init(p), 100, 1)
	s.gives(s.init(NoProducer), 100, 2)
	s.fails(s.init(Producer{100, 1}), kerr.ProducerFenced)
}

func TestTimeoutCountsFromTheStartAcrossCoordinators(t *testing.T) {
	s := newScenario(t)
	p := s.opened()
	s.Advance(6 * time.Second)
	s.ok(s.add(p, 2))
	s.Reload()
	s.Advance(4*time.Second - time.Millisecond)
	s.markers("")
	s.Advance(time.Millisecond)
	s.markers("abort 100/1 coordinator=1 [t-0 t-1 t-2]")
	s.fails(s.end(p, commit, v2), kerr.ProducerFenced)
	s.fails(s.end(p, commit, v1), kerr.ProducerFenced)
	s.gives(s.end(p, abort, v2), 100, 1)
	s.gives(s.init(p), 100, 1)
}

func TestLastEpochGivesWayToANewProducerID(t *testing.T) {
	t.Run("at the end of a transaction", func(t *testing.T) {
		s := newScenario(t)
		old := s.ok(s.add(s.atEpoch(lastClientEpoch), 0))
		s.outOfIDs = true
		s.fails(s.end(old, commit, v2), kerr.CoordinatorLoadInProgress)
		s.outOfIDs = false
		fresh := s.gives(s.end(old, commit, v2), 101, 0)
		s.deliveries = nil
		s.Reload()
		s.gives(s.end(old, commit, v2), 101, 0)
		s.markers("commit 100/32767 coordinator=1 [t-0]")
		s.gives(s.end(old, commit, v2), 101, 0)
		s.fails(s.add(old, 1), kerr.ProducerFenced)
		s.ok(s.add(fresh, 1))
	})
	t.Run("at init", func(t *testing.T) {
		s := newScenario(t)
		old := s.atEpoch(lastClientEpoch)
		s.gives(s.init(old), 101, 0)
		s.gives(s.init(old), 101, 0)
	})
	t.Run("after a timeout", func(t *testing.T) {
		s := newScenario(t)
		old := s.ok(s.add(s.atEpoch(lastClientEpoch), 0))
		s.Advance(time.Minute)
		s.markers("abort 100/32767 coordinator=0 [t-0]")
		s.fails(s.end(old, abort, v2), kerr.ProducerFenced)
		s.fails(s.add(Producer{100, math.MaxInt16}, 0), kerr.ProducerFenced)
		s.gives(s.init(old), 101, 0)
		s.gives(s.init(old), 101, 0)
	})
}

func TestIdleIDsExpireForGood(t *testing.T) {
	const week = 7 * 24 * time.Hour
	s := newScenario(t)
	p := s.ok(s.end(s.opened(), commit, v1))
	s.Advance(2 * week)
	s.state("PrepareCommit 100/0 [t-0 t-1]")
	s.markers("commit 100/0 coordinator=0 [t-0 t-1]")
	s.Advance(week - time.Minute)
	s.state("CompleteCommit 100/0 []")
	s.Advance(2 * time.Hour)
	s.Reload()
	s.state("unknown")
	s.fails(s.add(p, 0), kerr.InvalidProducerIDMapping)
	s.gives(s.init(p), 101, 0)
}

func TestInitRefusesBadTimeoutsAndAFullShard(t *testing.T) {
	s := newScenario(t)
	init := func(id string, timeoutMs int32) *answer {
		return s.request(func(m *machine) (Producer, error) { return m.initProducer(id, timeoutMs, NoProducer) })
	}
	s.fails(init("a", 0), kerr.InvalidTransactionTimeout)
	s.fails(init("a", 900_001), kerr.InvalidTransactionTimeout)
	s.ok(init("a", 900_000))
	for i := 0; ; i++ {
		if a := init(strconv.Itoa(i)+strings.Repeat("x", 32_000), 1); i > maxShardBytes/32_000 {
			s.fails(a, kerr.PolicyViolation)
			break
		}
	}
	s.gives(init("a", 1), 100, 1)
}

func TestVerifyNamesPartitionsOutsideTheTransaction(t *testing.T) {
	s := newScenario(t)
	p := s.opened()
	var included []bool
	s.ok(s.request(func(m *machine) (_ Producer, err error) {
		included, err = m.verifyPartitions(testID, p, partitions(1, 2))
		return p, err
	}))
	if !slices.Equal(included, []bool{true, false}) {
		t.Fatalf("included: %v", included)
	}
}

func TestListFilters(t *testing.T) {
	s := newScenario(t)
	s.opened()
	s.Advance(time.Second)
	pattern := func(expression string) *coordinator.Pattern {
		compiled, err := coordinator.CompilePattern(expression)
		if err != nil {
			t.Fatal(err)
		}
		return compiled
	}
	for i, c := range []struct {
		filter Filter
		want   int
	}{
		{Filter{}, 1},
		{Filter{States: map[kmsg.TransactionState]bool{kmsg.TransactionStateOngoing: true}, ProducerIDs: map[int64]bool{100: true}}, 1},
		{Filter{States: map[kmsg.TransactionState]bool{}}, 0},
		{Filter{ProducerIDs: map[int64]bool{1: true}}, 0},
		{Filter{OlderThan: new(999 * time.Millisecond), Pattern: pattern("pay.*")}, 1},
		{Filter{OlderThan: new(time.Second)}, 0},
		{Filter{Pattern: pattern("pay")}, 0},
	} {
		var found []Description
		if err := s.Do(func(m *machine) error { found = c.filter.keepNamed(m.appendMatching(nil, &c.filter)); return nil }); err != nil || len(found) != c.want {
			t.Errorf("filter %d found %v (%v), want %d", i, found, err, c.want)
		}
	}
}

func TestATransactionNeverGrowsTooLargeToEnd(t *testing.T) {
	s := newScenario(t)
	s.Log.MaxBytes = 1000
	p := s.opened()
	for index := int32(2); ; index++ {
		a := s.add(p, index)
		if s.Commit(); a.err != nil {
			break
		}
	}
	s.ok(s.end(p, commit, v2))
}

func TestThePartitionsOfOpenTransactionsCountAgainstTheShardsMemory(t *testing.T) {
	const nearlyFull = maxShardBytes + maxShardBytes/4 - 1000
	s := newScenario(t)
	p := s.ok(s.init(NoProducer))
	s.ok(s.request(func(m *machine) (Producer, error) { m.bytes = nearlyFull; return p, nil }))
	var refusal error
	for index := int32(0); refusal == nil && index < 1000; index++ {
		a := s.add(p, index)
		s.Commit()
		refusal = a.err
	}
	if !errors.Is(refusal, kerr.PolicyViolation) {
		t.Fatalf("got %v, want POLICY_VIOLATION", refusal)
	}
	s.ok(s.end(p, commit, v2))
	s.deliveries[0].report(nil)
	s.ok(s.request(func(m *machine) (Producer, error) {
		if m.bytes != nearlyFull {
			t.Errorf("a completed transaction still counts for %d bytes", m.bytes-nearlyFull)
		}
		return p, nil
	}))
}
