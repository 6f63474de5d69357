package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

// stage is one timed part of a run, with a figure for each of so many items of work.
type stage struct{ name, item string }

func (s stage) elapsed() unit { return costOf(s.name + ", ms for each " + s.item) }
func (s stage) cpu() unit     { return costOf(s.name + ", CPU ms for each " + s.item) }

func (s stage) note(into sample, spent cost, items int) {
	each := func(d time.Duration) float64 { return 1000 * d.Seconds() / float64(items) }
	into[s.elapsed()], into[s.cpu()] = each(spent.elapsed), each(spent.cpu)
}

func (b *bench) reportStages(title string, r *results, stages ...stage) {
	for _, s := range stages {
		b.report(r.row(title, asShipped, s.elapsed(), times(usualTarget)))
		b.report(r.row(title, asShipped, s.cpu(), times(usualTarget)))
	}
}

// weirsCost is the median of weir's runs.
func (r *results) weirsCost(u unit) float64 { return r.row("", asShipped, u, target{}).weir.median() }

// weirAmong returns weir's side, if it is measured.
func weirAmong(contenders []*contender) (side, bool) {
	for _, c := range contenders {
		if c.Broker == harness.Weir {
			return asShipped.side(c), true
		}
	}
	return side{}, false
}

// shrunk is a scenario's size under -shrink.
func (b *bench) shrunk(size int) int { return max(size/b.shrink, 10) }

// freshContenders starts new clusters that look for logs to clean or expire at their default intervals.
// With the short ones of commonSettings, going through many partitions would keep Kafka busy.
func (b *bench) freshContenders(nodes int, names ...string) ([]*contender, error) {
	if err := b.fleet.retireAll(); err != nil {
		return nil, err
	}
	for _, name := range names {
		if !slices.Contains(b.brokers, name) {
			continue
		}
		c, err := b.launch(name, nodes)
		if err != nil {
			return nil, err
		}
		for _, n := range c.Nodes {
			n.Props["log.retention.check.interval.ms"], n.Props["log.cleaner.backoff.ms"] = "", ""
		}
		if err := c.start(); err != nil {
			return nil, fmt.Errorf("starting %s: %w", name, err)
		}
	}
	return slices.Clone(b.fleet.running), nil
}
