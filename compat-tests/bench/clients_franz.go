package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/compat-tests/harness"
)

const numberBytes = 8

// keyedLoad is the work that realClient describes, for franz-go.
type keyedLoad struct {
	keys, events [][]byte
	received     []uint64 // for each key
	consumed     atomic.Int64
}

func newKeyedLoad(events [][]byte) *keyedLoad {
	l := &keyedLoad{events: events, received: make([]uint64, len(events))}
	for key := range events {
		l.keys = append(l.keys, strconv.AppendInt(nil, int64(key), 10))
	}
	return l
}

func runFranzGo(t *topic, events [][]byte, duration time.Duration) (records int64, elapsed time.Duration, err error) {
	limited, cancel := context.WithTimeout(context.Background(), duration+harness.Patience)
	defer cancel()
	ctx, fail := context.WithCancelCause(limited)
	defer fail(nil)
	assigned, seeds := make(chan struct{}), kgo.SeedBrokers(t.on.Addrs()...)
	announce := sync.OnceFunc(func() { close(assigned) })
	consumer, err := kgo.NewClient(seeds, kgo.ConsumeTopics(t.name), kgo.ConsumerGroup(t.name),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { announce() }))
	if err != nil {
		return 0, 0, err
	}
	defer consumer.Close()
	producer, err := kgo.NewClient(seeds, kgo.DefaultProduceTopic(t.name))
	if err != nil {
		return 0, 0, err
	}
	defer producer.Close()
	l := newKeyedLoad(events)
	go func() { fail(l.consume(ctx, consumer)) }()
	select {
	case <-assigned:
	case <-ctx.Done():
	}
	start := time.Now()
	records, err = l.produce(ctx, producer, start.Add(duration), fail)
	for ctx.Err() == nil && l.consumed.Load() < records {
		time.Sleep(time.Millisecond)
	}
	return records, time.Since(start), errors.Join(err, context.Cause(ctx))
}

func (l *keyedLoad) record(n int64) *kgo.Record {
	key := n % int64(len(l.keys))
	value := binary.BigEndian.AppendUint64(make([]byte, 0, numberBytes+len(l.events[key])), uint64(n))
	return &kgo.Record{Key: l.keys[key], Value: append(value, l.events[key]...)}
}

func (l *keyedLoad) produce(ctx context.Context, client *kgo.Client, until time.Time, fail func(error)) (sent int64, err error) {
	delivered := func(_ *kgo.Record, err error) {
		if err != nil {
			fail(err)
		}
	}
	for ; ctx.Err() == nil && time.Until(until) > 0; sent++ {
		client.Produce(ctx, l.record(sent), delivered)
	}
	return sent, client.Flush(ctx)
}

// consume goes on until an error, such as the end of ctx.
func (l *keyedLoad) consume(ctx context.Context, client *kgo.Client) error {
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			if err := l.check(r); err != nil {
				return err
			}
		}
		l.consumed.Add(int64(fetches.NumRecords()))
	}
}

func (l *keyedLoad) check(r *kgo.Record) error {
	if len(r.Value) >= numberBytes {
		n, keys := binary.BigEndian.Uint64(r.Value), uint64(len(l.keys))
		if key := n % keys; n/keys == l.received[key] && bytes.Equal(r.Key, l.keys[key]) && bytes.Equal(r.Value[numberBytes:], l.events[key]) {
			l.received[key]++
			return nil
		}
	}
	return fmt.Errorf("the record at offset %d of partition %d is not the next one of its key", r.Offset, r.Partition)
}
