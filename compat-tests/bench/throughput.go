package main

import (
	"errors"
	"time"
)

// primeTime is the load that precedes a measurement, to open the sessions and grow the buffers.
const primeTime = 200 * time.Millisecond

// throughput measures each shape at saturation.
func (b *bench) throughput(nodes int, modes []mode) error {
	contenders, err := b.contenders(nodes, b.rivals()...)
	if err != nil {
		return err
	}
	for _, s := range b.shapes {
		title := s.name + ", " + nodesLabel(nodes)
		r, err := b.saturateAll(title, s, sidesOf(contenders, modes...))
		if err != nil {
			return err
		}
		for _, m := range modes {
			cpu, rate := s.targets(nodes, m)
			for _, figure := range []row{r.row(title, m, perCPUSecond, cpu), r.row(title, m, perSecond, rate)} {
				b.report(figure)
				if m == asShipped && figure.tuned {
					b.tunedLead++
				} else if m == asShipped {
					b.tunedLead--
				}
			}
			if m == asShipped && nodes == 1 {
				b.report(r.row(title, m, residentMiB, times(3)))
			}
		}
	}
	return nil
}

func (s shape) targets(nodes int, m mode) (cpu, rate target) {
	switch {
	case m == bothSync && nodes == 1:
		return times(usualTarget), times(s.syncTarget)
	case nodes == 1:
		return times(s.cpuTarget), times(s.rateTarget)
	default:
		return times(s.cpuTarget), times(usualTarget)
	}
}

// saturateAll measures one shape on every side.
func (b *bench) saturateAll(title string, s shape, sides []side) (*results, error) {
	// A topic of many partitions is slow to make, so it is kept until it takes much disk.
	const keptBytes = 1 << 30
	topics, written := map[side]*topic{}, map[*contender]int64{}
	r, err := b.warmThenAlternate(title, sides, perCPUSecond, func(on side) (got sample, err error) {
		if topics[on] == nil {
			if topics[on], err = on.createTopic(s.partitions, s.topicSettings); err != nil {
				return nil, err
			}
		}
		err = b.withLoad(topics[on], s, func(l *load) error {
			got, err = b.saturate(l)
			written[on.contender] += l.produced() * int64(s.valueSize*len(on.Nodes))
			return err
		})
		if err != nil || written[on.contender] < keptBytes {
			return got, err
		}
		delete(topics, side{on.contender, true})
		delete(topics, side{on.contender, false})
		written[on.contender] = 0
		return got, on.deleteTopics()
	})
	if err != nil {
		return nil, err
	}
	return r, b.fleet.deleteTopics()
}

func (b *bench) saturate(l *load) (sample, error) {
	if err := errors.Join(l.follow(false), l.run(primeTime)); err != nil {
		return nil, err
	}
	// What the priming left to do must not be charged to the records that are counted.
	if _, err := l.topic.on.settle(); err != nil {
		return nil, err
	}
	before := l.produced()
	spent, err := l.topic.on.meter(func() error { return l.run(b.duration) })
	records := float64(l.produced() - before)
	return sample{perCPUSecond: records / spent.cpu.Seconds(), perSecond: records / spent.elapsed.Seconds(), residentMiB: mebibytes(spent.resident)}, err
}
