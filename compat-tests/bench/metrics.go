package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	// The cost is far below the noise of one run, so many short ones are compared in pairs.
	metricsPairs   = 30
	metricsRunTime = 500 * time.Millisecond
)

// metricsCost runs the tiny shape on two weir nodes, one with metrics.address=none. The other is
// scraped at every fourth run, about five times as often as Prometheus would.
func (b *bench) metricsCost() error {
	if err := b.fleet.retireAll(); err != nil {
		return err
	}
	var topics [2]*topic
	for i, address := range []string{"127.0.0.1:0", "none"} {
		c, err := b.launch(weirName, 1)
		if err != nil {
			return err
		}
		c.Node(1).Props["metrics.address"] = address
		if err := c.Start(); err != nil {
			return err
		}
		if topics[i], err = asShipped.side(c).createTopic(tiny.partitions, nil); err != nil {
			return err
		}
	}
	var costs spread
	err := b.withLoad(topics[0], tiny, func(with *load) error {
		return b.withLoad(topics[1], tiny, func(without *load) (err error) {
			costs, err = comparePairs(with, without)
			return err
		})
	})
	if err != nil {
		return err
	}
	slices.Sort(costs)
	margin := int(math.Ceil(0.98 * math.Sqrt(metricsPairs))) // ranks around the median that hold it 95 times in 100
	b.report(row{
		title: fmt.Sprintf("metrics on, median of %d pairs and its 95%% interval", metricsPairs), unit: costOf("percent more CPU for a tiny record"),
		weir: spread{costs[metricsPairs/2-margin], costs.median(), costs[metricsPairs/2+margin-1]}, target: under(2),
	})
	return b.fleet.retireAll()
}

// comparePairs returns, for each pair of runs, the percentage of CPU time per record that metrics added.
func comparePairs(with, without *load) (costs spread, err error) {
	if err := errors.Join(with.follow(false), with.run(time.Second), without.follow(false), without.run(time.Second)); err != nil {
		return nil, err
	}
	for pair := range metricsPairs {
		order, perRecord := []*load{with, without}, map[*load]float64{}
		if pair%2 == 1 {
			slices.Reverse(order)
		}
		for _, l := range order {
			before := l.produced()
			spent, err := l.topic.on.meter(func() (err error) {
				if l == with && pair%4 == 0 {
					_, err = l.topic.on.Node(1).Metrics()
				}
				return errors.Join(err, l.run(metricsRunTime))
			})
			if err != nil {
				return nil, err
			}
			perRecord[l] = spent.cpu.Seconds() / float64(l.produced()-before)
		}
		costs = append(costs, 100*(perRecord[with]/perRecord[without]-1))
	}
	return costs, nil
}
