package settings

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

var groupCases = []brokerCase{
	{"offsets.topic.num.partitions=3 offsets.topic.segment.bytes=2000000", func(b broker) {
		b.group("")
		require.Len(b.t, b.partitions(offsetsTopic.name), 3)
		require.Equal(b.t, "2000000", b.describe(offsetsTopic, "segment.bytes"))
	}},
	{"offset.metadata.max.bytes=5", func(b broker) {
		g, tp := b.group(""), b.topic("")
		h.RequireCode(b.t, nil, g.commit(tp, "12345"))
		h.RequireCode(b.t, kerr.OffsetMetadataTooLarge, g.commit(tp, "123456"))
	}},
	{"group.min.session.timeout.ms=1000 group.max.session.timeout.ms=200000", func(b broker) {
		g := b.group("")
		for sessionMs, want := range map[int32]*kerr.Error{
			999: kerr.InvalidSessionTimeout, 1000: kerr.MemberIDRequired, 200_000: kerr.MemberIDRequired, 200_001: kerr.InvalidSessionTimeout,
		} {
			h.RequireCode(b.t, want, h.Do(b.t, g.coordinator, 9, g.joinRequest(sessionMs)).ErrorCode, "session of %d ms", sessionMs)
		}
	}},
	{"group.initial.rebalance.delay.ms=600000", func(b broker) {
		require.Equal(b.t, "PreparingRebalance", b.group("").addClassicMember().State)
	}},
	{"group.max.size=1", func(b broker) {
		g := b.group("")
		g.addClassicMember()
		h.RequireCode(b.t, kerr.GroupMaxSizeReached, h.Do(b.t, g.coordinator, 9, g.joinRequest(100_000)).ErrorCode)
	}},
	{"group.consumer.migration.policy=disabled", func(b broker) {
		g := b.group("")
		g.addClassicMember()
		h.RequireCode(b.t, kerr.GroupIDNotFound, g.join("a", nil).ErrorCode)
	}},
	{"group.consumer.max.size=1", func(b broker) {
		g := b.group(longSession)
		h.RequireCode(b.t, nil, g.join("a", nil).ErrorCode)
		h.RequireCode(b.t, kerr.GroupMaxSizeReached, g.join("b", nil).ErrorCode)
	}},
	{"group.consumer.assignors=range", func(b broker) {
		g := b.group(longSession)
		h.RequireCode(b.t, kerr.UnsupportedAssignor, g.join("a", new("uniform")).ErrorCode)
		h.RequireCode(b.t, nil, g.join("a", nil).ErrorCode)
		require.Equal(b.t, "range", g.describeConsumers().AssignorName)
	}},
	{"group.consumer.heartbeat.interval.ms=200 group.consumer.min.heartbeat.interval.ms=100 group.consumer.max.heartbeat.interval.ms=300", func(b broker) {
		b.group(longSession).awaitInterval(200)
		b.group(longSession + " consumer.heartbeat.interval.ms=250").awaitInterval(250)
		b.group("").expectBounds("consumer.heartbeat.interval.ms", 100, 300)
	}},
	{"group.consumer.session.timeout.ms=600 group.consumer.min.session.timeout.ms=500 group.consumer.max.session.timeout.ms=200000", func(b broker) {
		patient, hasty := b.group(longSession), b.group("")
		h.RequireCode(b.t, nil, patient.join("a", nil).ErrorCode)
		h.RequireCode(b.t, nil, hasty.join("a", nil).ErrorCode)
		const belowTheDefault = 40 * time.Second
		require.NoError(b.t, h.Poll(belowTheDefault, func() error {
			if len(hasty.describeConsumers().Members) > 0 {
				return errors.New("the silent member is still there")
			}
			return nil
		}))
		require.Len(b.t, patient.describeConsumers().Members, 1)
		hasty.expectBounds("consumer.session.timeout.ms", 500, 200_000)
	}},
}

const longSession = "consumer.session.timeout.ms=200000"

func TestConsumerProtocolCanBeTurnedOff(t *testing.T) {
	b := start(t, "group.coordinator.rebalance.protocols=classic offsets.topic.num.partitions=1")
	h.RequireCode(t, kerr.UnsupportedVersion, b.group("").join("a", nil).ErrorCode)
}

