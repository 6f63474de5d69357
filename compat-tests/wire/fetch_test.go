package wire

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// waitForever outlasts the connection's patience, so only an early answer passes.
func waitForever(request *kmsg.FetchRequest, minBytes int32) *kmsg.FetchRequest {
	request.MinBytes, request.MaxWaitMillis = minBytes, math.MaxInt32
	return request
}

// KIP-74.
func TestOnlyTheFirstBatchMayExceedTheByteLimits(t *testing.T) {
	tp := newTopic(t, shared(t), 3)
	tp.append(1, h.Values("a", "b"))
	tp.append(1, h.Values("c"))
	tp.append(2, h.Values("d"))
	for _, version := range []int16{4, fetchVersion} {
		request := tp.fetchRequest(0, 0, 0)
		request.MaxBytes = 1
		for i := range request.Topics[0].Partitions {
			request.Topics[0].Partitions[i].PartitionMaxBytes = 1
		}
		partitions := h.Do(t, tp.conn, version, request).Topics[0].Partitions
		require.Equal(t, []string{"a", "b"}, values(t, partitions[1].RecordBatches))
		require.Empty(t, values(t, partitions[2].RecordBatches))
	}
}

func TestByteLimitNeverSkipsALargeBatch(t *testing.T) {
	tp := newTopic(t, shared(t), 2)
	large := strings.Repeat("x", 5000)
	for _, value := range []string{"small", large, "after"} {
		tp.append(0, h.Values(value))
		tp.append(1, h.Values(value))
	}
	request := tp.fetchRequest(0, 1)
	request.Topics[0].Partitions[0].PartitionMaxBytes = 1000
	request.Topics[0].Partitions[1].PartitionMaxBytes = 1000
	partitions := h.Do(t, tp.conn, fetchVersion, request).Topics[0].Partitions
	require.Equal(t, []string{"small"}, values(t, partitions[0].RecordBatches))
	require.Empty(t, values(t, partitions[1].RecordBatches))
}

func TestFetchWaitsUntilEnoughArrives(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	large := strings.Repeat("x", 1000)
	tp.append(0, h.Values("before"))
	fetched := h.Begin(t, h.Connect(t, tp.addr), fetchVersion, waitForever(tp.fetchRequest(0), 1000))
	tp.append(0, h.Values("too little"))
	tp.append(0, h.Values(large))
	require.Equal(t, []string{"before", "too little", large}, values(t, fetched().Topics[0].Partitions[0].RecordBatches))
}

func TestFetchGivesWhatThereIsWhenTheWaitEnds(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	tp.append(0, h.Values("a"))
	request := tp.fetchRequest(0)
	request.MinBytes, request.MaxWaitMillis = 1<<20, 100
	require.Equal(t, []string{"a"}, values(t, h.Do(t, tp.conn, fetchVersion, request).Topics[0].Partitions[0].RecordBatches))
}

func TestFetchAnswersAtOnceWhenWaitingIsPointless(t *testing.T) {
	tp := newTopic(t, shared(t), 2)
	tp.append(0, h.Values("a"))

	noMinimum := h.Do(t, tp.conn, fetchVersion, waitForever(tp.fetchRequest(1), 0))
	require.EqualValues(t, 1, noMinimum.Topics[0].Partitions[0].HighWatermark)

	failed := h.Do(t, tp.conn, fetchVersion, waitForever(tp.fetchRequest(1, 99), 1))
	h.RequireCode(t, kerr.OffsetOutOfRange, failed.Topics[0].Partitions[1].ErrorCode)

	diverged := waitForever(tp.fetchRequest(5), 1)
	diverged.Topics[0].Partitions[0].LastFetchedEpoch = tp.batchesFrom(0)[0].PartitionLeaderEpoch
	require.EqualValues(t, 1, h.Do(t, tp.conn, fetchVersion, diverged).Topics[0].Partitions[0].DivergingEpoch.EndOffset)
}

// KIP-392.
func TestFetchAnswersAtOnceWithAPreferredReplica(t *testing.T) {
	t.Parallel()
	c := h.Start(t, h.Options{
		Layout: []h.NodeOptions{{Rack: "rack1"}, {Rack: "rack2", Roles: h.BrokerOnly}},
		Props:  h.Props{"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector"},
	})
	tp := &topic{t: t, name: c.CreateTopic(t, 1)}
	leader, addr := c.Leader(t, tp.name, 0)
	follower := 3 - leader
	tp.conn = h.Connect(t, addr)
	tp.append(0, h.Values("a"))
	request := waitForever(tp.fetchRequest(1), 1)
	request.Rack = fmt.Sprint("rack", follower)
	require.Equal(t, follower, h.Do(t, tp.conn, fetchVersion, request).Topics[0].Partitions[0].PreferredReadReplica)
}

