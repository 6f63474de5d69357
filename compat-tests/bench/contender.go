package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"github.com/weirmq/weir/compat-tests/harness"
)

// The brokers that can be measured.
const (
	weirName  = "weir"
	stockName = "kafka"
	tunedName = "kafka-tuned"
)

// commonSettings go to every broker. They shorten the waits before background work, so that a run
// of seconds sees it, and change no data path.
var commonSettings = harness.Props{
	"log.segment.delete.delay.ms":           "100",
	"log.retention.check.interval.ms":       "500",
	"log.cleaner.backoff.ms":                "50",
	"log.initial.task.delay.ms":             "0",
	"group.consumer.assignment.interval.ms": "0",
	// The sessions of past runs are evicted only after two minutes.
	"max.incremental.fetch.session.cache.slots": "100000",
}

// tunedSettings fit Kafka's threads to the cores and let the kernel size its socket buffers.
var tunedSettings = harness.Props{
	"num.network.threads":                 strconv.Itoa(runtime.NumCPU()),
	"num.io.threads":                      strconv.Itoa(runtime.NumCPU()),
	"socket.send.buffer.bytes":            "-1",
	"socket.receive.buffer.bytes":         "-1",
	"replica.socket.receive.buffer.bytes": "-1",
}

// tunedJVM has the collector that costs the least CPU.
var tunedJVM = []string{"-Xms2G", "-Xmx2G", "-XX:+UseParallelGC", "-XX:MaxInlineLevel=15"}

// contender is a running cluster of one of the brokers.
type contender struct {
	*harness.Cluster
	secured      *harness.Secured // nil for a plaintext cluster
	name         string
	topics       []*topic
	topicsMade   int
	warmedBefore bool
}

// side is a contender that does or does not sync before it acknowledges.
type side struct {
	*contender
	syncs bool
}

func (s side) String() string {
	switch {
	case s.syncs == (s.Broker == harness.Weir):
		return s.name
	case s.syncs:
		return s.name + " syncing"
	default:
		return s.name + " not syncing"
	}
}

// topicSettings switch syncing for one topic, so one warm process serves every mode.
func (s side) topicSettings() harness.Props {
	switch {
	case s.Broker == harness.Kafka && s.syncs:
		return harness.Props{"flush.messages": "1"}
	case s.Broker == harness.Weir && !s.syncs:
		return harness.Props{"log.sync": "false"}
	default:
		return nil
	}
}

// mode says which of the two brokers sync.
type mode struct {
	name, label           string
	weirSyncs, kafkaSyncs bool
}

var (
	asShipped   = mode{name: "default", weirSyncs: true}
	bothSync    = mode{name: "both", label: ", both syncing", weirSyncs: true, kafkaSyncs: true}
	neitherSync = mode{name: "neither", label: ", neither syncing"}
)

func (m mode) side(c *contender) side {
	if c.Broker == harness.Weir {
		return side{c, m.weirSyncs}
	}
	return side{c, m.kafkaSyncs}
}

// sidesOf returns each side that the modes need, once.
func sidesOf(contenders []*contender, modes ...mode) []side {
	var sides []side
	for _, c := range contenders {
		for _, m := range modes {
			if s := m.side(c); !slices.Contains(sides, s) {
				sides = append(sides, s)
			}
		}
	}
	return sides
}

// fleet owns every cluster, so that an interrupt leaves no data behind.
type fleet struct {
	mu      sync.Mutex
	running []*contender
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
	return inParallel(len(f.running), func(i int) error { return f.running[i].deleteTopics() })
}

func nodesLabel(nodes int) string {
	if nodes == 1 {
		return "1 node"
	}
	return fmt.Sprint(nodes, " nodes")
}
