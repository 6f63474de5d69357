package simulator

import (
	"context"
	"strconv"
	"time"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// join returns once the process is registered and its image shows that.
func (p *process) join(t *task) {
	for !p.reaches(storeAddress, p.id) {
		t.sleep(50 * time.Millisecond)
	}
	identity := p.store.Identity()
	p.seat = p.newSeat()
	options := controller.Options{
		Config: p.settings, Logger: p.logger(), Store: p.seat, Images: p.seat, Scheduler: p.seat, CanLead: true, ClusterID: clusterID,
		Broker: &controller.BrokerOptions{DirIDs: identity.DirIDs, LostUnsynced: identity.LostUnsynced, DirFailed: identity.DirFailed, Local: inspected{p, p.replicas}},
	}
	if p.shape.balances {
		options.Load = p.replicas.Load
	}
	if p.shape.nodes > 1 {
		options.Address, options.Transport = strconv.Itoa(int(p.id)), p.seat
	}
	p.control = controller.New(options)
	p.apply(p.latest())
	p.spawn(p.followMetadata)
	p.seat.Go(func() {
		p.notef("leaves the cluster: %v", p.control.Run(context.Background()))
		p.node.stop(exited, 0)
	})
	p.fail(p.consult(t, time.Hour, func(ctx context.Context) error { return p.seat.Pause(ctx, forever, p.control.Ready()) }))
	p.node.wiped = p.node.wiped && identity.DirFailed
	p.notef("registered: %+v", identity)
	p.spawn(p.allocateProducerIDs)
}

// inspected counts the elections that look at a serving process's logs.
type inspected struct {
	process *process
	controller.Local
}

func (i inspected) LogEnds(ids []protocol.PartitionID) []controller.LogEnd {
	ends := i.Local.LogEnds(ids)
	if i.process.notef("log ends %+v", ends); i.process.serving {
		i.process.counts["logs compared for an election"]++
	}
	return ends
}

func (p *process) registeredIn(image *metadata.Image) bool {
	return p.control.BrokerEpoch(image) != metadata.None
}

// hangUp tells the others at once that the process has ended.
func (p *process) hangUp() {
	p.breakConnections()
	for _, n := range p.nodes {
		if other := n.process; other != nil && other.control != nil {
			p.send(other.seat.host, event{run: func() { other.control.Disconnected(p.id) }})
		}
	}
}

func (p *process) proposeISRChanges(t *task) {
	batch := p.replicas.TakeISRChanges()
	if len(batch.Changes) == 0 {
		return
	}
	var results []controller.ISRResult
	before := p.image
	err := p.consult(t, requestTimeout, func(ctx context.Context) (err error) {
		results, err = p.control.Client().AlterISR(ctx, p.id, batch.BrokerEpoch, batch.Changes)
		return err
	})
	p.counts["ISR change"]++
	for _, change := range batch.Changes {
		if state := before.Partition(change.Partition); state != nil && state.Balancing {
			p.counts["ISR change in a move of the balancer"]++
		}
	}
	p.notef("proposed %+v: %v", batch.Changes, err)
	p.replicas.FinishISRChanges(batch, results, err)
}

func (p *process) allocateProducerIDs(t *task) {
	p.fail(p.consult(t, time.Hour, func(ctx context.Context) error {
		first, count, err := p.control.Client().AllocateProducerIDs(ctx)
		p.nextID, p.endID = first, first+count
		return err
	}))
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
	p.notef("handed over: %v", p.consult(t, 2*time.Second, p.control.Drain))
	t.sleep(p.between(0, 50*time.Millisecond))
	t.await(func() bool { return !p.committing && p.filesFree() })
	t.activity = "a shutdown"
	p.perhapsStopWithin(0.2, 20)
	if p.expectOfDisk(p.store.Close()); p.alive() {
		p.node.stop(exited, p.node.downtime())
	}
}
