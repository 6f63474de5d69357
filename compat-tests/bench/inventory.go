package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

// writeToEach writes a record to every partition and returns how many it wrote.
func (b *bench) writeToEach(t *topic) (records int64, err error) {
	once := shape{connections: 1, batches: 100, records: 1, valueSize: 200}
	err = b.withLoad(t, once, func(l *load) error {
		defer func() { records = l.produced() }()
		return l.produce(0)
	})
	return records, err
}

// partitions times creating many partitions, and recovering them after kill -9.
func (b *bench) partitions() error {
	contenders, err := b.contenders(1, weirName, b.oneKafka())
	if err != nil {
		return err
	}
	sides, title := sidesOf(contenders, asShipped), number(float64(b.partitionCount))+" partitions, "
	written := map[side]int64{}
	r, err := b.alternate(title+"create", sides, func(on side) (sample, error) {
		if err := on.deleteTopics(); err != nil {
			return nil, err
		}
		spent, err := on.meter(func() error {
			t, err := on.createTopic(b.partitionCount, nil)
			if err == nil {
				written[on], err = b.writeToEach(t)
			}
			return err
		})
		return sample{seconds: spent.elapsed.Seconds()}, err
	})
	if err != nil {
		return err
	}
	b.report(r.row(title+"create and write to each", asShipped, seconds, times(5)))

	r, err = b.alternate(title+"recover", sides, func(on side) (sample, error) {
		t := on.topics[0]
		records, err := b.writeToEach(t)
		if err := errors.Join(err, on.Kill()); err != nil {
			return nil, err
		}
		written[on] += records
		elapsed, err := timed(func() error {
			if err := on.Start(); err != nil {
				return err
			}
			return t.holds(written[on])
		})
		if err == nil {
			_, err = on.settle()
		}
		return sample{seconds: elapsed.Seconds()}, err
	})
	if err != nil {
		return err
	}
	b.report(r.row(title+"recover from kill -9", asShipped, seconds, times(5)))
	return b.fleet.retireAll()
}

// inventory weighs one idle weir node that holds very many partitions, each written to once.
func (b *bench) inventory() error {
	// Go forces a garbage collection every two minutes, so a shorter rest would count it too much or not at all.
	const topicSize, restTime = 1000, 2 * time.Minute
	if err := b.fleet.retireAll(); err != nil || !slices.Contains(b.brokers, weirName) {
		return err
	}
	contenders, err := b.contenders(1, weirName)
	if err != nil {
		return err
	}
	on, title := asShipped.side(contenders[0]), number(float64(b.inventoryCount))+" partitions, idle"
	for made := 0; made < b.inventoryCount; made += topicSize {
		t, err := on.createTopic(min(topicSize, b.inventoryCount-made), nil)
		if err == nil {
			_, err = b.writeToEach(t)
		}
		if err != nil {
			return on.failure(title, err)
		}
	}
	// Idleness starts once the writes have reached their segments.
	err = harness.Poll(3*harness.Patience, func() error {
		folders, err := filepath.Glob(filepath.Join(on.Nodes[0].LogDirs[0], "bench*"))
		if err == nil && len(folders) < b.inventoryCount {
			err = fmt.Errorf("%d partitions have a folder", len(folders))
		}
		return err
	})
	if err := errors.Join(err, on.awaitQuiet()); err != nil {
		return on.failure(title, err)
	}
	spent, err := on.meter(func() error { time.Sleep(restTime); return nil })
	open, listErr := os.ReadDir(fmt.Sprintf("/proc/%d/fd", on.Nodes[0].PID()))
	if err := errors.Join(err, listErr); err != nil {
		return on.failure(title, err)
	}
	b.report(row{title: title, unit: residentMiB, weir: spread{mebibytes(spent.resident)}, target: under(1000)})
	b.report(row{title: title, unit: costOf("% of a core"), weir: spread{100 * spent.cpu.Seconds() / spent.elapsed.Seconds()}, target: under(2)})
	b.report(row{title: title, unit: costOf("descriptors"), weir: spread{float64(len(open))}, target: under(20_000)})
	return b.fleet.retireAll()
}
