package main

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"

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

func nodesLabel(nodes int) string {
	if nodes == 1 {
		return "1 node"
	}
	return fmt.Sprint(nodes, " nodes")
}

// weirAmong returns weir's side, if it is measured.
func weirAmong(contenders []*contender) (side, bool) {
	for _, c := range contenders {
		if c.Broker == harness.Weir {
			return asShipped.side(c), true
		}
	}
	return side{}, false
}
