// Command bench measures weir beside Apache Kafka and prints the figures as Markdown tables.
// docs/benchmarking.md describes the method.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
)

// bench is one run of the benchmark.
type bench struct {
	options
	fleet   fleet
	rows    []row // of the current scenario
	lastRan *contender
	// tunedLead is how many more headline figures tuned Kafka has won than stock Kafka.
	tunedLead int
	// betterKafka, once set, is the only configuration of Kafka that is measured.
	betterKafka string
	// secured gives new clusters TLS, SCRAM and ACLs.
	secured bool
}

type scenario struct {
	name, title string
	run         func(*bench) error
	onRequest   bool // left out unless named
	endsHeats   bool // the last in which both configurations of Kafka run
}

// scenarios run in this order, in which those that want a warm JVM precede those that restart it.
var scenarios = []scenario{
	{name: "startup", title: "Start-up and idle memory", run: (*bench).startup},
	{name: "throughput1", title: "Throughput, 1 node", run: func(b *bench) error { return b.throughput(1, b.modes1) }},
	{name: "latency1", title: "Latency, 1 node", run: func(b *bench) error { return b.latency(1, 2000, b.modes1, bothSync) }, endsHeats: true},
	{name: "clients1", title: "Real clients at their defaults, 1 node", run: func(b *bench) error { return b.clients(1) }},
	{name: "sweep1", title: "Sizes, codecs, acks and producers, 1 node", run: func(b *bench) error { return b.sweep(1) }},
	{name: "strain", title: "Variations of bulk, 1 node", run: (*bench).strain},
	{name: "fanout1", title: "Fan-out, 1 node", run: func(b *bench) error { return b.fanOut(1) }},
	{name: "tools", title: "Kafka's own perf-test tools, 1 node", run: (*bench).tools},
	{name: "transactions", title: "Transactions, 1 node", run: (*bench).transactions},
	{name: "commits", title: "Offset commits, 1 node", run: (*bench).commits},
	{name: "queue", title: "A share group on one partition, 1 node", run: (*bench).queue},
	{name: "compaction", title: "Compaction, 1 node", run: (*bench).compaction},
	{name: "groups", title: "Groups settling, 1 node", run: (*bench).groups},
	{name: "many-groups", title: "Many groups, 1 node", run: (*bench).manyGroups},
	{name: "topics1", title: "Creating and deleting topics, 1 node", run: func(b *bench) error { return b.topicChurn(1) }},
	{name: "partitions", title: "Many partitions", run: (*bench).partitions},
	{name: "metadata", title: "Surveying many partitions, 1 node", run: (*bench).metadataAtScale},
	{name: "coordinator-load", title: "Coordinator load", run: (*bench).coordinatorLoad},
	{name: "metrics", title: "The cost of metrics", run: (*bench).metricsCost},
	{name: "inventory", title: "Idle partitions", run: (*bench).inventory},
	{name: "commands", title: "Command line and weirtest", run: (*bench).commands},
	{name: "secured", title: "TLS, SCRAM and 10,000 ACLs, 1 node", run: (*bench).securedThroughput},
	{name: "migration", title: "Copying from Kafka, 1 node", run: (*bench).migration},
	{name: "slow-sync", title: "Slow syncs, 1 node", run: (*bench).slowSync},
	{name: "large-log", title: "A log larger than memory, 1 node", run: (*bench).largeLog},
	{name: "throughput3", title: "Throughput, 3 nodes", run: func(b *bench) error { return b.throughput(3, b.modes3) }},
	{name: "latency3", title: "Latency, 3 nodes", run: func(b *bench) error { return b.latency(3, 1000, b.modes3, asShipped) }},
	{name: "clients3", title: "Real clients at their defaults, 3 nodes", run: func(b *bench) error { return b.clients(3) }},
	{name: "sweep3", title: "Sizes, codecs, acks and producers, 3 nodes", run: func(b *bench) error { return b.sweep(3) }},
	{name: "fanout3", title: "Fan-out, 3 nodes", run: func(b *bench) error { return b.fanOut(3) }},
	{name: "catch-up", title: "A follower catches up, 3 nodes", run: (*bench).catchUp},
	{name: "topics3", title: "Creating and deleting topics, 3 nodes", run: func(b *bench) error { return b.topicChurn(3) }},
	{name: "soak", title: "Soak, 3 nodes", run: (*bench).soak, onRequest: true},
	{name: "freeze", title: "A node freezes", run: (*bench).freeze},
	{name: "kill", title: "A node is killed", run: (*bench).kill},
	{name: "rolling", title: "Rolling restart", run: (*bench).rollingRestart},
	{name: "wide-failover", title: "A node with many partitions is killed", run: (*bench).wideFailover},
}

func main() {
	b := &bench{}
	err := b.parse(os.Args[1:])
	if err == nil {
		go b.cleanUpOnSignal()
		err = b.run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run goes on after a scenario fails, with new clusters, so that one failure costs one table.
func (b *bench) run() error {
	if runtime.GOOS != "linux" {
		return errors.New("the benchmark reads /proc, and so runs only on Linux")
	}
	fmt.Printf("Median and range of %d alternating runs, on %d cores. A ratio above 1 means that weir is better.\n", b.runs, runtime.NumCPU())
	var failed []string
	for _, s := range scenarios {
		if !slices.Contains(b.scenarios, s.name) {
			continue
		}
		err := s.run(b)
		if err == nil {
			err = b.fleet.deleteTopics()
		}
		if err == nil && b.page != "" {
			err = b.publish(s.name)
		}
		b.printTable(s.title)
		if s.endsHeats {
			b.pickKafka()
		}
		if err != nil {
			failed = append(failed, s.name)
			fmt.Printf("\n**FAILED:** %s did not finish.\n", s.name)
			progress("%v", errors.Join(err, b.fleet.retireAll()))
		}
	}
	if err := b.fleet.retireAll(); err != nil || len(failed) == 0 {
		return err
	}
	return fmt.Errorf("these scenarios failed: %v", failed)
}

// pickKafka drops the configuration that lost on one node, because warming JVMs is most of a run.
func (b *bench) pickKafka() {
	if b.thorough || !slices.Contains(b.scenarios, "throughput1") || !slices.Contains(b.brokers, stockName) || !slices.Contains(b.brokers, tunedName) {
		return
	}
	if b.betterKafka = stockName; b.tunedLead > 0 {
		b.betterKafka = tunedName
	}
	fmt.Printf("\nOnly %s, the better configuration on one node, is measured from here on.\n", b.betterKafka)
}

func (b *bench) cleanUpOnSignal() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	progress("stopping on %v", <-signals)
	b.fleet.mu.Lock() // Held until the exit, so that nothing more is launched.
	for _, c := range b.fleet.running {
		if err := c.Close(); err != nil {
			progress("%v", err)
		}
	}
	os.Exit(1)
}
