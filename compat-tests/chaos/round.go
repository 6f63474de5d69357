//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
	"github.com/weirmq/weir/simulator/history"
)

// closingValue ends every partition, once the writers have finished. A reader that gets it has read
// all there is, and with read_committed has shown that no transaction is stuck.
const closingValue = "closing"

var internalTopics = []string{"__consumer_offsets", "__transaction_state"}

// round is a stretch of load and disturbance with its own topics, groups and history. It ends with
// the cluster at rest and everything checked.
type round struct {
	*fleet
	*ledger
	number     int
	topicIDs   map[string]kadm.TopicID
	partitions []partition // with those of the internal topics

	mu      sync.Mutex
	groups  map[string]bool // whose committed offsets the audit fetches
	damaged []damage
}

type partition struct {
	topic  string
	index  int32
	policy history.Policy
}

func (p partition) String() string { return fmt.Sprint(p.topic, "-", p.index) }

func partitionOf(record *kgo.Record) partition {
	return partition{topic: record.Topic, index: record.Partition}
}

// name makes a topic, group or transactional ID the round's own.
func (r *round) name(base string) string { return fmt.Sprint("r", r.number, "-", base) }

func (r *round) randomFor(client string) *rand.Rand {
	return rand.New(rand.NewPCG(*seed, uint64(crc32.ChecksumIEEE([]byte(r.name(client))))))
}

// playRound runs every workload while disturb does.
func (f *fleet) playRound(ctx context.Context, number int, disturb func(context.Context, *round) error) (*round, error) {
	r := &round{fleet: f, number: number, topicIDs: map[string]kadm.TopicID{}, groups: map[string]bool{}}
	if err := r.prepare(ctx); err != nil {
		return nil, err
	}
	if err := r.play(ctx, disturb); err != nil {
		if violation := r.history.Err(); !errors.Is(err, violation) {
			err = errors.Join(err, violation)
		}
		return nil, fmt.Errorf("round %d: %w", number, errors.Join(err, r.file.close()))
	}
	r.announce("round %d passed: %d records, %d transactions and %d offset commits acknowledged",
		number, r.acknowledgements.Load(), r.commits.Load(), r.offsetCommits.Load())
	return r, r.file.flush()
}

func (r *round) prepare(ctx context.Context) (err error) {
	for _, t := range topics {
		if err := await(ctx, "a topic to be created", func(ctx context.Context) error { return r.create(ctx, t) }); err != nil {
			return err
		}
		for i := range t.partitions {
			r.partitions = append(r.partitions, partition{r.name(t.name), i, t.policy})
		}
	}
	for _, name := range internalTopics {
		for i := range int32(internalPartitions) {
			r.partitions = append(r.partitions, partition{name, i, history.Opaque})
		}
	}
	policies := map[string]history.Policy{}
	for _, p := range r.partitions {
		policies[p.String()] = p.policy
	}
	r.ledger, err = openLedger(filepath.Join(r.box.dir, fmt.Sprintf("history-%03d.jsonl.gz", r.number)), policies)
	return err
}

func (r *round) create(ctx context.Context, t topic) error {
	name := r.name(t.name)
	_, err := r.adminClient().CreateTopic(ctx, t.partitions, replicationFactor, h.Configs(t.settings...), name)
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return err
	}
	listed, err := r.adminClient().ListTopics(ctx, name)
	r.topicIDs[name] = listed[name].ID
	return errors.Join(err, listed.Error())
}

func (r *round) play(ctx context.Context, disturb func(context.Context, *round) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() {
		for pause(ctx, time.Second) {
			if err := r.history.Err(); err != nil {
				fail(err)
			}
		}
	}()
	writing, stopWriting := context.WithCancel(ctx)
	defer stopWriting()
	var writers, readers crew
	for _, w := range workloads {
		c := &client{round: r, id: w.name, random: r.randomFor(w.name), writing: writing}
		if w.write != nil {
			writers.start(w.name, fail, func() error { return w.write(ctx, c) })
		} else {
			readers.start(w.name, fail, func() error { return w.read(ctx, c) })
		}
	}
	err := inOrder(
		func() error { return r.awaitProgress(ctx) },
		func() error { return disturb(ctx, r) },
		func() error { stopWriting(); return await(ctx, "the writers", writers.finished) },
		func() error { return r.closePartitions(ctx) },
		func() error { return await(ctx, "the readers", readers.finished) },
		func() error { return await(ctx, "repairs", r.checkRepaired) },
		func() error { return r.audit(ctx) },
	)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// awaitProgress waits until records, transactions and offsets have all been committed anew.
func (r *round) awaitProgress(ctx context.Context) error {
	return r.awaitMore(ctx, 50, 3)
}

func (r *round) awaitMore(ctx context.Context, moreRecords, moreCommits int64) error {
	records, commits, offsets := r.acknowledgements.Load()+moreRecords, r.commits.Load()+moreCommits, r.offsetCommits.Load()+moreCommits
	return await(ctx, "the load to advance", func(context.Context) error {
		if r.acknowledgements.Load() < records || r.commits.Load() < commits || r.offsetCommits.Load() < offsets {
			return errors.New("too few records, transactions or offsets were committed")
		}
		return nil
	})
}

func (r *round) closePartitions(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, h.Patience)
	defer cancel()
	producer, err := r.client(kgo.StopProducerOnDataLossDetected())
	if err != nil {
		return err
	}
	defer producer.Close()
	defer context.AfterFunc(ctx, producer.Close)()
	var records []*kgo.Record
	for _, p := range r.partitions {
		if p.policy != history.Opaque {
			records = append(records, &kgo.Record{Topic: p.topic, Partition: p.index, Key: []byte(closingValue), Value: []byte(closingValue)})
		}
	}
	if err := r.produceAll(ctx, producer, records, "", nil); err != nil {
		return fmt.Errorf("writing to every partition after the faults: %w", err)
	}
	return nil
}

// retire audits a round that has lived through later ones, and deletes its topics.
func (r *round) retire(ctx context.Context) error {
	if err := errors.Join(r.audit(ctx), r.file.close()); err != nil {
		return fmt.Errorf("round %d, later: %w", r.number, err)
	}
	for name := range r.topicIDs {
		err := await(ctx, name+" to be deleted", func(ctx context.Context) error {
			if _, err := r.adminClient().DeleteTopic(ctx, name); !errors.Is(err, kerr.UnknownTopicOrPartition) {
				return err
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// crew is a set of running workloads.
type crew struct{ running sync.Map }

func (c *crew) start(name string, fail func(error), work func() error) {
	c.running.Store(name, true)
	go func() {
		if err := work(); err != nil {
			fail(fmt.Errorf("%s: %w", name, err))
		}
		c.running.Delete(name)
	}()
}

func (c *crew) finished(context.Context) (err error) {
	for name := range c.running.Range {
		err = errors.Join(err, fmt.Errorf("%s has not finished", name))
	}
	return err
}
