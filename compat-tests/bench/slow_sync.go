package main

import (
	"errors"
	"os"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

const (
	syncDelay = 2 * time.Millisecond
	// delaySyncsCommand makes the benchmark a wrapper for the command that follows.
	delaySyncsCommand = "delay-syncs"
)

// slowSync measures throughput as on a cloud volume, whose syncs are slow.
func (b *bench) slowSync() error {
	self, err := os.Executable()
	if err := errors.Join(err, b.fleet.retireAll()); err != nil {
		return err
	}
	var contenders []*contender
	for _, name := range b.weirAndOneKafka() {
		c, err := b.startWith(name, func(n *harness.Node) { n.Wrapper = []string{self, delaySyncsCommand} })
		if err != nil {
			return err
		}
		contenders = append(contenders, c)
	}
	for _, s := range b.shapes {
		title := s.name + ", 2 ms added to each sync"
		r, err := b.warmThenAlternate(title, sidesOf(contenders, asShipped, bothSync), perCPUSecond, b.saturation(s, b.duration/2))
		if err := errors.Join(err, b.fleet.deleteTopics()); err != nil {
			return err
		}
		b.report(r.row(title, asShipped, perSecond, times(s.rateTarget)))
		b.report(r.row(title, asShipped, perCPUSecond, times(2)))
		b.report(r.row(title, bothSync, perSecond, times(s.syncTarget)))
	}
	return b.fleet.retireAll()
}
