package main

import (
	"errors"
	"slices"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

// steady has connections enough that records seldom queue behind each other on one.
var steady = shape{partitions: 12, connections: 12, batches: 1, records: 1, valueSize: 200}

var (
	p50 = costOf("p50 ms")
	p99 = costOf("p99 ms")
)

// latency times records from when they were due to when they were consumed. The target applies to
// the judged mode.
func (b *bench) latency(nodes, rate int, modes []mode, judged mode) error {
	contenders, err := b.contenders(nodes, b.rivals()...)
	if err != nil {
		return err
	}
	title := "end to end at " + number(float64(rate)) + " records/s, " + nodesLabel(nodes)
	topics := map[side]*topic{}
	r, err := b.warmThenAlternate(title, sidesOf(contenders, modes...), p50, func(on side) (got sample, err error) {
		if topics[on] == nil {
			if topics[on], err = on.createTopic(steady.partitions, nil); err != nil {
				return nil, err
			}
		}
		err = b.withLoad(topics[on], steady, func(l *load) error {
			got, err = b.pacedRun(l, rate)
			return err
		})
		return got, err
	})
	if err != nil {
		return err
	}
	for _, m := range modes {
		var goal target
		if m == judged {
			goal = times(2)
		}
		b.report(r.row(title, m, p50, target{}))
		b.report(r.row(title, m, p99, goal))
	}
	return nil
}

func (b *bench) pacedRun(l *load, rate int) (sample, error) {
	if err := errors.Join(l.follow(true), l.pace(rate, primeTime)); err != nil {
		return nil, err
	}
	primed := make([]int, len(l.consumers))
	for i, c := range l.consumers {
		primed[i] = len(c.checker.latencies)
	}
	if err := l.pace(rate, b.duration); err != nil {
		return nil, err
	}
	var all []time.Duration
	for i, c := range l.consumers {
		all = append(all, c.checker.latencies[primed[i]:]...)
	}
	slices.Sort(all)
	milliseconds := func(percentile int) float64 { return all[len(all)*percentile/100].Seconds() * 1000 }
	return sample{p50: milliseconds(50), p99: milliseconds(99)}, nil
}

// pace sends requests at a fixed rate, each stamped with when it was due, until all are consumed.
func (l *load) pace(rate int, duration time.Duration) error {
	lanes := len(l.producers)
	each := max(int(duration.Seconds()*float64(rate))/lanes, 1)
	windows := make([]chan struct{}, lanes) // each holds a token for every free place
	for i, p := range l.producers {
		windows[i] = make(chan struct{}, inFlight)
		for range inFlight {
			windows[i] <- struct{}{}
		}
		if err := p.SetDeadline(time.Now().Add(duration + harness.Patience)); err != nil {
			return err
		}
	}
	send := func() error {
		start := time.Since(started)
		for n := range each * lanes {
			due, p := start+time.Duration(n)*time.Second/time.Duration(rate), l.producers[n%lanes]
			sleepUntil(started.Add(due))
			<-windows[n%lanes]
			if _, err := p.Write(p.next(due)); err != nil {
				return err
			}
		}
		return nil
	}
	err := harness.InParallel(lanes+1, func(i int) error {
		if i == lanes {
			return send()
		}
		defer close(windows[i]) // After a failure the sender must not wait.
		for range each {
			if err := l.producers[i].awaitAck(); err != nil {
				return err
			}
			windows[i] <- struct{}{}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return l.drain()
}
