package controller

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// placer chooses the replicas of a run of partitions. Leaders go round the active brokers. Each
// follower comes from the rack that the partition uses least, so losing a rack costs as few replicas
// as it can. Brokers that are down are used when the racks or the factor need them.
type placer struct {
	brokers []*metadata.Broker // racks alternate
	active  []int32
	turn    int
	load    map[int32]int    // replicas placed, by broker
	heirs   map[[2]int32]int // how often the second broker is next in line after the first
}

// newPlacer starts where the last topic left off, so that many small topics spread out too.
// It leaves out drained brokers, unless the others are fewer than factor.
func (m *machine) newPlacer(factor int) *placer {
	image := m.draft.Image
	ids := without(image.BrokerIDs(), m.drained()...)
	if len(ids) < factor || len(m.available(new(metadata.Partition), ids)) == 0 {
		ids = image.BrokerIDs()
	}
	p := &placer{turn: image.PartitionCount(), load: map[int32]int{}, heirs: map[[2]int32]int{}}
	rank, perRack := map[int32]int{}, map[string]int{}
	for _, id := range ids {
		broker := image.Brokers[id]
		rank[id] = perRack[broker.Rack]
		perRack[broker.Rack]++
		p.brokers = append(p.brokers, broker)
	}
	slices.SortStableFunc(p.brokers, func(a, b *metadata.Broker) int {
		return cmp.Or(cmp.Compare(rank[a.ID], rank[b.ID]), cmp.Compare(a.Rack, b.Rack))
	})
	for _, broker := range p.brokers {
		if broker.Active() {
			p.active = append(p.active, broker.ID)
		}
	}
	return p
}

func (p *placer) place(partitions, factor int) ([][]int32, error) {
	switch {
	case len(p.active) == 0:
		return nil, protocol.Errorf(kerr.InvalidReplicationFactor, "Unable to replicate the partition %d time(s): All brokers are currently fenced.", factor)
	case factor > len(p.brokers):
		return nil, protocol.Errorf(kerr.InvalidReplicationFactor,
			"Unable to replicate the partition %d time(s): The target replication factor of %d cannot be reached because only %d broker(s) are registered.",
			factor, factor, len(p.brokers))
	}
	placed := make([][]int32, partitions)
	for i := range placed {
		leader := p.active[p.turn%len(p.active)]
		p.load[leader]++
		placed[i] = p.extend([]int32{leader}, factor)
	}
	return placed, nil
}

// extend adds followers until there are factor replicas. There must be enough brokers.
func (p *placer) extend(replicas []int32, factor int) []int32 {
	replicas = slices.Grow(slices.Clip(replicas), factor-len(replicas))
	for len(replicas) < factor {
		next := p.nextFollower(replicas)
		if len(replicas) == 1 {
			p.heirs[[2]int32{replicas[0], next}]++
		}
		p.load[next]++
		replicas = append(replicas, next)
	}
	p.turn++
	return slices.Clip(replicas)
}

func (p *placer) nextFollower(replicas []int32) int32 {
	inRack := map[string]int{}
	for _, broker := range p.brokers {
		if slices.Contains(replicas, broker.ID) {
			inRack[broker.Rack]++
		}
	}
	best, bestCost := int32(none), [4]int{}
	start := p.turn + p.turn/len(p.brokers)
	for i := range p.brokers {
		broker := p.brokers[(start+i)%len(p.brokers)]
		if slices.Contains(replicas, broker.ID) {
			continue
		}
		cost := [4]int{inRack[broker.Rack], 0, 0, p.load[broker.ID]}
		if !broker.Active() {
			cost[1] = 1
		}
		if len(replicas) == 1 { // A dead broker's leaderships should spread over all the others.
			cost[2] = p.heirs[[2]int32{replicas[0], broker.ID}]
		}
		if best == none || slices.Compare(cost[:], bestCost[:]) < 0 {
			best, bestCost = broker.ID, cost
		}
	}
	return best
}

// checkAssignment validates replicas chosen by a user. factor is their required number, or none.
func (m *machine) checkAssignment(replicas []int32, factor int) error {
	if len(replicas) == 0 {
		return protocol.Errorf(kerr.InvalidReplicaAssignment, "The manual partition assignment includes an empty replica list.")
	}
	for i, id := range replicas {
		if m.draft.Brokers[id] == nil {
			return protocol.Errorf(kerr.InvalidReplicaAssignment, "The manual partition assignment includes broker %d, but no such broker is registered.", id)
		}
		if slices.Contains(replicas[:i], id) {
			return protocol.Errorf(kerr.InvalidReplicaAssignment, "The manual partition assignment includes the broker %d more than once.", id)
		}
	}
	if factor != none && len(replicas) != factor {
		return protocol.Errorf(kerr.InvalidReplicaAssignment,
			"The manual partition assignment includes a partition with %d replica(s), but the other partitions have %d.", len(replicas), factor)
	}
	return nil
}
