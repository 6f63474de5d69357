package wire

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// forever, as a session or rebalance timeout, outlasts any test.
const forever = 600_000

// group is a classic group and a connection to its coordinator.
type group struct {
	t        *testing.T
	cluster  *h.Cluster
	name     string
	addr     string
	conn     *h.Conn
	versions map[kmsg.Key]int16
}

func newGroup(t *testing.T, c *h.Cluster) *group {
	t.Helper()
	g := &group{t: t, cluster: c, name: h.Name(t), versions: map[kmsg.Key]int16{
		kmsg.JoinGroup: 9, kmsg.SyncGroup: 5, kmsg.Heartbeat: 4, kmsg.LeaveGroup: 5,
		kmsg.OffsetCommit: 8, kmsg.OffsetFetch: 7, kmsg.DescribeGroups: 5, kmsg.ListGroups: 4,
	}}
	g.reconnect()
	return g
}

func (g *group) reconnect() {
	_, g.addr = g.cluster.Coordinator(g.t, g.name)
	g.conn = h.Connect(g.t, g.addr)
}

func (g *group) describe() kmsg.DescribeGroupsResponseGroup {
	g.t.Helper()
	return h.Do(g.t, g.conn, g.versions[kmsg.DescribeGroups], &kmsg.DescribeGroupsRequest{Groups: []string{g.name}}).Groups[0]
}

func (g *group) awaitState(state string) {
	g.t.Helper()
	h.Until(g.t, "the group to be "+state, func() bool { return g.describe().State == state })
}

func (g *group) listed() bool {
	g.t.Helper()
	var reply *kmsg.ListGroupsResponse
	h.Eventually(g.t, "every coordinator to load", func() error {
		reply = h.Do(g.t, g.conn, g.versions[kmsg.ListGroups], kmsg.NewPtrListGroupsRequest())
		return kerr.ErrorForCode(reply.ErrorCode)
	})
	return slices.ContainsFunc(reply.Groups, func(listed kmsg.ListGroupsResponseGroup) bool { return listed.Group == g.name })
}

// committed returns the group's offset in partition 0, or -1.
func (g *group) committed(tp *topic) int64 {
	g.t.Helper()
	version := g.versions[kmsg.OffsetFetch]
	reply := h.Do(g.t, g.conn, version, g.offsetFetchRequest(tp, 0))
	if version < 8 {
		h.RequireCode(g.t, nil, reply.ErrorCode)
		h.RequireCode(g.t, nil, reply.Topics[0].Partitions[0].ErrorCode)
		return reply.Topics[0].Partitions[0].Offset
	}
	h.RequireCode(g.t, nil, reply.Groups[0].ErrorCode)
	h.RequireCode(g.t, nil, reply.Groups[0].Topics[0].Partitions[0].ErrorCode)
	return reply.Groups[0].Topics[0].Partitions[0].Offset
}

func (g *group) offsetFetchRequest(tp *topic, partitions ...int32) *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{
		Group:  g.name,
		Topics: []kmsg.OffsetFetchRequestTopic{{Topic: tp.name, Partitions: partitions}},
		Groups: []kmsg.OffsetFetchRequestGroup{{
			Group: g.name, MemberEpoch: -1,
			Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: tp.name, TopicID: tp.id, Partitions: partitions}},
		}},
	}
}

// member has a connection of its own, since a waiting join holds up the connection it is on.
type member struct {
	*group
	conn                   *h.Conn
	id                     string
	instanceID             *string
	generation             int32
	sessionMs, rebalanceMs int32
	topics                 []string
}

// newMember has not joined, so it commits as a standalone consumer does.
func (g *group) newMember() *member {
	return &member{group: g, conn: h.Connect(g.t, g.addr), generation: -1, sessionMs: forever, rebalanceMs: forever}
}

// stableMember joins an empty group and completes the rebalance.
func (g *group) stableMember(topics ...string) *member {
	g.t.Helper()
	m := g.newMember()
	m.topics = topics
	m.join()
	m.assign(m)
	return m
}

