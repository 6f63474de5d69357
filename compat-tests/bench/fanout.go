package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

const (
	fanOutGroups = 20
	// burstTime is how long the producers write before they wait for the groups, which they would otherwise outrun.
	burstTime = 5 * time.Millisecond
)

var (
	deliveryRate = rateOf("deliveries per second")
	deliveryCost = rateOf("deliveries per CPU-second")
)

// fanOut has many groups read every record: as it is written and, on one node, afterwards.
func (b *bench) fanOut(nodes int) error {
	contenders, err := b.contenders(nodes, b.rivals()...)
	if err != nil {
		return err
	}
	type variant struct {
		name string
		run  trial
	}
	variants := []variant{{"bulk", b.fannedOut(bulk, fanOutGroups, b.inBursts)}}
	if nodes == 1 {
		variants = append(variants, variant{"tiny", b.fannedOut(tiny, fanOutGroups, b.inBursts)}, variant{"stored bulk", b.fannedOut(bulk, fanOutGroups, b.afterwards)})
	}
	for _, v := range variants {
		title := fmt.Sprintf("%s to %d groups, %s", v.name, fanOutGroups, nodesLabel(nodes))
		r, err := b.warmThenAlternate(title, sidesOf(contenders, asShipped), deliveryCost, v.run)
		if err != nil {
			return err
		}
		b.report(r.row(title, asShipped, deliveryCost, times(usualTarget)))
		b.report(r.row(title, asShipped, deliveryRate, times(usualTarget)))
	}
	for _, c := range contenders {
		if nodes == 1 && c.name == weirName {
			return b.fanOutGrowth(asShipped.side(c))
		}
	}
	return nil
}

func (b *bench) fanOutGrowth(on side) error {
	var costs []float64 // of writing one record and delivering it to all
	for _, groups := range []int{fanOutGroups, 10 * fanOutGroups} {
		got, err := b.fannedOut(bulk, groups, b.inBursts)(on)
		if err != nil {
			return on.failure("fan-out's growth", err)
		}
		costs = append(costs, float64(groups)/got[deliveryCost])
	}
	b.reportGrowth(fmt.Sprintf("CPU time of fan-out to %d groups", fanOutGroups), 10, costs[0], costs[1])
	return nil
}

// audience is a load's groups. Each has the load's producers, to count by, and consumers of its own.
type audience []*load

func (a audience) follow() error {
	return harness.InParallel(len(a), func(i int) error { return a[i].follow(false) })
}

func (a audience) drain() error {
	for _, group := range a {
		if err := group.drain(); err != nil {
			return err
		}
	}
	return nil
}

// fannedOut returns a trial in which deliver gets every record of a new topic to every group.
func (b *bench) fannedOut(s shape, groups int, deliver func(*load, audience) (cost, error)) trial {
	return func(on side) (got sample, err error) {
		t, err := on.createTopic(s.partitions, nil)
		if err != nil {
			return nil, err
		}
		err = b.withLoad(t, s, func(l *load) error {
			a := make(audience, groups)
			for i := range a {
				a[i] = new(*l)
			}
			spent, err := deliver(l, a)
			deliveries := float64(l.produced()) * float64(groups)
			got = sample{deliveryRate: deliveries / spent.elapsed.Seconds(), deliveryCost: deliveries / spent.cpu.Seconds()}
			for _, group := range a {
				group.producers = nil
				err = errors.Join(err, group.close())
			}
			return err
		})
		return got, errors.Join(err, on.deleteTopics())
	}
}

func (b *bench) inBursts(l *load, a audience) (cost, error) {
	if err := a.follow(); err != nil {
		return cost{}, err
	}
	return l.topic.on.meter(func() error {
		_, _, err := repeatFor(b.duration/2, 1, func(int) error { return errors.Join(l.produce(burstTime), a.drain()) })
		return err
	})
}

// afterwards writes about twice what weir keeps in memory, and counts only the reading.
func (b *bench) afterwards(l *load, a audience) (cost, error) {
	for l.produced() < int64(b.duration.Seconds()*125_000) {
		if err := l.produce(burstTime); err != nil {
			return cost{}, err
		}
	}
	if _, err := l.topic.on.settle(); err != nil {
		return cost{}, err
	}
	return l.topic.on.meter(func() error { return errors.Join(a.follow(), a.drain()) })
}
