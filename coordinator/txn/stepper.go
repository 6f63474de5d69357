package txn

import (
	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
)

// Stepper is a Coordinator's rules without its goroutines, for a simulator. It speaks transactions
// v2. No method blocks, and each calls done once.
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
func (s *Stepper) AddPartition(id string, p Producer, partition protocol.TopicPartition, done func(Producer, error)) {
	s.assign(id, func(m *machine) (Producer, error) {
		return p, m.addPartitions(id, p, []protocol.TopicPartition{partition}, true)
	}, done)
}

// End is Coordinator.End.
func (s *Stepper) End(id string, p Producer, commit bool, done func(Producer, error)) {
	s.assign(id, func(m *machine) (Producer, error) { return m.endTransaction(id, p, commit, true) }, done)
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
