package main

import (
	"errors"

	"github.com/weirmq/weir/compat-tests/harness"
)

// strains are variations of bulk under which other fast brokers have fallen behind Kafka.
func strains() []shape {
	many, keyed, retention := bulk, bulk, bulk
	many.name, many.connections = "50 producers", 50
	// Keys scatter a producer's records, so each request has a small batch for every partition.
	keyed.name, keyed.keySize, keyed.partitions, keyed.batches, keyed.records = "keyed", 16, 48, 48, 2
	retention.name = "retention deleting"
	retention.topicSettings = harness.Props{"segment.bytes": "8388608", "retention.bytes": "25165824"}
	return []shape{many, keyed, retention}
}

// strain measures the variations of bulk, and the draining of a backlog under load.
func (b *bench) strain() error {
	contenders, err := b.contenders(1, b.rivals()...)
	if err != nil {
		return err
	}
	sides := sidesOf(contenders, asShipped)
	for _, s := range strains() {
		r, err := b.saturateAll(s.name, s, sides)
		if err != nil {
			return err
		}
		b.report(r.row(s.name, asShipped, perCPUSecond, times(s.cpuTarget)))
		b.report(r.row(s.name, asShipped, perSecond, times(s.rateTarget)))
	}
	const title = "draining a backlog under load"
	r, err := b.alternate(title, sides, b.drainBacklog)
	if err != nil {
		return err
	}
	b.report(r.row(title, asShipped, perSecond, times(usualTarget)))
	return nil
}

// drainBacklog lets bulk run with no consumer, then counts what one reads while bulk runs on. The
// count is short, so that it ends before the backlog does.
func (b *bench) drainBacklog(on side) (got sample, err error) {
	t, err := on.createTopic(bulk.partitions, nil)
	if err != nil {
		return nil, err
	}
	err = b.withLoad(t, bulk, func(l *load) error {
		if err := l.produce(b.duration); err != nil {
			return err
		}
		elapsed, err := timed(func() error { return errors.Join(l.follow(false), l.produce(b.duration/4)) })
		if err != nil {
			return err
		}
		got = sample{perSecond: float64(l.consumed()) / elapsed.Seconds()}
		return l.drain()
	})
	return got, errors.Join(err, on.deleteTopics())
}
