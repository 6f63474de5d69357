package simulator

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
)

const clusterID = "simulated"

// control is the controller and the metadata store.
type control struct {
	*host
	settings *config.Broker
	store    *metadata.MemoryStore
	images   []*metadata.Image // what a watch of the store shows, by revision

	stepper  *controller.Stepper
	image    *metadata.Image // the controller's own
	election int64
	jobs     []*job

	deposed       bool    // another controller is to take over
	timeoutChance float64 // that a write times out, whether or not it commits
}

type job struct {
	decide func(*controller.Stepper) error
	err    error
	done   bool
}

func (s *simulation) newControl() *control {
	c := &control{host: s.newHost(controllerAddress), settings: s.config(controllerAddress), store: metadata.NewMemoryStore(), images: []*metadata.Image{metadata.Empty()}}
	c.spawn(func(t *task) {
		for isolated := false; ; {
			isolated = c.reign(t, isolated)
			c.counts["controller replaced"]++
		}
	})
	return c
}

func (c *control) latest() *metadata.Image { return c.images[len(c.images)-1] }

// reign is one controller's life. It reports whether that ended in yielding.
func (c *control) reign(t *task, afterIsolation bool) (isolated bool) {
	c.notef("a new controller")
	c.stepper, c.deposed = controller.NewStepper(c.settings, afterIsolation, c.wallClock()), false
	for certain := false; !c.deposed; {
		if !certain {
			c.takeKey()
			c.stepper.Load(c.image, clusterID, c.wallClock())
			certain = c.commit(t)
			continue
		}
		t.awaitFor(50*time.Millisecond, func() bool { return len(c.jobs) > 0 })
		if !c.stepper.Begin(c.image, c.wallClock()) {
			return true
		}
		jobs := c.jobs
		c.jobs = nil
		for _, j := range jobs {
			j.err = j.decide(c.stepper)
		}
		certain = c.commit(t)
		for _, j := range jobs {
			if j.done = true; !certain {
				j.err = kerr.RequestTimedOut
			}
		}
	}
	return false
}

// takeKey rules out the writes that are still on their way, and reads the store.
func (c *control) takeKey() {
	claim := metadata.ElectionOp(metadata.Election{Node: controllerAddress, Incarnation: c.newID()})
	var err error
	c.election, err = c.store.Commit(context.Background(), metadata.Txn{Ops: []metadata.Op{claim}})
	c.fail(err)
	c.publish()
	c.image, err = metadata.Load(context.Background(), c.store)
	c.fail(err)
}

// commit stores the batch, and reports whether the controller knows that it did.
func (c *control) commit(t *task) bool {
	next := c.stepper.Finish()
	if plan := next.Diff(c.image); len(plan) > 0 {
		fence, readAt := metadata.Guard{Key: metadata.ElectionKey, Revision: c.election}, c.image.Revision
		write := func() (int64, error) {
			defer c.publish()
			return plan.Commit(context.Background(), c.store, fence, readAt)
		}
		if c.chance(c.timeoutChance) {
			c.after(c.between(0, 600*time.Millisecond), func() {
				if _, err := write(); err == nil {
					c.counts["metadata write timed out and committed"]++
				} else if !errors.Is(err, metadata.ErrConflict) {
					c.fail(err)
				}
			})
			t.sleep(200 * time.Millisecond)
			return false
		}
		t.sleep(c.between(time.Millisecond, 20*time.Millisecond))
		var err error
		next.Revision, err = write()
		c.fail(err)
	}
	c.image = next
	c.stepper.Committed(next, c.wallClock())
	return true
}

// publish turns the store's new revisions into images, and tells the brokers that there are some.
func (c *control) publish() {
	drained, cancel := context.WithCancel(context.Background())
	cancel()
	err := c.store.Watch(drained, c.latest().Revision, func(changes []metadata.KeyValue, revision int64) error {
		before := c.latest()
		image, err := before.Apply(changes, revision)
		if err != nil {
			return err
		}
		c.images = append(c.images, image)
		for _, p := range c.partitions {
			if old, state := before.Partition(p.id), image.Partition(p.id); state != nil && (old == nil || !old.Equal(state)) {
				c.notef("revision %d: %s %+v", revision, p, *state)
			}
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		c.fail(err)
	}
	for _, n := range c.nodes {
		if n.process != nil {
			n.process.after(0, func() {})
		}
	}
}

// consultOnce asks the controller. After a timeout the decision may have been made, or may yet be.
func consultOnce[R any](t *task, decide func(*controller.Stepper) (R, error)) (R, error) {
	c := t.control
	return exchange(t, c.host, 500*time.Millisecond, func(t *task) (value R, err error) {
		j := &job{decide: func(stepper *controller.Stepper) (err error) {
			value, err = decide(stepper)
			return err
		}}
		c.jobs = append(c.jobs, j)
		t.await(func() bool { return j.done })
		return value, j.err
	})
}

// consult asks the controller until it gives a definite answer.
func consult[R any](t *task, decide func(*controller.Stepper) (R, error)) (R, error) {
	for {
		if value, err := consultOnce(t, decide); !errors.Is(err, errTimedOut) && !errors.Is(err, kerr.RequestTimedOut) {
			return value, err
		}
	}
}

// decide is consult for a decision that gives only an error.
func decide(t *task, decision func(*controller.Stepper) error) error {
	_, err := consult(t, func(c *controller.Stepper) (struct{}, error) { return struct{}{}, decision(c) })
	return err
}
