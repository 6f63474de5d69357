package wire

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestUncommittedPartitionsAreListedWithMinusOne(t *testing.T) {
	c := shared(t)
	tp, g := newTopic(t, c, 3), newGroup(t, c)
	check := func() {
		t.Helper()
		reply := h.Do(t, g.conn, 7, g.offsetFetchRequest(tp, 1, 2))
		h.RequireCode(t, nil, reply.ErrorCode)
		require.Equal(t, []kmsg.OffsetFetchResponseTopicPartition{
			{Partition: 1, Offset: -1, LeaderEpoch: -1, Metadata: new("")},
			{Partition: 2, Offset: -1, LeaderEpoch: -1, Metadata: new("")},
		}, reply.Topics[0].Partitions)
	}
	check()
	h.RequireCode(t, nil, g.newMember().commit(tp, 5))
	check()
}

func TestOffsetFetchTellsNullTopicsFromNone(t *testing.T) {
	c := shared(t)
	tp, g := newTopic(t, c, 1), newGroup(t, c)
	h.RequireCode(t, nil, g.newMember().commit(tp, 5))
	for _, version := range []int16{2, 7} {
		require.Len(t, h.Do(t, g.conn, version, &kmsg.OffsetFetchRequest{Group: g.name}).Topics, 1)
		require.Empty(t, h.Do(t, g.conn, version, &kmsg.OffsetFetchRequest{Group: g.name, Topics: []kmsg.OffsetFetchRequestTopic{}}).Topics)
	}
	batched := &kmsg.OffsetFetchRequest{Groups: []kmsg.OffsetFetchRequestGroup{{Group: g.name}}}
	require.Len(t, h.Do(t, g.conn, 8, batched).Groups[0].Topics, 1)
	batched.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	require.Empty(t, h.Do(t, g.conn, 8, batched).Groups[0].Topics)
}

func TestCommitKeepsItsMetadataAndEpoch(t *testing.T) {
	c := shared(t)
	tp, g := newTopic(t, c, 1), newGroup(t, c)
	request := g.newMember().commitRequest(tp, 5)
	partition := &request.Topics[0].Partitions[0]
	partition.LeaderEpoch, partition.Metadata = 3, new("stream time \x00 é")
	h.RequireCode(t, nil, h.Do(t, g.conn, 8, request).Topics[0].Partitions[0].ErrorCode)
	want := kmsg.OffsetFetchResponseTopicPartition{Offset: 5, LeaderEpoch: 3, Metadata: partition.Metadata}

	partition.Metadata = new(strings.Repeat("x", 4097))
	h.RequireCode(t, kerr.OffsetMetadataTooLarge, h.Do(t, g.conn, 8, request).Topics[0].Partitions[0].ErrorCode)
	partition.Partition, partition.Metadata = 7, nil
	h.RequireCode(t, kerr.UnknownTopicOrPartition, h.Do(t, g.conn, 8, request).Topics[0].Partitions[0].ErrorCode)
	require.Equal(t, want, h.Do(t, g.conn, 7, g.offsetFetchRequest(tp, 0)).Topics[0].Partitions[0])
}

// A clean -1 from a coordinator that has not loaded would make consumers reset.
func TestStartingCoordinatorNeverDeniesACommittedOffset(t *testing.T) {
	c := own(t, nil)
	tp, g := newTopic(t, c, 1), newGroup(t, c)
	m := g.newMember()
	const commits = 500
	for offset := range int64(commits) {
		h.RequireCode(t, nil, m.commit(tp, offset+1))
	}
	require.NoError(t, c.Kill())
	require.NoError(t, c.Nodes[0].Spawn())
	request := g.offsetFetchRequest(tp, 0)
	request.Version = 7
	h.Eventually(t, "the coordinator to load", func() error {
		reply, err := h.Ask(g.addr, request)
		if err != nil {
			return err
		}
		fetched := reply.(*kmsg.OffsetFetchResponse)
		if err := kerr.ErrorForCode(fetched.ErrorCode); err != nil {
			require.True(t, kerr.IsRetriable(err), err)
			return err
		}
		require.EqualValues(t, commits, fetched.Topics[0].Partitions[0].Offset)
		return nil
	})
}

func TestOutsiderMayCommitOnlyToAGroupWithoutMembers(t *testing.T) {
	c := shared(t)
	tp, g := newTopic(t, c, 1), newGroup(t, c)
	outsider := g.newMember()
	h.RequireCode(t, nil, outsider.commit(tp, 1))
	m := g.stableMember()
	h.RequireCode(t, kerr.UnknownMemberID, outsider.commit(tp, 2))
	require.EqualValues(t, 1, g.committed(tp))
	m.leave()
	h.RequireCode(t, nil, outsider.commit(tp, 3))
}

func TestCommitDuringARebalance(t *testing.T) {
	c := shared(t)
	tp, g := newTopic(t, c, 1), newGroup(t, c)
	m := g.stableMember()
	joined := g.newMember().beginJoin()
	g.awaitState("PreparingRebalance")
	h.RequireCode(t, nil, m.commit(tp, 1))
	m.join()
	joined()
	h.RequireCode(t, kerr.RebalanceInProgress, m.commit(tp, 2))
	m.assign(m)
	m.generation--
	h.RequireCode(t, kerr.IllegalGeneration, m.commit(tp, 3))
	require.EqualValues(t, 1, g.committed(tp))
}

// KIP-211 and KAFKA-13636. The shortest retention is a minute, so the test waits that long.
func TestOffsetsExpireOnlyWhenNobodyUsesThem(t *testing.T) {
	c := own(t, h.Props{"offsets.retention.minutes": "1", "offsets.retention.check.interval.ms": "200"})
	tp := newTopic(t, c, 1)
	committedBy := func(m *member) *member {
		h.RequireCode(t, nil, m.commit(tp, 1))
		return m
	}
	stable := committedBy(newGroup(t, c).stableMember(tp.name))
	rebalancing := committedBy(newGroup(t, c).stableMember(tp.name))
	rebalancing.newMember().beginJoin()
	emptiedLate := committedBy(newGroup(t, c).stableMember(tp.name))
	emptied := committedBy(newGroup(t, c).stableMember(tp.name))
	emptied.leave()
	standalone := committedBy(newGroup(t, c).newMember())
	deleted := committedBy(newGroup(t, c).newMember())
	h.RequireCode(t, nil, h.Do(t, deleted.conn, 2, &kmsg.DeleteGroupsRequest{Groups: []string{deleted.name}}).Groups[0].ErrorCode)

	awaitSessionExpiry(t, c, 30_000)
	emptiedLate.leave()
	h.Until(t, "unused offsets to expire", func() bool { return emptied.committed(tp) == -1 && standalone.committed(tp) == -1 })
	for _, m := range []*member{stable, rebalancing, emptiedLate} {
		require.EqualValues(t, 1, m.committed(tp))
	}

	// With a long retention, only a stored deletion keeps them away.
	c.Nodes[0].Props["offsets.retention.minutes"] = "1000"
	require.NoError(t, c.Nodes[0].Restart())
	for _, m := range []*member{emptied, standalone, deleted} {
		m.reconnect()
		require.EqualValues(t, -1, m.committed(tp))
		require.False(t, m.listed())
	}
}
