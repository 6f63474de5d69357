package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weirmq/weir/compat-tests/harness"
)

// fleet owns every cluster, so that an interrupt leaves no data behind.
type fleet struct {
	mu      sync.Mutex
	running []*contender
}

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

// launch lays out a cluster of the named broker without starting it.
func (b *bench) launch(name string, nodes int) (*contender, error) {
	options := harness.Options{Broker: harness.Kafka, Nodes: nodes, Props: maps.Clone(commonSettings), Dir: b.dir, JVMFlags: harness.StockJVM, NoStart: true}
	if nodes >= 3 {
		options.Props["min.insync.replicas"] = "2"
	}
	switch name {
	case weirName:
		options.Broker, options.Env = harness.Weir, b.weirEnv
		maps.Copy(options.Props, b.weirSettings)
	case tunedName:
		options.JVMFlags = tunedJVM
		maps.Copy(options.Props, tunedSettings)
	}
	b.fleet.mu.Lock()
	defer b.fleet.mu.Unlock()
	c, err := launchContender(options, b.secured)
	if err != nil {
		return nil, err
	}
	c.name = name
	b.fleet.running = append(b.fleet.running, c)
	return c, nil
}

// rivals names weir and the configurations of Kafka that are still in the running.
func (b *bench) rivals() []string {
	if b.betterKafka != "" {
		return []string{weirName, b.betterKafka}
	}
	return []string{weirName, stockName, tunedName}
}

// oneKafka names the configuration for scenarios that Kafka's timers decide, whatever its tuning.
func (b *bench) oneKafka() string {
	if !slices.Contains(b.brokers, stockName) {
		return tunedName
	}
	return cmp.Or(b.betterKafka, stockName)
}

// contenders returns a running cluster of each of the named brokers that the flags allow. Clusters
// stay up from one scenario to the next that wants them, so a JVM is warmed only once.
func (b *bench) contenders(nodes int, names ...string) ([]*contender, error) {
	err := b.fleet.retire(func(c *contender) bool { return len(c.Nodes) != nodes || !slices.Contains(names, c.name) })
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if !slices.Contains(b.brokers, name) || slices.ContainsFunc(b.fleet.running, func(c *contender) bool { return c.name == name }) {
			continue
		}
		c, err := b.launch(name, nodes)
		if err == nil {
			err = c.start()
		}
		if err != nil {
			return nil, fmt.Errorf("starting %s: %w", name, err)
		}
		progress("started %s, %s, in %s", name, nodesLabel(nodes), c.Nodes[0].Dir)
	}
	return slices.Clone(b.fleet.running), nil
}

// retire closes the clusters that unwanted picks.
func (f *fleet) retire(unwanted func(*contender) bool) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.running = slices.DeleteFunc(f.running, func(c *contender) bool {
		if !unwanted(c) {
			return false
		}
		err = errors.Join(err, c.Close())
		return true
	})
	return err
}

func (f *fleet) retireAll() error { return f.retire(func(*contender) bool { return true }) }

func (f *fleet) deleteTopics() error {
	return harness.InParallel(len(f.running), func(i int) error { return f.running[i].deleteTopics() })
}

// weirAndOneKafka names those of the two that the flags allow.
func (b *bench) weirAndOneKafka() (names []string) {
	for _, name := range b.brokers {
		if name == weirName || name == b.oneKafka() {
			names = append(names, name)
		}
	}
	return names
}

// startWith starts one node of the named broker, once adjust has seen it.
func (b *bench) startWith(name string, adjust func(*harness.Node)) (*contender, error) {
	c, err := b.launch(name, 1)
	if err != nil {
		return nil, err
	}
	adjust(c.Nodes[0])
	progress("starting %s in %s", name, c.Nodes[0].Dir)
	return c, c.start()
}
