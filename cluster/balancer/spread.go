package balancer

import (
	"cmp"
	"slices"
)

// A round weighs this many of a broker's replicas for one move, and this many partitions for another
// leader. The next round takes others.
const (
	sampleSize       = 128
	leaderSampleSize = 16_384
)

// spread plans up to limit moves that make the load more even. Leaders go first, since that copies nothing.
func (c *cluster) spread(within tolerance, limit int) {
	limit = min(len(c.moves)+limit, maxMovesARound)
	c.spreadLeaders(&within, limit)
	for before := -1; len(c.moves) > before && len(c.moves) < limit; {
		before = len(c.moves)
		// Lesser imbalances wait, since mending a great one often mends them too.
		least := 0.0
		for _, pair := range c.unevenPairs(&within) {
			if len(c.moves) >= limit || pair.urge < least {
				break
			}
			busy := pair.to.receiving >= moveBudget
			if !busy {
				p := c.bestReplica(pair.from, pair.to, &within)
				if p == nil {
					continue
				}
				c.replace(p, pair.from, pair.to, Replicas)
			}
			least = max(least, pair.urge/2)
		}
	}
}

// uneven reports whether any broker is beyond the tolerance in one of the dimensions.
func (c *cluster) uneven(within *tolerance, dimensions ...int) bool {
	return slices.ContainsFunc(c.brokers, func(b *broker) bool {
		return b.takes() && slices.ContainsFunc(dimensions, func(d int) bool { return beyond(c.excess(b, d), within[d]) != 0 })
	})
}

func (c *cluster) spreadLeaders(within *tolerance, limit int) {
	if c.uneven(within, leaderCount, servedRate) {
		for i := range min(len(c.partitions), leaderSampleSize) {
			if len(c.moves) >= limit {
				return
			}
			// A stride spreads the changes over all topics.
			p := &c.partitions[c.scatter(i, len(c.partitions))]
			best, most := 0, 0.0
			for j := 1; j < len(p.replicas) && p.movable; j++ {
				to := p.replicas[j]
				if gain := c.gain(p.leadership(), p.replicas[0], to, within); gain > most && to.takes() && slices.Contains(p.state.ISR, to.id) {
					best, most = j, gain
				}
			}
			if best > 0 {
				c.promote(p, best)
			}
		}
	}
}

// scatter maps 0 to n-1 onto themselves, in an order that differs with the round.
func (c *cluster) scatter(i, n int) int {
	const prime = 2_147_483_647
	return (i + c.round*leaderSampleSize) % n * prime % n
}

type pair struct {
	from, to *broker
	urge     float64
}

// unevenPairs returns the pairs between which a replica might usefully move, the most uneven first.
func (c *cluster) unevenPairs(within *tolerance) (pairs []pair) {
	for _, to := range c.brokers {
		for _, from := range c.brokers {
			if urge := c.urge(from, to, within); urge > 0 {
				pairs = append(pairs, pair{from, to, urge})
			}
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(b.urge, a.urge) })
	return pairs
}

// urge is zero unless from has too much of something that to lacks. Two brokers on the same side of
// their shares would only pass on what must move again, unless racks keep them there.
func (c *cluster) urge(from, to *broker, within *tolerance) (urge float64) {
	if from == to || !from.takes() || !to.takes() {
		return 0
	}
	for _, d := range [...]int{replicaCount, diskBytes, writtenRate, servedRate} {
		source, target := c.excess(from, d), c.excess(to, d)
		if source >= 0 && target <= 0 || c.racks > 1 && from.rack == to.rack {
			urge = max(urge, beyond(source, within[d])-beyond(target, within[d]))
		}
	}
	return urge
}

func (c *cluster) bestReplica(from, to *broker, within *tolerance) (best *partition) {
	if c.urge(from, to, within) <= 0 {
		return nil
	}
	most := 0.0
	for i := range min(len(from.held), sampleSize) {
		p := from.held[c.scatter(i+len(c.moves)*sampleSize, len(from.held))]
		if !p.movable || !p.canTake(to) || !c.hasBudget(p, to) || p.rackMates(to, from) > p.rackMates(from, from) {
			continue
		}
		// Copying a large partition has to be worth more than copying a small one.
		if worth := c.gain(p.weight(p.replicas[0] == from), from, to, within) / (1 + p.bytes/c.scale[diskBytes]); worth > most {
			best, most = p, worth
		}
	}
	return best
}
