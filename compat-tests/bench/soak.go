package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

const (
	soakWatchInterval = 100 * time.Millisecond
	soakRetainedBytes = 2 << 30 // on each node
)

// soak holds three nodes at full load, sharing the time among the shapes. Nothing fails, so any
// change of leader or ISR is a false alarm.
func (b *bench) soak() error {
	contenders, err := b.contenders(3, weirName, b.oneKafka())
	if err != nil {
		return err
	}
	leaderChanges, isrChanges, failedLoads := costOf("leader changes"), costOf("ISR changes"), costOf("loads ended by an error")
	for _, s := range b.shapes {
		length := b.soakTime / time.Duration(len(b.shapes))
		title := fmt.Sprintf("%s for %v, 3 nodes", s.name, length.Round(time.Second))
		r := &results{sides: sidesOf(contenders, asShipped), samples: map[side][]sample{}}
		retained := max(soakRetainedBytes/s.partitions, 2<<20)
		for _, on := range r.sides {
			t, err := on.createTopic(s.partitions, harness.Props{"retention.bytes": fmt.Sprint(retained), "segment.bytes": fmt.Sprint(retained / 2)})
			if err != nil {
				return on.failure(title, err)
			}
			got := sample{}
			err = t.watch(soakWatchInterval, func(w *watcher) error {
				got[perSecond], got[failedLoads] = b.keepLoaded(t, s, length)
				leaders, isrs := w.changes()
				got[leaderChanges], got[isrChanges] = float64(leaders), float64(isrs)
				return nil
			})
			if err := errors.Join(err, on.deleteTopics()); err != nil {
				return on.failure(title, err)
			}
			r.samples[on] = []sample{got}
		}
		b.report(r.row(title, asShipped, perSecond, target{}))
		for _, u := range []unit{leaderChanges, isrChanges, failedLoads} {
			b.report(r.row(title, asShipped, u, under(1)))
		}
	}
	return nil
}

// keepLoaded starts the load again whenever an error, such as a moved leader, ends it.
func (b *bench) keepLoaded(t *topic, s shape, length time.Duration) (rate, failures float64) {
	var records int64
	start := time.Now()
	for time.Since(start) < length {
		err := b.withLoad(t, s, func(l *load) error {
			err := l.follow(false)
			// Draining now and then keeps the consumers ahead of retention.
			for err == nil && time.Since(start) < length {
				err = l.run(min(2*time.Second, length-time.Since(start)))
			}
			records += l.consumed()
			return err
		})
		if err != nil {
			progress("soak on %s: %v", t.on.name, err)
			failures++
		}
	}
	return float64(records) / time.Since(start).Seconds(), failures
}