func TestCoordinatorRefusesOffsetsBeyondItsMemory(t *testing.T) {
	h.WeirOnly(t, "Kafka has no such limit")
	b := start(t, "group.coordinator.max.bytes=20000 offsets.topic.num.partitions=1")
	tp, first := b.topic(""), b.group("")
	h.RequireCode(t, nil, first.commit(tp, ""))
	h.Until(t, "a new group to be refused", func() bool {
		next := group{b, h.Name(t), first.coordinator}
		return next.commit(tp, string(make([]byte, 4000))) != 0
	})
}

type group struct {
	broker
	id          string
	coordinator *h.Conn
}

func (b broker) group(settings string) group {
	b.t.Helper()
	g := group{broker: b, id: h.Name(b.t)}
	_, addr := b.Coordinator(b.t, g.id)
	if g.coordinator = h.Connect(b.t, addr); settings != "" {
		b.set(g.resource(), settings)
	}
	return g
}

func (g group) resource() resource { return resource{kmsg.ConfigResourceTypeGroupConfig, g.id} }

func (g group) expectBounds(setting string, low, high int) {
	g.t.Helper()
	for value, want := range map[int]*kerr.Error{low - 1: kerr.InvalidConfig, low: nil, high: nil, high + 1: kerr.InvalidConfig} {
		h.RequireCode(g.t, want, g.alter(g.resource(), fmt.Sprint(setting, "=", value)), "%s=%d", setting, value)
	}
}

func (g group) commit(tp *topic, metadata string) int16 {
	g.t.Helper()
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = g.id
	request.Topics = []kmsg.OffsetCommitRequestTopic{{
		Topic: tp.name, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{LeaderEpoch: -1, Metadata: &metadata}},
	}}
	return h.Do(g.t, g.coordinator, 8, request).Topics[0].Partitions[0].ErrorCode
}

func (g group) joinRequest(sessionMs int32) *kmsg.JoinGroupRequest {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{"absent"}}
	return &kmsg.JoinGroupRequest{
		Group: g.id, SessionTimeoutMillis: sessionMs, RebalanceTimeoutMillis: 600_000,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
}

// addClassicMember does not wait for the join to complete. It describes the group once it has the member.
func (g group) addClassicMember() (described kmsg.DescribeGroupsResponseGroup) {
	g.t.Helper()
	h.Begin(g.t, h.Connect(g.t, g.coordinator.RemoteAddr().String()), 3, g.joinRequest(200_000))
	h.Until(g.t, "a member", func() bool {
		described = h.Do(g.t, g.coordinator, 5, &kmsg.DescribeGroupsRequest{Groups: []string{g.id}}).Groups[0]
		return len(described.Members) == 1
	})
	return described
}

// join is a first heartbeat on the consumer protocol.
func (g group) join(member string, assignor *string) *kmsg.ConsumerGroupHeartbeatResponse {
	g.t.Helper()
	return h.Do(g.t, g.coordinator, 1, &kmsg.ConsumerGroupHeartbeatRequest{
		Group: g.id, MemberID: member, RebalanceTimeoutMillis: 600_000, ServerAssignor: assignor,
		SubscribedTopicNames: []string{"absent"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	})
}

// awaitInterval heartbeats as a new member. weir asks for quicker heartbeats just after a group has changed.
func (g group) awaitInterval(wantMs int32) {
	g.t.Helper()
	reply := g.join("a", nil)
	h.Until(g.t, fmt.Sprint("a heartbeat interval of ", wantMs), func() bool {
		reply = h.Do(g.t, g.coordinator, 1, &kmsg.ConsumerGroupHeartbeatRequest{
			Group: g.id, MemberID: "a", MemberEpoch: reply.MemberEpoch, RebalanceTimeoutMillis: -1,
		})
		return reply.HeartbeatIntervalMillis >= wantMs
	})
	require.Equal(g.t, wantMs, reply.HeartbeatIntervalMillis)
}

func (g group) describeConsumers() kmsg.ConsumerGroupDescribeResponseGroup {
	g.t.Helper()
	described := h.Do(g.t, g.coordinator, 1, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{g.id}}).Groups[0]
	h.RequireCode(g.t, nil, described.ErrorCode)
	return described
}