func TestOnlyOffsetsOutsideTheLogAreOutOfRange(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	tp.append(0, h.Values("a", "b"))
	tp.append(0, h.Values("c"))
	tp.deleteBefore(2)
	for offset, want := range map[int64]*kerr.Error{
		-1: kerr.OffsetOutOfRange, 1: kerr.OffsetOutOfRange, 2: nil, 3: nil, 4: kerr.OffsetOutOfRange,
	} {
		h.RequireCode(t, want, tp.fetch(offset).ErrorCode, "offset %d", offset)
	}
	require.Empty(t, tp.fetch(3).RecordBatches)
}

// stalledTopic has too few replicas in sync, so its high watermark stands still.
func stalledTopic(t *testing.T, props h.Props, settings ...string) *topic {
	t.Parallel()
	c := h.Start(t, h.Options{Layout: []h.NodeOptions{{}, {Roles: h.BrokerOnly}}, Props: props})
	tp := &topic{t: t, cluster: c, name: c.CreateTopic(t, 1, append(settings, "min.insync.replicas=2")...)}
	require.NoError(t, c.Node(2).Stop())
	h.Until(t, "node 1 to be alone", func() bool {
		metadata := c.Metadata(t, tp.name)
		return len(metadata.Brokers) == 1 && len(metadata.Topics[0].Partitions[0].ISR) == 1
	})
	_, tp.addr = c.Leader(t, tp.name, 0)
	tp.reconnect()
	return tp
}

func (tp *topic) appendToLeader(batch h.Batch) {
	tp.t.Helper()
	request := tp.produceRequest(0, batch.Bytes())
	request.Acks = 1
	h.RequireCode(tp.t, nil, h.Do(tp.t, tp.conn, produceVersion, request).Topics[0].Partitions[0].ErrorCode)
}

// A false out-of-range here would make consumers reset their position.
func TestOffsetsAboveTheWatermarkAreEmptyNotOutOfRange(t *testing.T) {
	tp := stalledTopic(t, nil)
	tp.appendToLeader(h.Values("a", "b"))
	for offset := range int64(3) {
		require.Empty(t, tp.batchesFrom(offset))
	}
	h.RequireCode(t, kerr.OffsetOutOfRange, tp.fetch(3).ErrorCode)
	require.EqualValues(t, 0, tp.offsetAt(latest).Offset)
}

func TestFetchInsideABatchStartsWithThatBatch(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	tp.append(0, h.Values("a", "b"))
	tp.append(0, h.Values("c", "d", "e"))
	for offset, want := range []int64{0, 0, 2, 2, 2} {
		require.Equal(t, want, tp.batchesFrom(int64(offset))[0].FirstOffset)
	}
}

func TestFetchStepsOverWhatCompactionRemoved(t *testing.T) {
	c := own(t, h.Props{"log.cleaner.backoff.ms": "100"})
	tp := newTopic(t, c, 1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0")
	keyed := func(keys ...string) h.Batch {
		var records []kmsg.Record
		for _, key := range keys {
			records = append(records, kmsg.Record{Key: []byte(key), Value: []byte(key)})
		}
		return h.NewBatch(time.Now().UnixMilli(), records...)
	}
	tp.append(0, keyed("a", "b"))                                    // 0-1: removed whole
	tp.append(0, keyed("a", "kept", "b"))                            // 2-4: loses both ends
	tp.append(0, keyed("a", "b").From(newProducerID(t, c, 4), 0, 0)) // 5-6: emptied, but holds a sequence
	tp.append(0, keyed("a", "b"))                                    // 7-8
	h.Until(t, "compaction", func() bool {
		tp.append(0, keyed("rolls the segment"))
		return tp.batchesFrom(5)[0].NumRecords == 0
	})
	shape := func(offset int64) []int64 {
		b := tp.batchesFrom(offset)[0]
		return []int64{b.FirstOffset, int64(b.LastOffsetDelta), int64(b.NumRecords)}
	}
	for offset := range int64(5) {
		require.Equal(t, []int64{2, 2, 1}, shape(offset), "offset %d", offset)
	}
	require.Equal(t, []int64{5, 1, 0}, shape(6))
}
