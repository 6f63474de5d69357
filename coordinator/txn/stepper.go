package txn

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
)

// Stepper is a Coordinator's rules without its goroutines, for a simulator. No method blocks,
// and each calls done once.
type Stepper struct {
	runtime *coordinator.Runtime[*machine]
	world   world
}

// NewStepper returns a stepper that leads nothing. takeID stands for options.AllocateIDs, and
// deliver for options.Cluster: it reports, once, the partitions that still lack the marker.
func NewStepper(options Options, takeID func() (int64, bool), deliver func(Marker, func(failed []protocol.TopicPartition))) *Stepper {
	s := new(Stepper)
	s.runtime = newRuntime(options, &s.world)
	s.world = world{config: options.Config, takeID: takeID, deliver: deliver, submit: s.runtime.Submit}
	return s
}

// Observer returns what must watch the partitions of the transaction log.
func (s *Stepper) Observer() replication.Observer { return s.runtime.Observer() }

// Tick loads the shards that need it and fires the timers that are due.
func (s *Stepper) Tick() {
	s.runtime.Load()
	s.runtime.Tick()
}

// InitProducer is Coordinator.InitProducer.
func (s *Stepper) InitProducer(id string, timeoutMs int32, claimed Producer, done func(Producer, error)) {
	s.assign(id, func(m *machine) (Producer, error) { return m.initProducer(id, timeoutMs, claimed) }, done)
}

// AddPartition is Coordinator.AddPartitions. It gives p back.
func (s *Stepper) AddPartition(id string, p Producer, partition protocol.TopicPartition, v2 bool, done func(Producer, error)) {
	s.assign(id, func(m *machine) (Producer, error) {
		return p, m.addPartitions(id, p, []protocol.TopicPartition{partition}, v2)
	}, done)
}

// Verify is Coordinator.Verify. It gives p back, or INVALID_TXN_STATE if the transaction lacks the partition.
func (s *Stepper) Verify(id string, p Producer, partition protocol.TopicPartition, done func(Producer, error)) {
	s.assign(id, func(m *machine) (Producer, error) {
		included, err := m.verifyPartitions(id, p, []protocol.TopicPartition{partition})
		if err == nil && !included[0] {
			err = kerr.InvalidTxnState
		}
		return p, err
	}, done)
}

// End is Coordinator.End.
func (s *Stepper) End(id string, p Producer, commit, v2 bool, done func(Producer, error)) {
	s.assign(id, func(m *machine) (Producer, error) { return m.endTransaction(id, p, commit, v2) }, done)
}

func (s *Stepper) assign(id string, op func(*machine) (Producer, error), done func(Producer, error)) {
	assigned := NoProducer
	s.world.submitHolding(s.runtime.IndexFor(id), id, heldRequest{
		op: func(m *machine) (err error) {
			assigned, err = op(m)
			return err
		},
		done: func(err error) { done(assigned, err) },
	})
}
