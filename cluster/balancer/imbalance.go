package balancer

import "math"

// vector is an amount of each thing that should be even.
type vector [dimensions]float64

const (
	replicaCount = iota
	leaderCount
	diskBytes
	writtenRate // to replicas, in bytes a second
	servedRate  // by leaders, to consumers and followers
	dimensions
)

// negligible is, for each measured dimension, a mean below which differences matter less and less.
var negligible = vector{1, 1, 256 << 20, 256 << 10, 256 << 10}

// tolerance is how far a broker may be from its share, relative to the mean. Moves start beyond the
// wide one and go on to the narrow one, so that the noise in what is measured starts no more.
type tolerance = vector

var (
	wide   = tolerance{0.1, 0.1, 0.2, 0.3, 0.3}
	narrow = tolerance{0.03, 0.03, 0.05, 0.05, 0.05}
)

func (v *vector) add(more vector, times float64) {
	for d := range v {
		v[d] += times * more[d]
	}
}

// weight is what one replica of p puts on its broker.
func (p *partition) weight(leader bool) (v vector) {
	if leader {
		v = p.leadership()
	}
	v[replicaCount], v[diskBytes], v[writtenRate] = 1, p.bytes, p.written
	return v
}

func (p *partition) leadership() vector {
	return vector{leaderCount: 1, servedRate: p.served + p.written*float64(len(p.replicas)-1)}
}

// setShares divides the whole load among the brokers that stay: disk use by their disks, the rest evenly.
func (c *cluster) setShares() {
	var total vector
	var staying, capacity float64
	measured, racks := true, map[string]bool{}
	for _, b := range c.brokers {
		if total.add(b.load, 1); !b.leaving() {
			staying, capacity, measured = staying+1, capacity+float64(b.disk.total), measured && b.disk.total > 0
			racks[b.rack] = true
		}
	}
	c.racks = len(racks)
	for d := range total {
		c.scale[d] = max(total[d]/max(staying, 1), negligible[d])
	}
	for _, b := range c.brokers {
		if !b.leaving() {
			if b.share.add(total, 1/staying); measured {
				b.share[diskBytes] = total[diskBytes] * float64(b.disk.total) / capacity
			}
		}
	}
}

// excess is how far b is above its share, relative to the mean.
func (c *cluster) excess(b *broker, d int) float64 { return (b.load[d] - b.share[d]) / c.scale[d] }

// beyond returns the part of an excess, of either sign, that is not tolerated.
func beyond(excess, tolerated float64) float64 {
	return math.Copysign(max(math.Abs(excess)-tolerated, 0), excess)
}

// gain is how much moving a weight lowers the sum of the squares of what is not tolerated. Every move
// must gain, so moves come to an end. A margin keeps a heavy partition from following small changes
// in the load around it.
func (c *cluster) gain(weight vector, from, to *broker, within *tolerance) (gain float64) {
	const margin, rounding = 0.2, 1e-12
	for d, amount := range weight {
		if amount == 0 {
			continue
		}
		step, source, target := amount/c.scale[d], c.excess(from, d), c.excess(to, d)
		penalty := func(excess float64) float64 { return beyond(excess, within[d]) * beyond(excess, within[d]) }
		change := penalty(source) + penalty(target) - penalty(source-step) - penalty(target+step)
		if d >= diskBytes && change > 0 {
			change = max(change-margin*step*step, 0)
		}
		gain += change
	}
	return gain - rounding
}
