// Package failover_test breaks clusters of real processes while they take writes, and checks that
// every acknowledged record is read once and in order.
package failover_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

const (
	partitions = 6
	// The load writes to each partition once a period, and stops by itself after maxRecords.
	period     = 2 * time.Millisecond
	maxRecords = 200_000
	valueBytes = 200
)

// load is an idempotent acks=all producer that numbers each partition's records, and a consumer that
// follows it. The producer retries for ever, so every record must end up acknowledged.
type load struct {
	t       *testing.T
	cluster *h.Cluster
	topic   string
	tail    *reader
	stop    func()

	mu       sync.Mutex
	sent     [partitions]int64
	acked    [partitions]int64
	ackedAt  [partitions]time.Time
	maxStall time.Duration
	err      error
}

// quickClient retries promptly, so that a stall is the cluster's and not the client's.
func quickClient(t *testing.T, c *h.Cluster, options ...kgo.Opt) *kgo.Client {
	return c.Client(t, append(options, kgo.MetadataMinAge(20*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }),
		kgo.ProduceRequestTimeout(200*time.Millisecond), kgo.RequestTimeoutOverhead(300*time.Millisecond), kgo.FetchMaxWait(200*time.Millisecond))...)
}

// startLoad returns once every partition of a new topic is taking writes.
func startLoad(t *testing.T, c *h.Cluster, settings ...string) *load {
	l := &load{t: t, cluster: c, topic: h.Name(t)}
	_, err := liveAdmin(t, c).CreateTopic(h.Context(t), partitions, -1, h.Configs(settings...), l.topic)
	require.NoError(t, err)
	l.tail = startReader(t, c, l.topic)
	producer := quickClient(t, c, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.StopProducerOnDataLossDetected(), kgo.MaxBufferedRecords(partitions*maxRecords))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { l.produce(ctx, producer) })
	l.stop = func() { cancel(); running.Wait() }
	t.Cleanup(l.stop)
	l.awaitProgress("the start")
	return l
}

func (l *load) produce(ctx context.Context, producer *kgo.Client) {
	for number := int64(0); number < maxRecords && ctx.Err() == nil; number++ {
		value := make([]byte, valueBytes)
		binary.BigEndian.PutUint64(value, uint64(number))
		for p := range int32(partitions) {
			l.mu.Lock()
			l.sent[p]++
			l.mu.Unlock()
			producer.Produce(l.t.Context(), &kgo.Record{Topic: l.topic, Partition: p, Value: value}, l.acknowledged)
		}
		time.Sleep(period)
	}
}

func numberOf(record *kgo.Record) int64 { return int64(binary.BigEndian.Uint64(record.Value)) }

func (l *load) acknowledged(record *kgo.Record, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p, now := record.Partition, time.Now()
	if err == nil && record.Offset != numberOf(record) {
		err = fmt.Errorf("acknowledged at offset %d", record.Offset)
	}
	if err != nil && l.err == nil {
		l.err = fmt.Errorf("record %d of partition %d: %w", numberOf(record), p, err)
	}
	if l.acked[p]++; l.acked[p] > 1 {
		l.maxStall = max(l.maxStall, now.Sub(l.ackedAt[p]))
	}
	l.ackedAt[p] = now
}

func (l *load) counts() (sent, acked [partitions]int64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sent, l.acked, l.err
}

// awaitProgress waits until every partition has acknowledged records sent after the call.
func (l *load) awaitProgress(after string) {
	l.t.Helper()
	l.awaitAcks(after, 50)
}

func (l *load) awaitAcks(after string, beyondSent int64) {
	l.t.Helper()
	sent, _, failure := l.counts()
	h.Eventually(l.t, "writes after "+after, func() error {
		var acked [partitions]int64
		_, acked, failure = l.counts()
		for p := range acked {
			if failure == nil && acked[p] < sent[p]+beyondSent {
				return fmt.Errorf("%v acknowledged, %v sent before", acked, sent)
			}
		}
		return nil
	})
	require.NoError(l.t, failure)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.t.Logf("%s: longest write stall %v", after, l.maxStall.Round(time.Millisecond))
	l.maxStall = 0
}

// verify ends the load. The consumer that followed it and a new one must both have read every
// record, and all in-sync replicas must hold the same bytes.
func (l *load) verify() {
	l.t.Helper()
	l.awaitProgress("recovery")
	l.stop()
	l.awaitAcks("the end", 0)
	sent, _, _ := l.counts()
	l.tail.await(sent)
	startReader(l.t, l.cluster, l.topic).await(sent)
	requireEqualReplicas(l.t, l.cluster, l.topic, sent)
}

// reader consumes a topic from its start and checks that each record is the next one.
type reader struct {
	t    *testing.T
	mu   sync.Mutex
	read [partitions]int64
	err  error
}

func startReader(t *testing.T, c *h.Cluster, topic string) *reader {
	r := &reader{t: t}
	consumer := quickClient(t, c, kgo.ConsumeTopics(topic), kgo.ConsumeStartOffset(kgo.NewOffset().At(0)))
	var running sync.WaitGroup
	running.Go(func() {
		for t.Context().Err() == nil {
			r.take(consumer.PollFetches(t.Context()))
		}
	})
	t.Cleanup(running.Wait)
	return r
}

func (r *reader) take(fetches kgo.Fetches) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fetches.EachError(func(_ string, _ int32, err error) {
		if _, lost := errors.AsType[*kgo.ErrDataLoss](err); lost && r.err == nil {
			r.err = err
		}
	})
	fetches.EachRecord(func(record *kgo.Record) {
		if want := r.read[record.Partition]; r.err == nil && (numberOf(record) != want || record.Offset != want) {
			r.err = fmt.Errorf("partition %d gave record %d at offset %d in place of record %d", record.Partition, numberOf(record), record.Offset, want)
		}
		r.read[record.Partition]++
	})
}

func (r *reader) await(counts [partitions]int64) {
	r.t.Helper()
	var failure error
	h.Eventually(r.t, "every record to be read", func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if failure = r.err; failure == nil && !slices.Equal(r.read[:], counts[:]) {
			return fmt.Errorf("read %v of %v", r.read, counts)
		}
		return nil
	})
	require.NoError(r.t, failure)
}
