package simulator

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// join returns once the process is registered and its image shows that.
func (p *process) join(t *task) {
	for !p.reaches(controllerAddress, p.id) {
		t.sleep(50 * time.Millisecond)
	}
	p.apply(p.control.latest())
	p.spawn(p.followMetadata)
	p.every(100*time.Millisecond, func(*task) { p.spawn(p.heartbeat) })

	var assigned, missing []protocol.PartitionID
	for _, partition := range p.partitions {
		if state := p.image.Partition(partition.id); state != nil && slices.Contains(state.Replicas, p.id) {
			assigned = append(assigned, partition.id)
		}
	}
	for _, end := range p.replicas.LogEnds(assigned) {
		if !end.Present {
			missing = append(missing, end.Partition)
		}
	}
	identity, offline := p.store.Identity(), p.replicas.Offline()
	broker := metadata.Broker{ID: p.id, Incarnation: p.incarnation, DirIDs: identity.DirIDs}
	for {
		err := decide(t, func(c *controller.Stepper) error {
			return c.Register(p.settings, broker, identity.LostUnsynced, missing, offline)
		})
		if !errors.Is(err, kerr.DuplicateBrokerRegistration) {
			p.fail(err)
			break
		}
		t.sleep(100 * time.Millisecond)
	}
	p.node.wiped = false
	revision := p.control.latest().Revision
	t.await(func() bool { return p.image.Revision >= revision })
	p.notef("registered with epoch %d; lost unsynced: %v", p.member().BrokerEpoch, identity.LostUnsynced)
	p.spawn(func(t *task) { p.stayRegistered(t, offline) })
	p.spawn(p.allocateProducerIDs)
}

func (p *process) member() controller.Member { return p.memberIn(p.image) }

func (p *process) memberIn(image *metadata.Image) controller.Member {
	if broker := image.Brokers[p.id]; broker != nil && broker.Incarnation == p.incarnation {
		return controller.Member{ID: p.id, BrokerEpoch: broker.Epoch}
	}
	return controller.Member{ID: p.id, BrokerEpoch: metadata.None}
}

func (p *process) apply(image *metadata.Image) {
	p.notef("applies revision %d", image.Revision)
	p.groups.SetImage(image)
	p.replicas.Apply(image, p.memberIn(image).BrokerEpoch)
	p.image = image
}

// followMetadata lags behind the store, and at times takes several revisions at once.
func (p *process) followMetadata(t *task) {
	for {
		t.await(func() bool { return p.image != p.control.latest() })
		t.sleep(p.between(0, 4*p.shape.latency))
		if p.now < p.imageLagsUntil || !p.reaches(controllerAddress, p.id) {
			t.sleep(50 * time.Millisecond)
			continue
		}
		p.apply(pick(p.simulation, p.control.images[p.image.Revision+1:]...))
	}
}

// heartbeat also reports the log ends that the controller asks for.
func (p *process) heartbeat(t *task) {
	c := p.control
	var revision int64
	wanted, err := exchange(t, c.host, 200*time.Millisecond, func(*task) ([]protocol.PartitionID, error) {
		revision = c.image.Revision
		return c.stepper.Heartbeat(p.id, p.incarnation, c.wallClock()), nil
	})
	if err != nil || len(wanted) == 0 || !p.serving || p.image.Revision < revision {
		return
	}
	member, image, ends := p.member(), p.image, p.replicas.LogEnds(wanted)
	p.counts["logs compared for an election"]++
	p.notef("reported %+v: %v", ends, decide(t, func(c *controller.Stepper) error { return c.TakeLogEnds(member, image, ends) }))
}

func (p *process) stayRegistered(t *task, toldOffline []protocol.PartitionID) {
	toldStalled := false
	for number := int64(0); ; number++ {
		t.sleep(100 * time.Millisecond)
		member, stalled, offline := p.member(), p.replicas.Stalled(), p.replicas.Offline()
		if member.BrokerEpoch == metadata.None { // An earlier process's registration came late.
			p.node.stop(exited, 0)
			return
		}
		if stalled != toldStalled || !slices.Equal(offline, toldOffline) {
			err := decide(t, func(c *controller.Stepper) error { return c.SetHealth(member, number, stalled, offline) })
			p.notef("reported stalled %v, offline %v: %v", stalled, offline, err)
			toldStalled, toldOffline = stalled, offline
		}
	}
}

func (p *process) proposeISRChanges(t *task) {
	batch := p.replicas.TakeISRChanges()
	if len(batch.Changes) == 0 {
		return
	}
	results, err := consultOnce(t, func(c *controller.Stepper) ([]controller.ISRResult, error) {
		return c.AlterISR(controller.Member{ID: p.id, BrokerEpoch: batch.BrokerEpoch}, batch.Changes)
	})
	p.counts["ISR change"]++
	p.notef("proposed %+v: %v", batch.Changes, err)
	p.replicas.FinishISRChanges(batch, results, err)
}

func (p *process) allocateProducerIDs(t *task) {
	block, err := consult(t, func(c *controller.Stepper) ([2]int64, error) {
		first, count := c.AllocateProducerIDs()
		return [2]int64{first, first + count}, nil
	})
	p.fail(err)
	p.nextID, p.endID = block[0], block[1]
}

func (p *process) takeProducerID() (int64, bool) {
	if p.nextID == p.endID {
		return 0, false
	}
	p.nextID++
	return p.nextID - 1, true
}

// shutDown is SIGTERM.
func (p *process) shutDown(t *task) {
	member := p.member()
	p.notef("handed over: %v", decide(t, func(c *controller.Stepper) error { return c.ShutDown(member) }))
	t.sleep(p.between(0, 50*time.Millisecond))
	t.await(func() bool { return !p.committing && p.filesFree() })
	t.activity = "a shutdown"
	p.perhapsStopWithin(0.2, 20)
	if p.expectOfDisk(p.store.Close()); p.alive() {
		p.node.stop(exited, p.node.downtime())
	}
}
