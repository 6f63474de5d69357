package balancer

import "slices"

// cancelHopeless cancels the moves that cannot finish, and when paused all but those of a drain.
func (c *cluster) cancelHopeless(enabled bool) {
	matches := func(ids []int32, match func(*broker) bool) bool {
		return slices.ContainsFunc(ids, func(id int32) bool { return match(c.byID[id]) })
	}
	for i := 0; i < len(c.partitions) && c.inProgress > 0 && len(c.moves) < maxMovesARound; i++ {
		p, reason := &c.partitions[i], Paused
		switch {
		case !p.state.Balancing:
			continue
		case matches(p.state.Adding, func(b *broker) bool { return b.absent || b.drained || slices.Contains(p.state.Offline, b.id) }):
			reason = Unreachable
		case enabled || matches(p.state.Removing, func(b *broker) bool { return b.drained }):
			continue
		}
		c.moves = append(c.moves, Move{Partition: p.id, PartitionEpoch: p.state.PartitionEpoch, Reason: reason})
	}
}

// evacuate takes replicas off dead brokers, and then off drained ones.
func (c *cluster) evacuate() {
	for _, reason := range [...]Reason{Dead, Draining} {
		for _, from := range c.brokers {
			if reason == Dead && !from.dead || reason == Draining && !from.drained {
				continue
			}
			for _, p := range from.held {
				if to := c.newHome(p, from); to != nil {
					c.replace(p, from, to, reason)
				}
			}
		}
	}
}

// mendRacks moves replicas out of a rack that they share, if a broker in a less used one can take them.
func (c *cluster) mendRacks() {
	for i := 0; i < len(c.partitions) && c.racks > 1; i++ {
		p := &c.partitions[i]
		if !p.movable || p.racks() >= min(len(p.replicas), c.racks) {
			continue
		}
		for _, from := range slices.Backward(p.replicas) {
			if to := c.newHome(p, from); to != nil && p.rackMates(to, from) < p.rackMates(from, from) {
				c.replace(p, from, to, Racks)
				break
			}
		}
	}
}

func (p *partition) racks() (racks int) {
	for i, b := range p.replicas {
		if !slices.ContainsFunc(p.replicas[:i], func(earlier *broker) bool { return earlier.rack == b.rack }) {
			racks++
		}
	}
	return racks
}

// newHome returns the best broker for p's replica on from: in the rack that p uses least, and then the
// one that leaves the load most even. It returns nil while that broker is busy.
func (c *cluster) newHome(p *partition, from *broker) (best *broker) {
	if !p.movable || c.source(p).sending >= moveBudget {
		return nil
	}
	fewest, most, weight := len(p.replicas), 0.0, p.weight(p.replicas[0] == from)
	for _, to := range c.brokers {
		if !p.canTake(to) {
			continue
		}
		if mates, gain := p.rackMates(to, from), c.gain(weight, from, to, new(tolerance)); mates < fewest || mates == fewest && gain > most {
			best, fewest, most = to, mates, gain
		}
	}
	if best == nil || !c.hasBudget(p, best) {
		return nil
	}
	return best
}
