package txn

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/coordinator/coordinatortest"
	"github.com/weirmq/weir/protocol"
)

const (
	testID        = "payments"
	testTimeoutMs = 10_000
	commit, abort = true, false
	v1, v2        = false, true
)

// scenario drives one machine by hand. Its log commits, and its markers arrive, only when told to.
type scenario struct {
	*coordinatortest.Harness[*machine]
	t          testing.TB
	world      world
	nextID     int64
	outOfIDs   bool
	deliveries []testDelivery
}

type testDelivery struct {
	Marker
	report func([]protocol.TopicPartition)
}

// answer is a request's reply. err is ErrPending until it comes.
type answer struct {
	Producer
	err error
}

func newScenario(t testing.TB) *scenario {
	settings, err := config.FromMap(nil)
	if err != nil {
		t.Fatal(err)
	}
	s := &scenario{t: t, nextID: 100}
	s.world = world{
		config: func() *config.Broker { return settings },
		takeID: func() (int64, bool) {
			if s.outOfIDs {
				return none, false
			}
			s.nextID++
			return s.nextID - 1, true
		},
		deliver: func(m Marker, report func([]protocol.TopicPartition)) {
			s.deliveries = append(s.deliveries, testDelivery{m, report})
		},
		submit: func(index int32, op func(*machine) error, done func(error)) { s.Runtime.Submit(index, op, done) },
	}
	s.Harness = coordinatortest.New(func(host *coordinator.Host) *machine { return newMachine(s.world, host) })
	return s
}

func partitions(indexes ...int32) []protocol.TopicPartition {
	return AppendPartitions(nil, "t", indexes)
}

func (s *scenario) request(op func(*machine) (Producer, error)) *answer {
	a := &answer{err: coordinatortest.ErrPending}
	s.world.submitHolding(0, testID, heldRequest{
		op: func(m *machine) (err error) {
			a.Producer, err = op(m)
			return err
		},
		done: func(err error) {
			if !errors.Is(a.err, coordinatortest.ErrPending) {
				s.t.Errorf("answered twice: %v, then %v", a.err, err)
			}
			a.err = err
		},
	})
	return a
}

func (s *scenario) init(claimed Producer) *answer {
	return s.request(func(m *machine) (Producer, error) { return m.initProducer(testID, testTimeoutMs, claimed) })
}

func (s *scenario) add(p Producer, indexes ...int32) *answer {
	return s.request(func(m *machine) (Producer, error) { return p, m.addPartitions(testID, p, partitions(indexes...), v1) })
}

func (s *scenario) end(p Producer, commit, v2 bool) *answer {
	return s.request(func(m *machine) (Producer, error) { return m.endTransaction(testID, p, commit, v2) })
}

// opened returns a producer with a transaction open on partitions 0 and 1.
func (s *scenario) opened() Producer {
	return s.ok(s.add(s.ok(s.init(NoProducer)), 1, 0))
}

// fails commits the log and checks the reply.
func (s *scenario) fails(a *answer, want error) {
	s.t.Helper()
	if s.Commit(); !errors.Is(a.err, want) {
		s.t.Fatalf("got error %v, want %v", a.err, want)
	}
}

func (s *scenario) waits(a *answer) *answer {
	s.t.Helper()
	s.fails(a, coordinatortest.ErrPending)
	return a
}

func (s *scenario) ok(a *answer) Producer {
	s.t.Helper()
	s.fails(a, nil)
	return a.Producer
}

func (s *scenario) gives(a *answer, id int64, epoch int16) Producer {
	s.t.Helper()
	if got, want := s.ok(a), (Producer{id, epoch}); got != want {
		s.t.Fatalf("got producer %v, want %v", got, want)
	}
	return a.Producer
}

// markers checks the deliveries begun since the last call, and ends them with the given partitions failed.
func (s *scenario) markers(want string, failed ...int32) {
	s.t.Helper()
	deliveries := s.deliveries
	s.deliveries = nil
	var got []string
	for _, d := range deliveries {
		outcome := map[bool]string{commit: "commit", abort: "abort"}[d.Commit]
		got = append(got, fmt.Sprintf("%s %d/%d coordinator=%d %v", outcome, d.ID, d.Epoch, d.CoordinatorEpoch, d.Partitions))
		d.report(partitions(failed...))
	}
	if got := strings.Join(got, "; "); got != want {
		s.t.Fatalf("got markers %q, want %q", got, want)
	}
}

func (s *scenario) state(want string) {
	s.t.Helper()
	var d Description
	err := s.Do(func(m *machine) (err error) {
		d, err = m.describe(testID)
		return err
	})
	got := fmt.Sprintf("%v %d/%d %v", d.State, d.ID, d.Epoch, d.Partitions)
	if errors.Is(err, kerr.TransactionalIDNotFound) {
		got = "unknown"
	}
	if got != want {
		s.t.Fatalf("state is %q (%v), want %q", got, err, want)
	}
}

// atEpoch returns a producer that has used up all the epochs before this one.
func (s *scenario) atEpoch(epoch int16) Producer {
	p := s.ok(s.init(NoProducer))
	p.Epoch = epoch
	return s.ok(s.request(func(m *machine) (Producer, error) {
		next := m.entries[testID].record
		next.Producer = p
		return p, m.write(testID, next)
	}))
}
