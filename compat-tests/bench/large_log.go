package main

import (
	"errors"
	"maps"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

const (
	// nodeMemoryBytes leaves Kafka's stock heap about as much again for the page cache.
	nodeMemoryBytes   = 2 << 30
	lookupConnections = 4
	// pacedDrain is a rate, in records a second, that both brokers reach beside producers.
	pacedDrain = 100_000
)

var (
	drainRate   = rateOf("records drained per second")
	lookupRate  = rateOf("lookups per second")
	lookupsCost = rateOf("lookups per CPU-second")
)

// largeLogResults gathers the runs of brokers that take turns, since a disk may not hold both logs.
type largeLogResults struct{ backlog, pacedBacklog, lookups, recovery results }

// largeLog measures a node that stores far more than its memory.
func (b *bench) largeLog() error {
	if err := b.fleet.retireAll(); err != nil {
		return err
	}
	var all largeLogResults
	for _, name := range b.weirAndOneKafka() {
		limit, err := harness.NewCgroup(nodeMemoryBytes)
		if err != nil {
			return err
		}
		c, err := b.startWith(name, func(n *harness.Node) {
			n.Wrapper, n.Env = limit.Wrapper(), append(n.Env, "_JAVA_OPTIONS=-Xms1G -Xmx1G")
		})
		if err == nil {
			err = b.measureLargeLog(asShipped.side(c), &all)
		}
		if err := errors.Join(err, b.fleet.retireAll(), limit.Close()); err != nil {
			return err
		}
	}
	size := number(b.storedGB) + " GB"
	for _, u := range []unit{drainRate, producedRate, perCPUSecond} {
		b.report(all.backlog.row("draining "+size+" in 2 GiB of memory, beside bulk", asShipped, u, times(usualTarget)))
	}
	b.report(all.pacedBacklog.row("draining "+size+" at "+number(pacedDrain)+" records/s, beside bulk", asShipped, producedRate, times(bulk.rateTarget)))
	for _, u := range []unit{lookupRate, lookupsCost} {
		b.report(all.lookups.row("timestamps in "+size+", in 2 GiB of memory", asShipped, u, times(usualTarget)))
	}
	b.report(all.recovery.row("recover from kill -9 with "+size, asShipped, seconds, times(usualTarget)))
	return nil
}

func (b *bench) measureLargeLog(on side, all *largeLogResults) error {
	s, err := newStoredLog(on)
	if err != nil {
		return err
	}
	if err := b.fill(s); err != nil {
		return on.failure("filling a large log", err)
	}
	reader := backlogReader{log: s}
	drain := func(side) (sample, error) { return b.drainBesideBulk(on, &reader) }
	if err = all.backlog.join(b.warmThenAlternate("draining", []side{on}, perCPUSecond, drain)); err == nil {
		reader.pause = time.Second / pacedDrain
		err = all.pacedBacklog.join(b.alternate("draining at a set pace", []side{on}, drain))
	}
	if err := errors.Join(err, reader.close()); err != nil {
		return err
	}
	err = all.lookups.join(b.warmThenAlternate("lookups", []side{on}, lookupsCost, func(side) (sample, error) {
		until := time.Now().Add(b.duration / 2)
		lookups, spent, err := s.lookUpWhile(func(int) bool { return time.Until(until) > 0 })
		return sample{lookupRate: lookups / spent.elapsed.Seconds(), lookupsCost: lookups / spent.cpu.Seconds()}, err
	}))
	if err != nil {
		return err
	}
	on.Nodes[0].Wrapper = nil // Kafka rereads its segments, and may keep them in the page cache from one run to the next.
	return all.recovery.join(b.alternate("recovery", []side{on}, func(side) (sample, error) {
		elapsed, err := s.killAndRecover()
		return sample{seconds: elapsed.Seconds()}, err
	}))
}

// join adds the runs of other sides.
func (r *results) join(other *results, err error) error {
	if err != nil {
		return err
	}
	if r.samples == nil {
		r.samples, r.cold = map[side][]sample{}, map[side]bool{}
	}
	r.sides = append(r.sides, other.sides...)
	maps.Copy(r.samples, other.samples)
	maps.Copy(r.cold, other.cold)
	return nil
}

// fill brings the log to its size. weir stops at a tenth of it, to show how its costs grow.
func (b *bench) fill(s *storedLog) error {
	bytes := int64(b.storedGB * 1e9)
	if s.on.Broker != harness.Weir {
		return s.extend(bytes)
	}
	var costs [2][3]time.Duration
	for i, size := range []int64{bytes / 10, bytes} {
		err := s.extend(size - s.bytes())
		if err == nil {
			costs[i], err = s.costs()
		}
		if err != nil {
			return err
		}
	}
	for i, work := range []string{"time to recover", "CPU time of lookups in", "CPU time to drain"} {
		b.reportGrowth(work+" "+number(b.storedGB/10)+" GB", 10, costs[0][i].Seconds(), costs[1][i].Seconds())
	}
	return nil
}

// costs recovers, looks up a time for every thousand records, and reads all.
func (s *storedLog) costs() ([3]time.Duration, error) {
	recovery, err := s.killAndRecover()
	if err != nil {
		return [3]time.Duration{}, err
	}
	_, lookups, err := s.lookUpWhile(func(requests int) bool { return int64(requests*lookupConnections) < s.length/1000 })
	if err != nil {
		return [3]time.Duration{}, err
	}
	reading, err := s.on.meter(s.readAll)
	progress("%s bytes: recovered in %v; lookups took %+v; reading took %+v", number(float64(s.bytes())), recovery, lookups, reading)
	return [...]time.Duration{recovery, lookups.cpu, reading.cpu}, err
}

// killAndRecover kills the node straight after a burst of writes, and times it until it serves every record.
func (s *storedLog) killAndRecover() (time.Duration, error) {
	if err := errors.Join(s.extend(s.bytes()/200), s.on.Kill()); err != nil {
		return 0, err
	}
	return timed(func() error {
		// Node.Start would give up on a recovery that takes minutes.
		if err := s.on.Nodes[0].Spawn(); err != nil {
			return err
		}
		return harness.Poll(3*harness.Patience, func() error { return s.holds(s.records()) })
	})
}

// lookUpWhile has each of a few connections make requests while more, given how many it has made, holds.
func (s *storedLog) lookUpWhile(more func(requests int) bool) (lookups float64, spent cost, err error) {
	var made [lookupConnections]int
	spent, err = s.on.meter(func() error {
		return harness.InParallel(len(made), func(i int) error {
			w, err := dial(s.on.Nodes[0].Addr)
			if err != nil {
				return err
			}
			for ; err == nil && (made[i] == 0 || more(made[i])); made[i]++ {
				err = s.lookUp(w)
			}
			return errors.Join(err, w.Close())
		})
	})
	for _, requests := range made {
		lookups += float64(requests * s.partitions)
	}
	return lookups, spent, err
}

// backlogReader goes on in each run from where it stopped in the last, so that it meets nothing cached.
type backlogReader struct {
	log     *storedLog
	current *consumer
	pause   time.Duration // the least time for each record
}

func (r *backlogReader) readFor(duration time.Duration) (records int64, rate float64, err error) {
	elapsed, err := timed(func() (err error) {
		for start := time.Now(); time.Since(start) < duration && err == nil; time.Sleep(time.Duration(records)*r.pause - time.Since(start)) {
			if r.current == nil {
				if r.current, err = r.log.newReader(); err != nil {
					return err
				}
			}
			before := r.current.consumed.Load()
			err = r.log.readOn(r.current)
			after := r.current.consumed.Load()
			if records += after - before; after == r.log.records() {
				err = errors.Join(err, r.close())
			}
		}
		return err
	})
	return records, float64(records) / elapsed.Seconds(), err
}

func (r *backlogReader) close() (err error) {
	if r.current != nil {
		err, r.current = r.current.Close(), nil
	}
	return err
}

// drainBesideBulk reads the backlog while bulk, with its own consumer, saturates another topic.
func (b *bench) drainBesideBulk(on side, reader *backlogReader) (got sample, err error) {
	kept := on.topics
	defer func() { on.topics = kept }()
	on.topics = nil
	t, err := on.createTopic(bulk.partitions, nil)
	if err != nil {
		return nil, err
	}
	err = b.withLoad(t, bulk, func(l *load) (err error) {
		if err := l.follow(false); err != nil {
			return err
		}
		var drained float64
		var producing time.Duration
		got, err = on.meterTogether(2, func(i int) (records int64, err error) {
			if i == 0 {
				records, drained, err = reader.readFor(b.duration)
				return records, err
			}
			producing, err = timed(func() error { return l.run(b.duration) })
			return l.produced(), err
		})
		got[drainRate], got[producedRate] = drained, float64(l.produced())/producing.Seconds()
		return err
	})
	return got, errors.Join(err, on.deleteTopics())
}
