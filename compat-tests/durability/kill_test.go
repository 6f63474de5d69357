// Package durability kills the broker under load, again and again, and checks what it had promised.
package durability

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

const partitions = 4

// maxRecords bounds the load on each partition, whatever else goes wrong.
const maxRecords = 1_000_000

var quickRetries = []kgo.Opt{
	kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }),
	kgo.MetadataMinAge(20 * time.Millisecond),
	kgo.UnknownTopicRetries(-1),
}

// valueAt is the only value that may be found at an offset. Sizes run from bytes to hundreds of
// kilobytes, so that both small and bulk writes are in flight when the process dies.
func valueAt(partition int32, offset int64) []byte {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], uint64(offset)<<8|uint64(partition))
	random := rand.NewChaCha8(seed)
	size := random.Uint64() % 300
	if random.Uint64()%200 == 0 {
		size *= 1000
	}
	value := make([]byte, size)
	_, _ = random.Read(value) // ChaCha8 never fails.
	return value
}

// load is an idempotent producer for each partition and a committer.
type load struct {
	t         *testing.T
	cluster   *h.Cluster
	topic     string
	group     string
	acked     [partitions]atomic.Int64 // the offset after the last acknowledged record
	committed atomic.Int64
}

func (l *load) produce(stop context.Context, partition int32) {
	client := l.cluster.Client(l.t, append(quickRetries, kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MaxBufferedRecords(200), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(h.ClientCodecs[partition]))...)
	for offset := int64(0); offset < maxRecords && stop.Err() == nil; offset++ {
		record := &kgo.Record{Topic: l.topic, Partition: partition, Value: valueAt(partition, offset)}
		client.Produce(l.t.Context(), record, func(r *kgo.Record, err error) {
			if l.t.Context().Err() == nil && assert.NoError(l.t, err) && assert.Equal(l.t, offset, r.Offset) {
				l.acked[partition].Store(offset + 1)
			}
		})
	}
	assert.NoError(l.t, client.Flush(h.Context(l.t)))
}

// commit stores rising offsets, one at a time, until it is told to stop or the broker dies.
func (l *load) commit(stop context.Context) {
	admin := kadm.NewClient(l.cluster.Client(l.t, kgo.RequestRetries(0)))
	for stop.Err() == nil {
		var offsets kadm.Offsets
		offsets.AddOffset(l.topic, 0, l.committed.Load()+1, -1)
		if admin.CommitAllOffsets(stop, l.group, offsets) != nil {
			return
		}
		l.committed.Add(1)
	}
}

// requireKept runs after a restart, before the committer resumes.
func (l *load) requireKept(acked [partitions]int64) {
	l.cluster.Coordinator(l.t, l.group)
	admin := l.cluster.Admin(l.t)
	offsets, err := admin.FetchOffsets(h.Context(l.t), l.group)
	require.NoError(l.t, err)
	committed := l.committed.Load()
	require.Contains(l.t, []int64{committed, committed + 1}, offsets[l.topic][0].At, "the last commit, or the one in flight")
	for partition := range int32(partitions) {
		l.cluster.Leader(l.t, l.topic, partition)
	}
	ends, err := admin.ListEndOffsets(h.Context(l.t), l.topic)
	require.NoError(l.t, err)
	for partition, end := range acked {
		require.GreaterOrEqual(l.t, ends[l.topic][int32(partition)].Offset, end, "partition %d", partition)
	}
}

func (l *load) ackedNow() (acked [partitions]int64) {
	for partition := range acked {
		acked[partition] = l.acked[partition].Load()
	}
	return acked
}

func (l *load) requireReadsBack() {
	client := l.cluster.Client(l.t, kgo.ConsumeTopics(l.topic), kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()))
	var next [partitions]int64
	for ctx := h.Context(l.t); next != l.ackedNow(); {
		fetches := client.PollFetches(ctx)
		require.NoError(l.t, fetches.Err(), "having read %v of %v", next, l.ackedNow())
		for _, record := range fetches.Records() {
			if record.Offset != next[record.Partition] || string(record.Value) != string(valueAt(record.Partition, record.Offset)) {
				l.t.Fatalf("partition %d: offset %d is not record %d", record.Partition, record.Offset, next[record.Partition])
			}
			next[record.Partition]++
		}
	}
}

func TestKillLosesNoAcknowledgedRecordOrCommit(t *testing.T) {
	kills := 30
	if h.Full() {
		kills = 100
	}
	for name, props := range map[string]h.Props{"synced": nil, "unsynced": {"log.sync": "false"}} {
		t.Run(name, func(t *testing.T) {
			c := h.Start(t, h.Options{Props: props})
			l := &load{t: t, cluster: c, topic: c.CreateTopic(t, partitions, "segment.bytes=1048576"), group: h.Name(t)}
			stop, cancel := context.WithCancel(t.Context())
			var producers sync.WaitGroup
			t.Cleanup(producers.Wait)
			defer cancel()
			for partition := range int32(partitions) {
				producers.Go(func() { l.produce(stop, partition) })
			}
			for round := range kills {
				l.killUnderLoad()
				acked := l.ackedNow()
				if round%3 == 2 {
					l.killDuringRecovery()
				}
				require.NoError(t, c.Start())
				l.requireKept(acked)
			}
			cancel()
			producers.Wait()
			l.requireReadsBack()
			require.NoError(t, c.Nodes[0].Restart())
			l.requireReadsBack()
			t.Logf("kept %v records and %d commits through %d kills", l.ackedNow(), l.committed.Load(), kills)
		})
	}
}

func (l *load) killUnderLoad() {
	l.cluster.Coordinator(l.t, l.group)
	stop, cancel := context.WithCancel(l.t.Context())
	var committer sync.WaitGroup
	committer.Go(func() { l.commit(stop) })
	defer committer.Wait()
	defer cancel()

	records, commits := min(l.acked[0].Load()+rand.Int64N(500)+1, maxRecords), l.committed.Load()+rand.Int64N(5)+1
	h.Eventually(l.t, "progress", func() error {
		if l.acked[0].Load() < records || l.committed.Load() < commits {
			return fmt.Errorf("%v records and %d commits are acknowledged", l.ackedNow(), l.committed.Load())
		}
		return nil
	})
	require.NoError(l.t, l.cluster.Kill())
}

func (l *load) killDuringRecovery() {
	require.NoError(l.t, l.cluster.Nodes[0].Spawn())
	// The pause only chooses where in start-up the kill lands; any length must be safe.
	time.Sleep(rand.N(150 * time.Millisecond))
	require.NoError(l.t, l.cluster.Kill())
}
