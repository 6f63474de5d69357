//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/simulator/history"
)

// commitsPerGroup is small, because only a group's last offset is fetched: while there are faults a
// deposed coordinator may answer with an old one.
const commitsPerGroup = 4

func (l *ledger) produce(ctx context.Context, producer *kgo.Client, record *kgo.Record, sequence string, txn *history.Txn, done func(error)) {
	acknowledged := l.sending(record, sequence, txn)
	producer.Produce(ctx, record, func(record *kgo.Record, err error) {
		if err == nil {
			acknowledged(record.Offset)
		} else {
			err = fmt.Errorf("writing %q to %s: %w", abridge(record.Value), partitionOf(record), err)
		}
		done(err)
	})
}

func (l *ledger) produceAll(ctx context.Context, producer *kgo.Client, records []*kgo.Record, sequence string, txn *history.Txn) (err error) {
	results := make(chan error, len(records))
	for _, record := range records {
		l.produce(ctx, producer, record, sequence, txn, func(err error) { results <- err })
	}
	for range records {
		err = cmp.Or(err, <-results)
	}
	return err
}

// produceIdempotently retries for ever, so every record must be acknowledged in the end.
func produceIdempotently(codec kgo.CompressionCodec) func(context.Context, *client) error {
	return func(ctx context.Context, c *client) error {
		producer, err := c.client(kgo.StopProducerOnDataLossDetected(), kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(50_000))
		if err != nil {
			return err
		}
		defer producer.Close()
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		for ctx.Err() == nil && c.think(150*time.Millisecond) {
			for range 1 + c.random.IntN(6) {
				t := pick(c.random, []topic{plain, compacted})
				record := c.newRecord(t, c.id)
				if t.policy == history.Compact && c.random.IntN(8) == 0 {
					record.Value = nil
				}
				c.produce(ctx, producer, record, c.id, nil, func(err error) {
					if err != nil {
						fail(err)
					}
				})
			}
		}
		err = producer.Flush(ctx)
		return cmp.Or(context.Cause(ctx), err)
	}
}

// transact starts a new producer after any error, as an application that crashed would.
func transact(ctx context.Context, c *client) error {
	id := c.name(c.id)
	for number := 0; c.writing.Err() == nil; {
		producer, err := c.client(kgo.TransactionalID(id), kgo.TransactionTimeout(6*time.Second))
		if err != nil {
			return err
		}
		for err == nil && c.think(400*time.Millisecond) {
			number++
			err = c.runTransaction(ctx, producer, id, number)
		}
		producer.Close()
		if errors.Is(err, kerr.UnknownServerError) || errors.Is(err, kerr.OutOfOrderSequenceNumber) {
			return err
		}
		if err != nil {
			c.setback(c.id, err)
		}
	}
	return nil
}

var errAbandoned = errors.New("the transaction was left open on purpose")

func (c *client) runTransaction(ctx context.Context, producer *kgo.Client, id string, number int) error {
	if err := producer.BeginTransaction(); err != nil {
		return err
	}
	txn, name := &history.Txn{}, fmt.Sprint(c.id, ".", number)
	records := []*kgo.Record{c.newRecord(plain, name)} // The checker needs one that compaction leaves.
	for range c.random.IntN(4) {
		records = append(records, c.newRecord(pick(c.random, []topic{plain, compacted}), name))
	}
	if err := c.produceAll(ctx, producer, records, c.id, txn); err != nil {
		return err
	}
	if c.random.IntN(2) == 0 {
		if err := c.commitInTransaction(ctx, producer, id, txn, number); err != nil {
			return err
		}
	}
	switch fate := c.random.IntN(20); {
	case fate == 0:
		return errAbandoned
	case fate < 6:
		c.events.Info("aborting", "transaction", name)
		return producer.EndTransaction(ctx, kgo.TryAbort)
	}
	committed := c.committing(name, txn)
	err := producer.EndTransaction(ctx, kgo.TryCommit)
	if err == nil {
		committed()
	}
	return err
}

// groupFor returns the group in which a client makes its nth commit.
func (c *client) groupFor(number int) string {
	group := c.name(fmt.Sprint(c.id, "-", number/commitsPerGroup))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.groups[group] = true
	return group
}

func (c *client) commitInTransaction(ctx context.Context, producer *kgo.Client, id string, txn *history.Txn, number int) (err error) {
	request, topic := kmsg.NewPtrTxnOffsetCommitRequest(), c.name(plain.name)
	if request.ProducerID, request.ProducerEpoch, err = producer.ProducerID(ctx); err != nil {
		return err
	}
	request.TransactionalID, request.Group = id, c.groupFor(number)
	request.Topics = []kmsg.TxnOffsetCommitRequestTopic{{
		Topic: topic, TopicID: c.topicIDs[topic], Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: int64(number), LeaderEpoch: -1}},
	}}
	committed := c.committingOffset(request.Group, int64(number), txn)
	reply, err := request.RequestWith(ctx, producer)
	if err == nil {
		err = kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode)
	}
	if err == nil {
		committed()
	}
	return err
}

// commitOffsets sends each offset once, since a late copy could undo the next commit.
func commitOffsets(ctx context.Context, c *client) error {
	committer, err := c.client(kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer committer.Close()
	for number := 0; c.think(300 * time.Millisecond); number++ {
		request, topic := kmsg.NewPtrOffsetCommitRequest(), c.name(plain.name)
		request.Group = c.groupFor(number)
		request.Topics = []kmsg.OffsetCommitRequestTopic{{
			Topic: topic, TopicID: c.topicIDs[topic], Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: int64(number), LeaderEpoch: -1}},
		}}
		committed := c.committingOffset(request.Group, int64(number), nil)
		reply, err := request.RequestWith(ctx, committer)
		if err == nil {
			err = kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode)
		}
		switch {
		case err == nil:
			committed()
		case errors.Is(err, kerr.UnknownServerError):
			return err
		default:
			c.setback(c.id, err)
		}
	}
	return nil
}
