package txn

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
)

// Options configures a Coordinator.
type Options struct {
	Logger *zap.Logger
	Now    func() time.Time
	Config func() *config.Broker
	// Partitions returns the partition count of the transaction log, or 0 while it does not exist.
	Partitions func() int
	// AllocateIDs reserves a block of producer IDs that no other node will get.
	AllocateIDs func(context.Context) (first, count int64, err error)
	Cluster     Cluster
}

// Coordinator serves the transactional IDs whose partition of the transaction log this node leads. Its
// methods block until their answer is committed, and are safe for concurrent use.
type Coordinator struct {
	runtime *coordinator.Runtime[*machine]
	world   world
	ids     *idPool
	courier *courier
}

// New returns a coordinator that leads nothing. Run starts it.
func New(options Options) *Coordinator {
	c := &Coordinator{ids: newIDPool(options.AllocateIDs, options.Logger), courier: newCourier(options.Cluster, options.Logger)}
	c.runtime = newRuntime(options, &c.world)
	c.world = world{config: options.Config, takeID: c.ids.take, deliver: c.courier.Deliver, submit: c.runtime.Submit}
	return c
}

// newRuntime reads w only when it makes a machine, since w refers to the runtime.
func newRuntime(options Options, w *world) *coordinator.Runtime[*machine] {
	nodeBytes := new(atomic.Int64)
	return coordinator.New(coordinator.Options[*machine]{
		Logger: options.Logger, Now: options.Now, Partitions: options.Partitions,
		NewMachine: func(host *coordinator.Host) *machine {
			m := newMachine(*w, host)
			m.nodeBytes = nodeBytes
			return m
		},
	})
}

// Observer returns what must watch the partitions of the transaction log.
func (c *Coordinator) Observer() replication.Observer { return c.runtime.Observer() }

// Run works until ctx ends.
func (c *Coordinator) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { c.ids.Run(ctx) })
	c.runtime.Run(ctx)
	c.courier.Close()
	running.Wait()
}

// NewProducer returns an identity for an idempotent producer. Any node can give one.
func (c *Coordinator) NewProducer(ctx context.Context) (Producer, error) {
	return c.needingID(ctx, func() (Producer, error) {
		if id, ok := c.ids.take(); ok {
			return Producer{id, 0}, nil
		}
		return NoProducer, errNoProducerID
	})
}

// InitProducer fences every earlier user of a transactional ID and returns the identity for the next.
// claimed is NoProducer, or the identity of a client that wants a new epoch for itself (KIP-360).
func (c *Coordinator) InitProducer(ctx context.Context, id string, timeoutMs int32, claimed Producer) (Producer, error) {
	return c.assign(ctx, id, func(m *machine) (Producer, error) { return m.initProducer(id, timeoutMs, claimed) })
}

// End commits or aborts p's transaction, and returns the identity for the next one. Once it succeeds,
// every partition of the transaction will get the outcome.
func (c *Coordinator) End(ctx context.Context, id string, p Producer, commit, v2 bool) (Producer, error) {
	return c.assign(ctx, id, func(m *machine) (Producer, error) { return m.endTransaction(id, p, commit, v2) })
}

// AddPartitions adds to p's transaction, and opens one if there is none.
func (c *Coordinator) AddPartitions(id string, p Producer, partitions []protocol.TopicPartition, v2 bool) error {
	return c.do(id, func(m *machine) error { return m.addPartitions(id, p, partitions, v2) })
}

// Verify reports, for each of partitions, whether p's transaction includes it.
func (c *Coordinator) Verify(id string, p Producer, partitions []protocol.TopicPartition) (included []bool, err error) {
	err = c.do(id, func(m *machine) (err error) {
		included, err = m.verifyPartitions(id, p, partitions)
		return err
	})
	return included, err
}

// Describe returns the state of a transactional ID.
func (c *Coordinator) Describe(id string) (description Description, err error) {
	err = c.do(id, func(m *machine) (err error) {
		description, err = m.describe(id)
		return err
	})
	return description, err
}

// List returns the matching transactional IDs on this node.
func (c *Coordinator) List(filter Filter) ([]Description, error) {
	var all []Description
	for _, index := range c.runtime.Led() {
		var found []Description
		err := c.runtime.Do(index, func(m *machine) error {
			found = m.appendMatching(nil, &filter)
			return nil
		})
		if err == nil {
			all = append(all, filter.keepNamed(found)...)
		} else if !errors.Is(err, kerr.NotCoordinator) {
			return nil, err
		}
	}
	return all, nil
}

func (c *Coordinator) do(id string, op func(*machine) error) error {
	if id == "" || len(id) > math.MaxInt16 {
		return protocol.Errorf(kerr.InvalidRequest, "a transactional ID takes 1 to %d bytes, not %d", math.MaxInt16, len(id))
	}
	result := make(chan error, 1)
	c.world.submitHolding(c.runtime.IndexFor(id), id, heldRequest{op, func(err error) { result <- err }})
	return <-result
}

// assign runs an operation that returns an identity, and so may need a new producer ID.
func (c *Coordinator) assign(ctx context.Context, id string, op func(*machine) (Producer, error)) (Producer, error) {
	return c.needingID(ctx, func() (assigned Producer, err error) {
		err = c.do(id, func(m *machine) (err error) {
			assigned, err = op(m)
			return err
		})
		return assigned, err
	})
}

// needingID repeats try while it lacks a producer ID and the pool may soon have one.
func (c *Coordinator) needingID(ctx context.Context, try func() (Producer, error)) (Producer, error) {
	p, err := try()
	if errors.Is(err, errNoProducerID) {
		ctx, cancel := context.WithTimeout(ctx, idPatience)
		defer cancel()
		for errors.Is(err, errNoProducerID) && c.ids.await(ctx) {
			p, err = try()
		}
	}
	if err != nil {
		return NoProducer, err
	}
	return p, nil
}
