package main

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

// sample is one run's result, by unit.
type sample map[unit]float64

// trial makes one run on a side.
type trial func(side) (sample, error)

// results holds every run of a trial.
type results struct {
	sides   []side
	samples map[side][]sample
	cold    map[side]bool // the JVM was still speeding up when its warm-up ran out
}

// alternate runs the trial on each side in turn, as many times as the flags say.
func (b *bench) alternate(title string, sides []side, run trial) (*results, error) {
	r := &results{sides: sides, samples: map[side][]sample{}}
	for round := range b.runs {
		for _, s := range sides {
			if err := b.handOver(s.contender); err != nil {
				return nil, err
			}
			got, err := run(s)
			if err != nil {
				return nil, s.failure(title, err)
			}
			progress("%s: %s, run %d: %s", title, s, round+1, got)
			r.samples[s] = append(r.samples[s], got)
		}
	}
	return r, nil
}

// checkpointPause is longer than weir waits, once writes stop, before it checkpoints them.
const checkpointPause = 2600 * time.Millisecond

// handOver lets the broker that ran last finish its writing, which must not fall in another's run.
func (b *bench) handOver(next *contender) error {
	last := b.lastRan
	b.lastRan = next
	if last != next && slices.Contains(b.fleet.running, last) && last.Broker == harness.Weir && len(last.topics) > 0 {
		if err := last.checkpoint(); err != nil {
			return err
		}
	}
	syscall.Sync()
	return nil
}

// checkpoint has weir write out what it would after a pause, as it does at once when a partition is deleted.
func (c *contender) checkpoint() error {
	kept := c.topics
	defer func() { c.topics = kept }()
	c.topics = nil
	if _, err := asShipped.side(c).createTopic(1, nil); err != nil {
		return err
	}
	if err := c.deleteTopics(); err != nil {
		return err
	}
	_, err := c.settle()
	return err
}

func (s side) failure(title string, err error) error {
	return fmt.Errorf("%s on %s: %w\n%s", title, s, err, s.Logs())
}

// warmThenAlternate first repeats the trial on each JVM until the given figure is flat.
func (b *bench) warmThenAlternate(title string, sides []side, by unit, run trial) (*results, error) {
	cold, err := b.warmAll(title, sides, by, run)
	if err != nil {
		return nil, err
	}
	r, err := b.alternate(title, sides, run)
	if err == nil {
		r.cold = cold
	}
	return r, err
}

// warmAll warms each JVM once, and returns the sides that were still speeding up.
func (b *bench) warmAll(title string, sides []side, by unit, run trial) (cold map[side]bool, err error) {
	flat := map[*contender]bool{}
	cold = map[side]bool{}
	for _, s := range sides {
		if _, tried := flat[s.contender]; !tried && s.Broker == harness.Kafka {
			if flat[s.contender], err = b.warm(title, s, by, run); err != nil {
				return nil, s.failure(title, err)
			}
		}
		cold[s] = s.Broker == harness.Kafka && !flat[s.contender]
	}
	return cold, nil
}

// A JVM is warm once a run beats neither of the two before it by more than flatGain, and compiling
// took less than flatCompiling of one core.
const (
	flatGain      = 1.03
	flatCompiling = 0.10
)

func (b *bench) warm(title string, s side, by unit, run trial) (flat bool, err error) {
	var scores []float64
	limit := b.warmLimit * time.Duration(len(s.Nodes))
	if !s.warmedBefore {
		limit, s.warmedBefore = 2*limit, true // Most of the compiling is done the first time.
	}
	for deadline := time.Now().Add(limit); time.Until(deadline) > 0; {
		before, err := s.compilerCPU()
		if err != nil {
			return false, err
		}
		start := time.Now()
		got, err := run(s)
		if err != nil {
			return false, err
		}
		after, err := s.compilerCPU()
		if err != nil {
			return false, err
		}
		compiling := max(after-before, 0).Seconds() / time.Since(start).Seconds()
		progress("%s: warming %s, %.0f%% of a core compiling: %s", title, s, 100*compiling, got)
		score := by.score(got[by])
		if n := len(scores); n >= 2 && score <= flatGain*slices.Max(scores[n-2:]) && compiling < flatCompiling {
			return true, nil
		}
		scores = append(scores, score)
	}
	return false, nil
}

// onWarmNode measures a trial on one node of each broker, giving each run a new topic.
func (b *bench) onWarmNode(title string, u unit, partitions int, run func(*topic) (float64, error)) error {
	return b.allOnWarmNode(title, []unit{u}, partitions, func(t *topic) (sample, error) {
		value, err := run(t)
		return sample{u: value}, err
	})
}

// allOnWarmNode is onWarmNode for a trial with several figures. The first says when Kafka is warm.
func (b *bench) allOnWarmNode(title string, units []unit, partitions int, run func(*topic) (sample, error)) error {
	contenders, err := b.contenders(1, b.rivals()...)
	if err != nil {
		return err
	}
	r, err := b.warmThenAlternate(title, sidesOf(contenders, asShipped), units[0], func(on side) (sample, error) {
		t, err := on.createTopic(partitions, nil)
		if err != nil {
			return nil, err
		}
		got, err := run(t)
		return got, errors.Join(err, on.deleteTopics())
	})
	if err != nil {
		return err
	}
	for _, u := range units {
		b.report(r.row(title, asShipped, u, times(usualTarget)))
	}
	return nil
}

// repeatFor has each of so many workers repeat a step. It returns the steps made and their rate.
func repeatFor(duration time.Duration, workers int, step func(worker int) error) (steps int64, rate float64, err error) {
	var done atomic.Int64
	start := time.Now()
	err = harness.InParallel(workers, func(worker int) error {
		for first := true; first || time.Since(start) < duration; first = false {
			if err := step(worker); err != nil {
				return err
			}
			done.Add(1)
		}
		return nil
	})
	return done.Load(), float64(done.Load()) / time.Since(start).Seconds(), err
}
