package main

import (
	"errors"
	"fmt"

	"github.com/weirmq/weir/compat-tests/harness"
)

// smallSegmentBytes makes a run of seconds fill many segments.
const smallSegmentBytes = 8 << 20

// strain measures the variations of bulk under which other fast brokers have fallen behind Kafka.
func (b *bench) strain() error {
	contenders, err := b.contenders(1, b.rivals()...)
	if err != nil {
		return err
	}
	many, scattered, retained, compacted := bulk, bulk, bulk, bulk
	many.name, many.connections = "bulk, 50 producers", 50
	// Keys scatter a producer's records, so each request has a small batch for every partition.
	scattered.name, scattered.keySize, scattered.partitions, scattered.batches, scattered.records = "bulk, scattered by keys", 16, 48, 48, 2
	segment := fmt.Sprint(smallSegmentBytes)
	retained.name, retained.topicSettings = "bulk while retention deletes", harness.Props{"segment.bytes": segment, "retention.bytes": segment}
	compacted.name, compacted.keySize = "bulk while compaction deletes", 16
	compacted.topicSettings = harness.Props{"segment.bytes": segment, "cleanup.policy": "compact"}

	for _, s := range []shape{many, scattered, retained, compacted} {
		run := b.saturation(s, b.duration/2)
		if s.topicSettings != nil {
			run = b.whileDeleting(s)
		}
		r, err := b.warmThenAlternate(s.name, sidesOf(contenders, asShipped), perCPUSecond, run)
		if err := errors.Join(err, b.fleet.deleteTopics()); err != nil {
			return err
		}
		b.report(r.row(s.name, asShipped, perCPUSecond, times(s.cpuTarget)))
		b.report(r.row(s.name, asShipped, perSecond, times(s.rateTarget)))
	}
	return nil
}

// whileDeleting has no consumer, which the deleting could overtake. The CPU time runs on until the log has shrunk.
func (b *bench) whileDeleting(s shape) trial {
	return func(on side) (got sample, err error) {
		t, err := on.createTopic(s.partitions, s.topicSettings)
		if err != nil {
			return nil, err
		}
		err = b.withLoad(t, s, func(l *load) error {
			var rate float64
			spent, err := on.meter(func() error {
				elapsed, err := timed(func() error { return l.produce(b.duration) })
				if rate = float64(l.produced()) / elapsed.Seconds(); err != nil {
					return err
				}
				return t.awaitSizeUnder(3 * smallSegmentBytes)
			})
			got = sample{perSecond: rate, perCPUSecond: float64(l.produced()) / spent.cpu.Seconds()}
			return errors.Join(err, t.holds(l.produced()))
		})
		return got, errors.Join(err, on.deleteTopics())
	}
}

// awaitSizeUnder returns once the first partition has at most so many bytes.
func (t *topic) awaitSizeUnder(bytes int64) error {
	return harness.Poll(harness.Patience, func() error {
		size, err := t.size()
		if err == nil && size > bytes {
			err = fmt.Errorf("the log still has %d bytes, and should shrink to %d", size, bytes)
		}
		return err
	})
}