func (m *member) joinRequest() *kmsg.JoinGroupRequest {
	subscription := kmsg.ConsumerMemberMetadata{Topics: m.topics}
	return &kmsg.JoinGroupRequest{
		Group: m.name, MemberID: m.id, InstanceID: m.instanceID, SessionTimeoutMillis: m.sessionMs, RebalanceTimeoutMillis: m.rebalanceMs,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
}

// obtainID makes the first of the two requests with which a dynamic member joins.
func (m *member) obtainID() {
	m.t.Helper()
	reply := h.Do(m.t, m.conn, m.versions[kmsg.JoinGroup], m.joinRequest())
	h.RequireCode(m.t, kerr.MemberIDRequired, reply.ErrorCode)
	require.NotEmpty(m.t, reply.MemberID)
	m.id = reply.MemberID
}

// beginJoin sends JoinGroup and returns the function that waits for its success.
func (m *member) beginJoin() func() *kmsg.JoinGroupResponse {
	m.t.Helper()
	version := m.versions[kmsg.JoinGroup]
	if m.id == "" && m.instanceID == nil && version >= 4 {
		m.obtainID()
	}
	joined := h.Begin(m.t, m.conn, version, m.joinRequest())
	return func() *kmsg.JoinGroupResponse {
		m.t.Helper()
		reply := joined()
		h.RequireCode(m.t, nil, reply.ErrorCode)
		m.id, m.generation = reply.MemberID, reply.Generation
		return reply
	}
}

func (m *member) join() *kmsg.JoinGroupResponse {
	m.t.Helper()
	return m.beginJoin()()
}

// admit has a newcomer join the group of which m is the only member, up to CompletingRebalance.
func (m *member) admit(newcomer *member) {
	m.t.Helper()
	joined := newcomer.beginJoin()
	m.awaitState("PreparingRebalance")
	require.Equal(m.t, m.id, m.join().LeaderID)
	joined()
}

// assignmentOf is a well-formed assignment that differs for each member ID.
func assignmentOf(m *member) []byte {
	assignment := kmsg.ConsumerMemberAssignment{UserData: []byte(m.id)}
	return assignment.AppendTo(nil)
}

// beginSync sends SyncGroup, with an assignment for each of the given members.
func (m *member) beginSync(assigned ...*member) func() *kmsg.SyncGroupResponse {
	m.t.Helper()
	request := &kmsg.SyncGroupRequest{
		Group: m.name, Generation: m.generation, MemberID: m.id, InstanceID: m.instanceID,
		ProtocolType: new("consumer"), Protocol: new("range"),
	}
	for _, other := range assigned {
		request.GroupAssignment = append(request.GroupAssignment,
			kmsg.SyncGroupRequestGroupAssignment{MemberID: other.id, MemberAssignment: assignmentOf(other)})
	}
	return h.Begin(m.t, m.conn, m.versions[kmsg.SyncGroup], request)
}

// assign is the leader's SyncGroup. The leader must be among the members.
func (m *member) assign(members ...*member) {
	m.t.Helper()
	reply := m.beginSync(members...)()
	h.RequireCode(m.t, nil, reply.ErrorCode)
	require.Equal(m.t, assignmentOf(m), reply.MemberAssignment)
}

func (m *member) heartbeat() int16 {
	m.t.Helper()
	request := &kmsg.HeartbeatRequest{Group: m.name, Generation: m.generation, MemberID: m.id, InstanceID: m.instanceID}
	return h.Do(m.t, m.conn, m.versions[kmsg.Heartbeat], request).ErrorCode
}

func (m *member) leave() {
	m.t.Helper()
	request := &kmsg.LeaveGroupRequest{Group: m.name, MemberID: m.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id}}}
	h.RequireCode(m.t, nil, h.Do(m.t, m.conn, m.versions[kmsg.LeaveGroup], request).ErrorCode)
}

func (m *member) commitRequest(tp *topic, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Group: m.name, Generation: m.generation, MemberID: m.id, InstanceID: m.instanceID, RetentionTimeMillis: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{
			Topic: tp.name, TopicID: tp.id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}},
		}},
	}
}

// commit stores an offset for partition 0 and returns the error code.
func (m *member) commit(tp *topic, offset int64) int16 {
	m.t.Helper()
	return h.Do(m.t, m.conn, m.versions[kmsg.OffsetCommit], m.commitRequest(tp, offset)).Topics[0].Partitions[0].ErrorCode
}
