package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/compat-tests/harness"
)

var (
	transactionRate = rateOf("transactions per second")
	commitRate      = rateOf("commits per second")
	commitsPerCPU   = rateOf("commits per CPU-second")
)

// transactions has franz-go producers each commit a record to two partitions, again and again.
func (b *bench) transactions() error {
	const producers, partitions = 16, 12
	return b.onWarmNode("16 producers, 2 partitions in each transaction", transactionRate, partitions, func(t *topic) (float64, error) {
		ctx, cancel := context.WithTimeout(context.Background(), b.duration+harness.Patience)
		defer cancel()
		clients := make([]*kgo.Client, producers)
		for i := range clients {
			var err error
			clients[i], err = kgo.NewClient(kgo.SeedBrokers(t.on.Addrs()...), kgo.TransactionalID(fmt.Sprint(t.name, "-", i)), kgo.DefaultProduceTopic(t.name),
				kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0),
				kgo.ConcurrentTransactionsBackoff(time.Millisecond))
			if err != nil {
				return 0, err
			}
			defer clients[i].Close()
		}
		value := randomBytes(200)
		commit := func(i int) error {
			if err := clients[i].BeginTransaction(); err != nil {
				return err
			}
			written := clients[i].ProduceSync(ctx, &kgo.Record{Partition: int32(i % partitions), Value: value}, &kgo.Record{Partition: int32((i + 1) % partitions), Value: value})
			if err := written.FirstErr(); err != nil {
				return err
			}
			return clients[i].EndTransaction(ctx, kgo.TryCommit)
		}
		if err := harness.InParallel(producers, commit); err != nil {
			return 0, err
		}
		committed, rate, err := repeatFor(b.duration, producers, commit)
		if err != nil {
			return 0, err
		}
		// Each transaction leaves a record and a marker on each of its partitions.
		return rate, harness.Poll(harness.Patience, func() error { return t.holds(4 * (producers + committed)) })
	})
}

// commits has each of many groups commit all of a topic's partitions, again and again.
func (b *bench) commits() error {
	const groups = 32
	return b.allOnWarmNode("32 groups, 12 offsets in each commit", []unit{commitRate, commitsPerCPU}, 12, func(t *topic) (sample, error) {
		got := sample{}
		offsets := make([]int64, groups)
		err := withCommitters(t, groups, func(committers []*committer) error {
			var made int64
			spent, err := t.on.meter(func() (err error) {
				made, got[commitRate], err = repeatFor(b.duration, groups, func(i int) error {
					offsets[i]++
					return committers[i].commit(groupName(t, i), offsets[i])
				})
				return err
			})
			got[commitsPerCPU] = float64(made) / spent.cpu.Seconds()
			return err
		})
		if err != nil {
			return nil, err
		}
		return got, t.checkCommitted(0, groups, func(i int) int64 { return offsets[i] })
	})
}

// coordinatorLoad restarts a node that holds many offsets and times their return.
func (b *bench) coordinatorLoad() error {
	const partitions, connections = 200, 8
	contenders, err := b.contenders(1, weirName, b.oneKafka())
	if err != nil {
		return err
	}
	groups := max(b.offsetCount/partitions, 1)
	title := "restart with " + number(float64(groups*partitions)) + " offsets"
	offsetOf := func(group int) int64 { return int64(group) + 1 }
	afterServing := costOf("seconds from serving to loaded")
	topics := map[side]*topic{}
	r, err := b.alternate(title, sidesOf(contenders, asShipped), func(on side) (_ sample, err error) {
		if topics[on] == nil {
			if topics[on], err = on.createTopic(partitions, nil); err != nil {
				return nil, err
			}
			if err := topics[on].commitForGroups(groups, connections, offsetOf); err != nil {
				return nil, err
			}
		}
		t, node := topics[on], on.Nodes[0]
		if err := node.Stop(); err != nil {
			return nil, err
		}
		starting, err := timed(node.Start)
		if err != nil {
			return nil, err
		}
		loading, err := timed(func() error { return t.checkCommitted(max(groups-groupsEverywhere, 0), groups, offsetOf) })
		if err != nil {
			return nil, err
		}
		return sample{seconds: (starting + loading).Seconds(), afterServing: loading.Seconds()}, t.checkCommitted(0, groups, offsetOf)
	})
	if err != nil {
		return err
	}
	b.report(r.row(title, asShipped, seconds, times(usualTarget)))
	b.report(r.row(title, asShipped, afterServing, times(usualTarget)))
	return b.fleet.retireAll()
}
