package main

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

// primeTime is the load that precedes a measurement, to open the sessions and grow the buffers.
const primeTime = 200 * time.Millisecond

// saturateAll measures one shape on every side.
func (b *bench) saturateAll(title string, s shape, sides []side) (*results, error) {
	r, err := b.warmThenAlternate(title, sides, perCPUSecond, b.saturation(s, b.duration))
	if err != nil {
		return nil, err
	}
	return r, b.fleet.deleteTopics()
}

// saturation returns a trial that leaves topics behind, for its caller to delete.
func (b *bench) saturation(s shape, duration time.Duration) trial {
	// A topic of many partitions is slow to make, so it is kept until it takes much disk.
	const keptBytes = 1 << 30
	topics, written := map[side]*topic{}, map[*contender]int64{}
	return func(on side) (got sample, err error) {
		if topics[on] == nil {
			if topics[on], err = on.createTopic(s.partitions, s.topicSettings); err != nil {
				return nil, err
			}
		}
		err = b.withLoad(topics[on], s, func(l *load) error {
			got, err = l.saturate(duration)
			written[on.contender] += l.produced() / int64(s.records) * int64(len(l.batch.Records)*len(on.Nodes))
			return err
		})
		if err != nil || written[on.contender] < keptBytes {
			return got, err
		}
		delete(topics, side{on.contender, true})
		delete(topics, side{on.contender, false})
		written[on.contender] = 0
		return got, on.deleteTopics()
	}
}

func (l *load) saturate(duration time.Duration) (sample, error) {
	if err := errors.Join(l.follow(false), l.run(primeTime)); err != nil {
		return nil, err
	}
	// What the priming left to do must not be charged to the records that are counted.
	if _, err := l.topic.on.settle(); err != nil {
		return nil, err
	}
	before := l.produced()
	spent, err := l.topic.on.meter(func() error { return l.run(duration) })
	records := float64(l.produced() - before)
	return sample{perCPUSecond: records / spent.cpu.Seconds(), perSecond: records / spent.elapsed.Seconds(), residentMiB: mebibytes(spent.resident)}, err
}

// meterTogether runs loads at once, each of which returns how many records it moved.
func (c *contender) meterTogether(loads int, run func(i int) (records int64, err error)) (sample, error) {
	var total atomic.Int64
	spent, err := c.meter(func() error {
		return harness.InParallel(loads, func(i int) error {
			records, err := run(i)
			total.Add(records)
			return err
		})
	})
	return sample{perCPUSecond: float64(total.Load()) / spent.cpu.Seconds()}, err
}
