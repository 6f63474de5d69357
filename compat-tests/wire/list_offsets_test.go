package wire

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// found returns the offset and timestamp that a lookup gives.
func (tp *topic) found(timestamp int64) []int64 {
	tp.t.Helper()
	reply := tp.offsetAt(timestamp)
	return []int64{reply.Offset, reply.Timestamp}
}

func (tp *topic) endOfEpoch(version int16, epoch int32) kmsg.OffsetForLeaderEpochResponseTopicPartition {
	tp.t.Helper()
	return h.Do(tp.t, tp.conn, version, &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic:      tp.name,
		Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1, LeaderEpoch: epoch}},
	}}}).Topics[0].Partitions[0]
}

func TestTimestampLookupLooksInsideBatches(t *testing.T) {
	c := shared(t)
	for codec, name := range h.Codecs {
		tp := newTopic(t, c, 1, "retention.ms=-1")
		tp.append(0, stamped(2, 4, 6, 8).Compressed(codec))
		require.Equal(t, []int64{0, 2}, tp.found(0), name)
		require.Equal(t, []int64{2, 6}, tp.found(5), name)
		require.Equal(t, []int64{2, 6}, tp.found(6), name)
		require.Equal(t, []int64{-1, -1}, tp.found(9), name)
	}
}

func TestTimestampLookupGoesByOffsetOrder(t *testing.T) {
	tp := newTopic(t, shared(t), 1, "retention.ms=-1")
	tp.append(0, stamped(10, 50))
	tp.append(0, stamped(30, 20))
	require.Equal(t, []int64{1, 50}, tp.found(20))
	tp.deleteBefore(2)
	require.Equal(t, []int64{2, 30}, tp.found(20))
}

// KAFKA-16310.
func TestMaxTimestampIsItsFirstRecord(t *testing.T) {
	c := shared(t)
	for codec, name := range h.Codecs {
		tp := newTopic(t, c, 1, "retention.ms=-1")
		require.Equal(t, []int64{-1, -1}, tp.found(maxTimestamp), name)
		tp.append(0, stamped(5, 9, 9, 7).Compressed(codec))
		tp.append(0, stamped(9, 3).Compressed(codec))
		require.Equal(t, []int64{1, 9}, tp.found(maxTimestamp), name)
	}
}

func TestEarliestCarriesTheEpochThatWroteIt(t *testing.T) {
	tp := newTopic(t, own(t, nil), 1)
	tp.append(0, h.Values("a", "b"))
	tp.restart((*h.Process).Stop)
	tp.append(0, h.Values("c"))
	old, current := tp.batchesFrom(0)[0].PartitionLeaderEpoch, tp.batchesFrom(2)[0].PartitionLeaderEpoch
	require.Greater(t, current, old)

	require.Equal(t, []int64{0, -1}, tp.found(earliest))
	require.Equal(t, old, tp.offsetAt(earliest).LeaderEpoch)
	require.Equal(t, []int64{3, -1}, tp.found(latest))
	require.Equal(t, current, tp.offsetAt(latest).LeaderEpoch)
	require.EqualValues(t, 2, tp.endOfEpoch(4, old).EndOffset)

	for epoch, want := range map[int32]*kerr.Error{old: kerr.FencedLeaderEpoch, current: nil, current + 1: kerr.UnknownLeaderEpoch} {
		list, fetch := tp.listOffsetsRequest(0, latest), tp.fetchRequest(0)
		list.Topics[0].Partitions[0].CurrentLeaderEpoch, fetch.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch, epoch
		h.RequireCode(t, want, h.Do(t, tp.conn, listOffsetsVersion, list).Topics[0].Partitions[0].ErrorCode)
		h.RequireCode(t, want, h.Do(t, tp.conn, fetchVersion, fetch).Topics[0].Partitions[0].ErrorCode)
	}
}

func TestLatestIsTheLastStableOffsetUnderReadCommitted(t *testing.T) {
	tp := newTopic(t, shared(t), 1)
	tp.append(0, h.Values("a"))
	tp.openTransaction()
	request := tp.listOffsetsRequest(0, latest)
	require.EqualValues(t, 2, h.Do(t, tp.conn, listOffsetsVersion, request).Topics[0].Partitions[0].Offset)
	request.IsolationLevel = 1
	require.EqualValues(t, 1, h.Do(t, tp.conn, listOffsetsVersion, request).Topics[0].Partitions[0].Offset)
}
