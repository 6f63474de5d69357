package migration

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// load writes to one topic of each kind until it is stopped.
type load struct {
	plain, compressed, compacted, transactional string
	rounds                                      []*atomic.Int64
	stop                                        func() error
}

func (l *load) topics() []string {
	return []string{l.plain, l.compressed, l.compacted, l.transactional}
}

func startLoad(t *testing.T, source *h.Cluster) *load {
	l := &load{
		plain:         source.CreateTopic(t, 3, "retention.ms=100000000"),
		compressed:    source.CreateTopic(t, 4, "message.timestamp.type=LogAppendTime"),
		compacted:     source.CreateTopic(t, 1, "cleanup.policy=compact", "segment.ms=500", "min.cleanable.dirty.ratio=0.01"),
		transactional: source.CreateTopic(t, 3),
	}
	stopping, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	failures := make(chan error, 16)
	repeat := func(round func(ctx context.Context, cl *kgo.Client, n int) error, options ...kgo.Opt) {
		cl, done := source.Client(t, append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(5*time.Millisecond))...), new(atomic.Int64)
		l.rounds = append(l.rounds, done)
		running.Go(func() {
			for pace := time.Tick(50 * time.Millisecond); stopping.Err() == nil; <-pace {
				if err := round(t.Context(), cl, int(done.Load())); err != nil {
					failures <- err
					return
				}
				done.Add(1)
			}
		})
	}
	repeat(func(ctx context.Context, cl *kgo.Client, n int) error {
		return cl.ProduceSync(ctx, records(l.plain, n%3, n)...).FirstErr()
	}, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.DisableIdempotentWrite())
	for i, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		repeat(func(ctx context.Context, cl *kgo.Client, n int) error {
			return cl.ProduceSync(ctx, records(l.compressed, i, n)...).FirstErr()
		}, kgo.ProducerBatchCompression(codec))
	}
	repeat(func(ctx context.Context, cl *kgo.Client, n int) error {
		updates := records(l.compacted, 0, n)
		updates[0].Key, updates[1].Value = fmt.Append(nil, "once", n), nil
		return cl.ProduceSync(ctx, updates...).FirstErr()
	})
	for i := range 2 {
		repeat(func(ctx context.Context, cl *kgo.Client, n int) error {
			return transact(ctx, cl, n%3 != 0, append(records(l.transactional, n%3, n), records(l.transactional, (n+1+i)%3, n)...))
		}, kgo.TransactionalID(h.Name(t)), kgo.TransactionTimeout(5*time.Minute))
	}
	l.stop = sync.OnceValue(func() (err error) {
		stop()
		running.Wait()
		for range len(failures) {
			err = errors.Join(err, <-failures)
		}
		return err
	})
	return l
}

func records(topic string, partition, round int) (batch []*kgo.Record) {
	for i := range 10 {
		batch = append(batch, &kgo.Record{
			Topic: topic, Partition: int32(partition), Key: fmt.Append(nil, (round+i)%15), Value: fmt.Append(nil, round, i, strings.Repeat("x", 100)),
			Headers: []kgo.RecordHeader{{Key: "round", Value: fmt.Append(nil, round)}},
		})
	}
	return batch
}

func transact(ctx context.Context, cl *kgo.Client, commit bool, batch []*kgo.Record) error {
	if err := cl.BeginTransaction(); err != nil {
		return err
	}
	if err := cl.ProduceSync(ctx, batch...).FirstErr(); err != nil {
		return err
	}
	return cl.EndTransaction(ctx, kgo.TransactionEndTry(commit))
}

// advance waits until every writer has done some more rounds.
func (l *load) advance(t *testing.T, rounds int64) {
	t.Helper()
	var goals []int64
	for _, done := range l.rounds {
		goals = append(goals, done.Load()+rounds)
	}
	for i, done := range l.rounds {
		if err := h.Poll(h.Patience, func() error {
			if done.Load() < goals[i] {
				return fmt.Errorf("writer %d is at round %d of %d", i, done.Load(), goals[i])
			}
			return nil
		}); err != nil {
			require.NoError(t, errors.Join(err, l.stop()))
		}
	}
}
