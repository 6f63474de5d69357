package txn_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

const plenty = 1 << 20

func TestReadCommittedStopsAtAnOpenTransaction(t *testing.T) {
	c := harness.Shared(t, 3)
	topic := c.CreateTopic(t, 1)
	open, other := newSession(t, c, olderFlow), newSession(t, c, v2Flow)
	_, leader := c.Leader(t, topic, 0)
	waiting := harness.Begin(t, harness.Connect(t, leader), 11, committedFetch(topic, 0, plenty, 500))
	open.write(topic, "open")
	other.write(topic, "behind")
	other.finish(true)
	require.Empty(t, waiting().Topics[0].Partitions[0].RecordBatches)
	open.awaitOffsets(topic, 0, 3)
	require.Empty(t, open.fetch(topic, 0, plenty).RecordBatches)

	waiting = harness.Begin(t, harness.Connect(t, leader), 11, committedFetch(topic, 0, plenty, 60_000))
	open.finish(true)
	require.Len(t, harness.SplitBatches(t, waiting().Topics[0].Partitions[0].RecordBatches), 4)
	open.awaitOffsets(topic, 4, 4)
}

func TestFetchListsEveryOverlappingAbort(t *testing.T) {
	c := harness.Shared(t, 3)
	topic := c.CreateTopic(t, 1, "segment.bytes=1048576")
	long, short := newSession(t, c, v2Flow), newSession(t, c, olderFlow)
	large := string(make([]byte, 600_000)) // two do not fit in a segment
	long.write(topic, large)               // offset 0
	for range 2 {                          // offsets 1 and 3, each with its marker
		short.write(topic, large)
		short.finish(false)
	}
	long.awaitOffsets(topic, 0, 5)
	long.finish(false)
	long.awaitOffsets(topic, 6, 6)

	aborted := func(offset int64, maxBytes int32) map[int64][]int64 {
		firstOffsets := map[int64][]int64{}
		for _, a := range long.fetch(topic, offset, maxBytes).AbortedTransactions {
			firstOffsets[a.ProducerID] = append(firstOffsets[a.ProducerID], a.FirstOffset)
		}
		return firstOffsets
	}
	require.Equal(t, []int64{0}, aborted(0, 1)[long.pid], "its marker is in a later segment")
	require.Equal(t, map[int64][]int64{long.pid: {0}, short.pid: {3}}, aborted(3, 1), "one began before the fetch offset")
	require.Subset(t, aborted(1, 8*plenty)[short.pid], []int64{1})
	require.IsIncreasing(t, aborted(1, 8*plenty)[short.pid])
}

func TestOffsetsStayInvisibleUntilCommit(t *testing.T) {
	eachFlow(t, func(t *testing.T, f flow) {
		c := harness.Shared(t, 3)
		topic, group, s := c.CreateTopic(t, 1), harness.Name(t), newSession(t, c, f)
		fetch := func(stable bool) kmsg.OffsetFetchResponseTopicPartition {
			_, addr := c.Coordinator(t, group)
			return harness.Do(t, harness.Connect(t, addr), 7, &kmsg.OffsetFetchRequest{
				Group: group, RequireStable: stable, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}},
			}).Topics[0].Partitions[0]
		}
		awaitStable := func(want int64) {
			harness.Until(t, "a stable offset", func() bool { return fetch(true).ErrorCode == 0 })
			require.Equal(t, want, fetch(true).Offset)
		}
		s.commitOffset(group, topic, 1)
		s.finish(true)
		awaitStable(1)

		s.commitOffset(group, topic, 2)
		require.EqualValues(t, 1, fetch(false).Offset)
		harness.RequireCode(t, kerr.UnstableOffsetCommit, fetch(true).ErrorCode)
		s.finish(false)
		awaitStable(1)

		s.init(2 * time.Second)
		s.commitOffset(group, topic, 3)
		awaitStable(1)
	})
}

func TestTransactionsSurviveAKillOfEveryNode(t *testing.T) {
	c := harness.Start(t, harness.Options{})
	pending, decided := c.CreateTopic(t, 1), c.CreateTopic(t, 1)
	s := newSession(t, c, v2Flow)
	s.write(decided, "aborted")
	s.finish(false)
	s.write(decided, "committed")
	s.finish(true)
	s.write(pending, "before")
	require.NoError(t, c.Kill())
	require.NoError(t, c.Start())

	s.awaitOffsets(pending, 0, 1)
	s.awaitOffsets(decided, 4, 4)
	follow(t, c, decided).requireValues("committed")
	s.write(pending, "after")
	s.finish(true)
	follow(t, c, pending).requireValues("before", "after")
}
