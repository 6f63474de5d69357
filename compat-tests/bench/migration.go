package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

const backlogRecords = 2_000_000

// copiedShape has batches of about 16 KiB, which is the Java producer's default.
var copiedShape = shape{partitions: 12, connections: 4, batches: 1, records: 150, valueSize: 100}

// mirrorMakerSettings give it large batches, a task for each core, and no work but the copy.
const mirrorMakerSettings = `
clusters=kafka,weir
kafka.bootstrap.servers=%s
weir.bootstrap.servers=%s
kafka->weir.enabled=true
kafka->weir.topics=%s
tasks.max=2
emit.heartbeats.enabled=false
emit.checkpoints.enabled=false
sync.topic.acls.enabled=false
offset.lag.max=100000
weir.producer.batch.size=262144
weir.producer.linger.ms=5
kafka.consumer.max.poll.records=5000
kafka.consumer.receive.buffer.bytes=-1
weir.producer.send.buffer.bytes=-1
replication.factor=1
offset-syncs.topic.replication.factor=1
offset.storage.replication.factor=1
status.storage.replication.factor=1
config.storage.replication.factor=1
offset.storage.partitions=1
status.storage.partitions=1
`

// copier is one way to take a topic of the source to weir.
type copier struct {
	from, to      *topic
	pause, resume func() error
	written       int64
}

// migration copies backlogs from one Kafka node to one weir node, with `weir migrate` and with
// MirrorMaker 2, which fills the Kafka column. Each is charged for the weir node too.
func (b *bench) migration() (err error) {
	if err := b.fleet.retireAll(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.fleet.retireAll()) }()
	var clusters [2]*contender
	for i, name := range []string{stockName, weirName} {
		if clusters[i], err = b.launch(name, 1); err == nil {
			err = clusters[i].start()
		}
		if err != nil {
			return err
		}
	}
	kafka, weir := asShipped.side(clusters[0]), asShipped.side(clusters[1])
	sides, copiers := []side{weir}, map[side]*copier{}
	if copiers[weir], err = startMirror(kafka, weir); err != nil {
		return err
	}
	if slices.Contains(b.brokers, stockName) {
		c, process, err := startMirrorMaker(kafka, weir)
		if err != nil {
			return err
		}
		defer func() {
			if err := process.Kill(); err != nil {
				progress("%v", err)
			}
		}()
		both := &harness.Cluster{Broker: harness.Kafka, Nodes: []*harness.Node{{Process: process}, weir.Nodes[0]}}
		maker := side{contender: &contender{Cluster: both, name: "MirrorMaker 2"}}
		sides, copiers[maker] = append(sides, maker), c
	}
	const title = "2,000,000 records of 100 B, against MirrorMaker 2"
	r, err := b.warmThenAlternate(title, sides, perCPUSecond, func(on side) (sample, error) { return b.copyBacklog(on, copiers[on]) })
	if err != nil {
		return err
	}
	b.report(r.row(title, asShipped, perCPUSecond, times(2)))
	b.report(r.row(title, asShipped, perSecond, times(2)))
	return nil
}

func startMirror(kafka, weir side) (*copier, error) {
	from, err := kafka.createTopic(copiedShape.partitions, nil)
	if err != nil {
		return nil, err
	}
	migrate := func(args ...string) func() error {
		return func() error {
			_, err := harness.Output(harness.WeirCommand(slices.Concat([]string{"migrate"}, args, []string{"-b", weir.Bootstrap(), from.name})...))
			return err
		}
	}
	c := &copier{
		from: from, to: &topic{on: weir.contender, name: from.name, partitions: from.partitions},
		pause: migrate("stop"), resume: migrate("start", "--from", kafka.Bootstrap()),
	}
	return c, c.resume()
}

func startMirrorMaker(kafka, weir side) (*copier, *harness.Process, error) {
	from, err := kafka.createTopic(copiedShape.partitions, nil)
	if err != nil {
		return nil, nil, err
	}
	classPath, err := harness.MirrorMaker.ClassPath()
	if err != nil {
		return nil, nil, err
	}
	settings := filepath.Join(weir.Nodes[0].Dir, "mirror-maker.properties")
	if err := os.WriteFile(settings, fmt.Appendf(nil, mirrorMakerSettings, kafka.Bootstrap(), weir.Bootstrap(), from.name), 0o600); err != nil {
		return nil, nil, err
	}
	args := []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classPath, "org.apache.kafka.connect.mirror.MirrorMaker", settings, "--clusters", "weir"}
	process, err := harness.Spawn(exec.Command("java", slices.Concat(tunedJVM, args)...))
	if err != nil {
		return nil, nil, err
	}
	c := &copier{from: from, to: &topic{on: weir.contender, name: "kafka." + from.name, partitions: from.partitions}, pause: process.Freeze, resume: process.Thaw}
	if _, err := c.to.ends(); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("waiting for MirrorMaker: it did not start: %w\n%s", err, process.Stderr()), process.Kill())
	}
	return c, process, nil
}

// copyBacklog fills the source while the copier is paused, and measures its catching up.
func (b *bench) copyBacklog(on side, c *copier) (sample, error) {
	if err := c.pause(); err != nil {
		return nil, err
	}
	var records int64
	err := b.withLoad(c.from, copiedShape, func(l *load) (err error) {
		for ; err == nil && records < backlogRecords; records = l.produced() {
			err = l.produce(50 * time.Millisecond)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	c.written += records
	syscall.Sync() // Kafka's writing back would compete with the copy.
	var elapsed time.Duration
	spent, err := on.meter(func() (err error) {
		elapsed, err = timed(func() error {
			if err := c.resume(); err != nil {
				return err
			}
			return harness.Poll(harness.Patience, func() error { return c.to.holds(c.written) })
		})
		time.Sleep(checkpointPause) // The checkpoint is part of what the records cost.
		return err
	})
	return sample{perCPUSecond: float64(records) / spent.cpu.Seconds(), perSecond: float64(records) / elapsed.Seconds()}, err
}
