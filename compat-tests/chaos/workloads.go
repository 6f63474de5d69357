//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/simulator/history"
)

// topic is created for each round, under round.name(name).
type topic struct {
	name       string
	partitions int32
	policy     history.Policy
	settings   []string
}

var (
	plain     = topic{"plain", 4, history.Keep, []string{"segment.ms=10000"}}
	compacted = topic{"compacted", 2, history.Compact, []string{
		"cleanup.policy=compact", "segment.ms=3000", "min.cleanable.dirty.ratio=0.01", "delete.retention.ms=5000",
	}}
	topics = []topic{plain, compacted}
)

// workload is one client of each round. It has either write or read, and its error fails the run.
// The context ends only if the run has failed.
type workload struct {
	name string
	// write works until client.think says to stop, and returns when it has nothing in flight.
	write func(context.Context, *client) error
	// read returns when it has met closingValue in each of its partitions.
	read func(context.Context, *client) error
}

var workloads = []workload{
	{name: "idempotent", write: produceIdempotently(kgo.NoCompression())},
	{name: "compressing", write: produceIdempotently(kgo.Lz4Compression())},
	{name: "librdkafka-producer", write: produceWithLibrdkafka},
	{name: "txn-a", write: transact},
	{name: "txn-b", write: transact},
	{name: "committer", write: commitOffsets},
	{name: "rereader", write: reread},
	{name: "uncommitted-reader", read: follow(false)},
	{name: "committed-reader", read: follow(true)},
	{name: "librdkafka-reader", read: followWithLibrdkafka},
	{name: "classic-group", read: consumeInGroup()},
	{name: "consumer-group", read: consumeInGroup(kgo.ServerSideBalancer())},
	{name: "share-workers", read: consumeQueue(6, (*shareGroup).liveAsWorker)},
	{name: "share-group", read: consumeQueue(2, (*shareGroup).liveAsFranzGo)},
}

// client is a workload's place in one round.
type client struct {
	*round
	id      string
	random  *rand.Rand
	writing context.Context
	sent    int
}

// think pauses for about so long, and reports whether to go on writing.
func (c *client) think(mean time.Duration) bool {
	return pause(c.writing, between(c.random, 0, 2*mean))
}

// newRecord returns a record for a random partition, with a value that no other has.
func (c *client) newRecord(t topic, label string) *kgo.Record {
	c.sent++
	value := fmt.Append(nil, label, "/", c.sent)
	if c.random.IntN(200) == 0 {
		for range c.random.IntN(40_000) {
			value = append(value, byte('a'+c.random.IntN(26)))
		}
	}
	return &kgo.Record{Topic: c.name(t.name), Partition: c.random.Int32N(t.partitions), Key: fmt.Append(nil, "k", c.random.IntN(30)), Value: value}
}
