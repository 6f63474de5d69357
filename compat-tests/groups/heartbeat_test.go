package groups

import (
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestAPartitionReachesItsNewOwnerOnlyOnceReleased(t *testing.T) {
	g := newGroup(t)
	a, b := g.member("a", ""), g.member("b", "")
	a.await(0, 1, 2, 3)
	b.beat()
	h.Until(t, "a revocation", func() bool { return len(a.assignedBy(a.send(nil))) == 2 })
	require.Equal(t, a.epoch, a.send(nil).MemberEpoch)
	require.Empty(t, b.beat())
	require.Equal(t, "Reconciling", g.describe().State)
	a.owned = []int32{0, 1}
	a.beat()
	require.Equal(t, []int32{2, 3}, b.beat())
	require.Equal(t, "Stable", g.describe().State)
}

func TestThePreviousEpochIsAcceptedOnlyAsALostResponse(t *testing.T) {
	g := newGroup(t)
	a, b := g.member("a", ""), g.member("b", "")
	a.await(0, 1, 2, 3)
	zombie := *a
	a.share(b)
	zombie.send(kerr.FencedMemberEpoch)

	b.leave(-1)
	h.Until(t, "a new epoch", func() bool { return a.send(nil).MemberEpoch > a.epoch })
	require.Equal(t, []int32{0, 1, 2, 3}, a.beat())

	zombie.epoch = a.epoch + 1
	zombie.send(kerr.FencedMemberEpoch)
	require.Equal(t, []int32{0, 1, 2, 3}, g.member("a", "").beat(), "a known member may rejoin at epoch 0")
	stranger := g.member("stranger", "")
	stranger.epoch = a.epoch
	stranger.send(kerr.UnknownMemberID)
}

func TestAStaticMembersPartitionsWaitForItsReturn(t *testing.T) {
	g := newGroup(t)
	a, b := g.member("a", "instance-a"), g.member("b", "instance-b")
	a.await(0, 1, 2, 3)
	a.share(b)
	successor, zombie, epoch := g.member("b2", "instance-b"), *b, a.epoch
	successor.send(kerr.UnreleasedInstanceID)
	b.leave(-2)
	require.Equal(t, []int32{0, 1}, a.beat())
	require.Equal(t, []int32{2, 3}, successor.beat())
	require.Equal(t, epoch, g.describe().Epoch)
	zombie.send(kerr.FencedInstanceID)
}

func TestAnOlderEpochCommitsOnlyPartitionsHeldEverSince(t *testing.T) {
	g := newGroup(t)
	a, b := g.member("a", ""), g.member("b", "")
	a.await(0, 1, 2, 3)
	first := a.epoch
	a.share(b)
	h.RequireCode(t, nil, g.commit("a", first, g.topic, 0))
	h.RequireCode(t, kerr.StaleMemberEpoch, g.commit("a", first, g.topic, 3), "given away")
	b.leave(-1)
	a.await(0, 1, 2, 3)
	h.RequireCode(t, nil, g.commit("a", first, g.topic, 0))
	h.RequireCode(t, kerr.StaleMemberEpoch, g.commit("a", first, g.topic, 3), "regained later")
	h.RequireCode(t, nil, g.commit("a", a.epoch, g.topic, 3))
	h.RequireCode(t, kerr.StaleMemberEpoch, g.commit("a", a.epoch+1, g.topic, 0))
	h.RequireCode(t, kerr.UnknownMemberID, g.commit("", -1, g.topic, 0))

	for epoch, want := range map[int32]*kerr.Error{a.epoch: nil, first: kerr.StaleMemberEpoch} {
		fetch := &kmsg.OffsetFetchRequest{Groups: []kmsg.OffsetFetchRequestGroup{{Group: g.id, MemberID: new("a"), MemberEpoch: epoch}}}
		h.RequireCode(t, want, h.Do(t, g.conn, 10, fetch).Groups[0].ErrorCode)
	}
}

func TestAPatternMatchesWholeNames(t *testing.T) {
	g := newGroup(t)
	partial, whole := g.member("a", ""), g.member("b", "")
	partial.request.SubscribedTopicNames, partial.request.SubscribedTopicRegex = nil, new(regexp.QuoteMeta(g.topic[1:]))
	whole.request.SubscribedTopicNames, whole.request.SubscribedTopicRegex = nil, new("."+regexp.QuoteMeta(g.topic[1:]))
	partial.beat()
	whole.await(0, 1, 2, 3)
	require.Empty(t, partial.beat())
}

func TestBadHeartbeatsAreRefused(t *testing.T) {
	g := newGroup(t)
	for want, spoil := range map[*kerr.Error]func(*member){
		kerr.InvalidRequest:           func(m *member) { m.request.MemberID = "" },
		kerr.UnsupportedAssignor:      func(m *member) { m.request.ServerAssignor = new("sticky") },
		kerr.InvalidRegularExpression: func(m *member) { m.request.SubscribedTopicRegex = new("(") },
		kerr.GroupIDNotFound:          func(m *member) { m.epoch = 3 },
	} {
		m := g.member("a", "")
		spoil(m)
		m.send(want)
	}
	h.RequireCode(t, kerr.GroupIDNotFound, g.describe().ErrorCode)
}

func TestVersion0IsGivenAMemberID(t *testing.T) {
	g := newGroup(t)
	request := g.member("", "").request
	request.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	reply := h.Do(t, g.conn, 0, &request)
	h.RequireCode(t, nil, reply.ErrorCode)
	require.Equal(t, *reply.MemberID, g.describe().Members[0].MemberID)
}

func TestAConsumerGroupIsListedAndDescribed(t *testing.T) {
	g := newGroup(t)
	a := g.member("a", "instance")
	a.request.RackID = new("rack")
	a.await(0, 1, 2, 3)

	described := g.describe()
	slices.Sort(described.Members[0].Assignment.TopicPartitions[0].Partitions)
	slices.Sort(described.Members[0].TargetAssignment.TopicPartitions[0].Partitions)
	assignment := kmsg.Assignment{TopicPartitions: []kmsg.AssignmentTopicPartition{{TopicID: g.topicID, Topic: g.topic, Partitions: a.owned}}}
	require.Equal(t, kmsg.ConsumerGroupDescribeResponseGroup{
		Group: g.id, State: "Stable", Epoch: a.epoch, AssignmentEpoch: a.epoch, AssignorName: "range", AuthorizedOperations: 3400,
		Members: []kmsg.ConsumerGroupDescribeResponseGroupMember{{
			MemberID: "a", InstanceID: new("instance"), RackID: new("rack"), MemberEpoch: a.epoch, ClientID: g.conn.ClientID, ClientHost: "/127.0.0.1",
			SubscribedTopics: []string{g.topic}, SubscribedTopicRegex: new(""), Assignment: assignment, TargetAssignment: assignment, MemberType: 1,
		}},
	}, described)

	listed := h.Do(t, g.conn, 5, &kmsg.ListGroupsRequest{TypesFilter: []string{"Consumer"}, StatesFilter: []string{"stable"}})
	require.Contains(t, listed.Groups, kmsg.ListGroupsResponseGroup{Group: g.id, ProtocolType: "consumer", GroupState: "Stable", GroupType: "consumer"})
	h.RequireCode(t, kerr.GroupIDNotFound, h.Do(t, g.conn, 6, &kmsg.DescribeGroupsRequest{Groups: []string{g.id}}).Groups[0].ErrorCode)

	removal := h.Do(t, g.conn, 5, &kmsg.LeaveGroupRequest{Group: g.id, Members: []kmsg.LeaveGroupRequestMember{{InstanceID: new("instance")}}})
	h.RequireCode(t, nil, removal.Members[0].ErrorCode)
	require.Equal(t, "Empty", g.describe().State)
}

func TestAGroupsHeartbeatIntervalCanBeChangedLive(t *testing.T) {
	g := newGroup(t)
	a := g.member("a", "")
	a.await(0, 1, 2, 3)
	reply := h.Do(t, g.conn, 1, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: g.id,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "consumer.heartbeat.interval.ms", Value: new("5001")}},
	}}})
	h.RequireCode(t, nil, reply.Resources[0].ErrorCode)
	h.Until(t, "the new interval", func() bool { return a.send(nil).HeartbeatIntervalMillis == 5001 })
}
