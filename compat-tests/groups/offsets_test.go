package groups

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestOnlyAnEmptyGroupCanBeDeleted(t *testing.T) {
	g := newGroup(t)
	for version := range int16(4) {
		deleteGroup := func(want *kerr.Error) {
			h.RequireCode(t, want, h.Do(t, g.conn, version, &kmsg.DeleteGroupsRequest{Groups: []string{g.id}}).Groups[0].ErrorCode, version)
		}
		deleteGroup(kerr.GroupIDNotFound)
		a := g.member("a", "")
		a.beat()
		h.RequireCode(t, nil, g.commit("a", a.epoch, g.topic, 0))
		deleteGroup(kerr.NonEmptyGroup)
		a.leave(-1)
		deleteGroup(nil)
		require.Empty(t, g.committedTopics())
	}
}

func TestOffsetDeleteSparesSubscribedTopics(t *testing.T) {
	g := newGroup(t)
	abandoned := g.cluster.CreateTopic(t, 1)
	request := &kmsg.OffsetDeleteRequest{Group: g.id}
	for _, topic := range []string{g.topic, abandoned, h.Name(t)} {
		request.Topics = append(request.Topics, kmsg.OffsetDeleteRequestTopic{Topic: topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}})
	}
	h.RequireCode(t, kerr.GroupIDNotFound, h.Do(t, g.conn, 0, request).ErrorCode)
	h.RequireCode(t, nil, g.commit("", -1, g.topic, 0))
	h.RequireCode(t, nil, g.commit("", -1, abandoned, 0))
	a := g.member("a", "")
	a.beat()

	codes := map[string]int16{}
	for _, topic := range h.Do(t, g.conn, 0, request).Topics {
		codes[topic.Topic] = topic.Partitions[0].ErrorCode
	}
	require.Equal(t, map[string]int16{
		g.topic: kerr.GroupSubscribedToTopic.Code, abandoned: 0, request.Topics[2].Topic: kerr.UnknownTopicOrPartition.Code,
	}, codes)
	require.Equal(t, []string{g.topic}, g.committedTopics())

	a.leave(-1)
	h.RequireCode(t, nil, h.Do(t, g.conn, 0, request).ErrorCode)
	require.Empty(t, g.committedTopics())
}

func TestPipelinedCommitsAreAnsweredAndAppliedInOrder(t *testing.T) {
	g := newGroup(t)
	const commits = 200
	var replies []func() *kmsg.OffsetCommitResponse
	for offset := range int64(commits) {
		request := kmsg.NewOffsetCommitRequest()
		request.Group = g.id
		// Every other commit fails without reaching the log, and must not overtake those that wait for it.
		request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: g.topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: int32(offset%2) * 99, Offset: offset}}}}
		replies = append(replies, h.Begin(t, g.conn, 8, &request))
	}
	fetched := h.Begin(t, g.conn, 7, &kmsg.OffsetFetchRequest{Group: g.id})
	for i, reply := range replies {
		h.RequireCode(t, []*kerr.Error{nil, kerr.UnknownTopicOrPartition}[i%2], reply().Topics[0].Partitions[0].ErrorCode)
	}
	require.EqualValues(t, commits-2, fetched().Topics[0].Partitions[0].Offset)
}
