package balancer

import (
	"cmp"
	"slices"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

const (
	// A broker sends, and receives, at most this much at once. A small partition counts as one.
	moveBudget      = 64
	budgetUnitBytes = 256 << 20
	maxMovesARound  = 4096
	// minFreeShare of the room that a broker's replicas have and could take must be left once another has arrived.
	// It is for them to grow into, so the files of other programs on the same disk do not count.
	minFreeShare = 0.15
)

// cluster is one round's picture of the brokers, as they will be when the moves so far have finished.
type cluster struct {
	brokers    []*broker // by ID
	byID       map[int32]*broker
	partitions []partition
	scale      vector
	racks      int // with a broker that stays
	round      int

	inProgress int // the balancer's earlier moves
	moves      []Move
}

type broker struct {
	id   int32
	rack string
	// absent means down for longer than a restart takes, and dead for so long that it is replaced.
	up, absent, dead, drained bool
	disk                      disk
	maxReplicas               int64 // that it has memory for; 0 if it does not say
	load, share               vector
	sending, receiving        int
	held                      []*partition // those that may move, as the round began
}

func (b *broker) leaving() bool { return b.drained || b.dead }
func (b *broker) takes() bool   { return b.up && !b.drained }

type partition struct {
	id                     protocol.PartitionID
	state                  *metadata.Partition
	replicas               []*broker
	bytes, written, served float64
	movable                bool
}

func newCluster(image *metadata.Image, cfg *config.Broker, known *loads, round int) *cluster {
	c := &cluster{byID: map[int32]*broker{}, partitions: make([]partition, 0, image.PartitionCount()), round: round}
	drained := cfg.Balancing().Drained
	find := func(id int32) *broker {
		b := c.byID[id]
		if b == nil {
			b = &broker{id: id, up: image.Brokers[id].Active(), drained: slices.Contains(drained, id), disk: known.disks[id]}
			b.held = make([]*partition, 0, 4*image.PartitionCount()/max(len(image.Brokers), 1))
			if registered := image.Brokers[id]; registered != nil {
				b.rack, b.maxReplicas = registered.Rack, registered.MaxReplicas
			}
			c.byID[id], c.brokers = b, append(c.brokers, b)
		}
		return b
	}
	for id := range image.Brokers {
		find(id)
	}
	replicas := make([]*broker, 0, 3*image.PartitionCount())
	for topic := range image.Topics() {
		policy, measured := cfg.Topic(topic.Configs, 1).BalancerPartitions, known.topics[topic.ID]
		for i, state := range topic.Partitions {
			first := len(replicas)
			for _, id := range state.Replicas {
				if b := find(id); !slices.Contains(state.Removing, id) {
					replicas = append(replicas, b)
				}
			}
			c.partitions = append(c.partitions, partition{id: protocol.PartitionID{Topic: topic.ID, Index: int32(i)}, state: state,
				replicas: slices.Clip(replicas[first:]), movable: obstacle(policy, state) == ""})
			p := &c.partitions[len(c.partitions)-1]
			if i < len(measured) {
				p.bytes, p.written, p.served = float64(measured[i].last.Bytes), measured[i].written, measured[i].served
			}
			c.account(p)
		}
	}
	slices.SortFunc(c.brokers, func(a, b *broker) int { return cmp.Compare(a.id, b.id) })
	return c
}

func (c *cluster) account(p *partition) {
	for i, b := range p.replicas {
		if b.load.add(p.weight(i == 0), 1); p.movable {
			b.held = append(b.held, p)
		}
	}
	if p.state.Balancing {
		c.inProgress++
		for _, id := range p.state.Adding {
			c.charge(p, c.byID[id])
		}
	}
}

// source returns the broker that a new replica copies from, or nil.
func (c *cluster) source(p *partition) *broker { return c.byID[p.state.Leader] }

func (c *cluster) charge(p *partition, to *broker) {
	cost := 1 + int(p.bytes/budgetUnitBytes)
	to.receiving, to.disk.free = to.receiving+cost, to.disk.free-int64(p.bytes)
	if from := c.source(p); from != nil {
		from.sending += cost
	}
}

// canTake reports whether to could ever hold p.
func (p *partition) canTake(to *broker) bool { return p.isNewTo(to) && p.fitsOn(to) && to.hasMemory() }

func (p *partition) isNewTo(to *broker) bool { return to.takes() && !slices.Contains(p.replicas, to) }

func (p *partition) fitsOn(to *broker) bool {
	free := float64(to.disk.free)
	return to.disk.total == 0 || free-p.bytes > minFreeShare*(free+to.load[diskBytes])
}

func (b *broker) hasMemory() bool {
	return b.maxReplicas == 0 || b.load[replicaCount] < float64(b.maxReplicas)
}

func (c *cluster) hasBudget(p *partition, to *broker) bool {
	return to.receiving < moveBudget && c.source(p).sending < moveBudget && len(c.moves) < maxMovesARound
}

// rackMates counts the replicas in b's rack, apart from the one on except.
func (p *partition) rackMates(b, except *broker) (mates int) {
	for _, other := range p.replicas {
		if other != except && other.rack == b.rack {
			mates++
		}
	}
	return mates
}

// replace moves one replica. The new one takes its place in the order of preference.
func (c *cluster) replace(p *partition, from, to *broker, reason Reason) {
	i := slices.Index(p.replicas, from)
	from.load.add(p.weight(i == 0), -1)
	to.load.add(p.weight(i == 0), 1)
	p.replicas[i] = to
	c.charge(p, to)
	c.emit(p, reason)
}

// promote makes the ith replica the preferred leader.
func (c *cluster) promote(p *partition, i int) {
	p.replicas[0].load.add(p.leadership(), -1)
	p.replicas[i].load.add(p.leadership(), 1)
	p.replicas[0], p.replicas[i] = p.replicas[i], p.replicas[0]
	c.emit(p, Leaders)
}

func (c *cluster) emit(p *partition, reason Reason) {
	move := Move{Partition: p.id, PartitionEpoch: p.state.PartitionEpoch, Reason: reason}
	for _, b := range p.replicas {
		move.Replicas = append(move.Replicas, b.id)
	}
	p.movable, c.moves = false, append(c.moves, move)
}
