package wire

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// shortSessions lets a test see sessions expire.
var shortSessions = h.Props{"group.min.session.timeout.ms": "100"}

// awaitSessionExpiry returns once more than sessionMs has passed on the broker's own timers.
func awaitSessionExpiry(t *testing.T, c *h.Cluster, sessionMs int32) {
	t.Helper()
	g := newGroup(t, c)
	m := g.newMember()
	m.sessionMs = sessionMs
	m.join()
	h.Until(t, "the session to expire", func() bool { return len(g.describe().Members) == 0 })
}

func TestMemberIDIsRequiredFromJoinGroupV4(t *testing.T) {
	c := shared(t)
	for version, want := range map[int16]*kerr.Error{0: nil, 3: nil, 4: kerr.MemberIDRequired, 9: kerr.MemberIDRequired} {
		m := newGroup(t, c).newMember()
		reply := h.Do(t, m.conn, version, m.joinRequest())
		h.RequireCode(t, want, reply.ErrorCode, "v%d", version)
		require.NotEmpty(t, reply.MemberID)
	}
}

func TestBadJoinsAreRefused(t *testing.T) {
	g := newGroup(t, shared(t))
	g.stableMember()
	for want, spoil := range map[*kerr.Error]func(*kmsg.JoinGroupRequest){
		kerr.InvalidGroupID:            func(r *kmsg.JoinGroupRequest) { r.Group = "" },
		kerr.InvalidSessionTimeout:     func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 1 },
		kerr.UnknownMemberID:           func(r *kmsg.JoinGroupRequest) { r.MemberID = "stranger" },
		kerr.InconsistentGroupProtocol: func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Name = "other" },
	} {
		request := g.newMember().joinRequest()
		spoil(request)
		h.RequireCode(t, want, h.Do(t, g.conn, 9, request).ErrorCode)
	}
	require.Equal(t, "Stable", g.describe().State)
}

// KAFKA-7909.
func TestIssuedIDThatNeverReturnsStopsHoldingUpTheRebalance(t *testing.T) {
	g := newGroup(t, own(t, shortSessions))
	old, ghost := g.stableMember(), g.newMember()
	ghost.sessionMs = 1000
	ghost.obtainID()
	old.admit(g.newMember())
	require.Len(t, g.describe().Members, 2)
	h.RequireCode(t, kerr.UnknownMemberID, h.Do(t, ghost.conn, 9, ghost.joinRequest()).ErrorCode)
}

func TestMemberBlockedInJoinOrSyncDoesNotExpire(t *testing.T) {
	c := own(t, shortSessions)
	g := newGroup(t, c)
	leader, blocked := g.stableMember(), g.newMember()
	leader.admit(blocked)
	leader.assign(leader, blocked)

	blocked.sessionMs, blocked.topics = 1500, []string{"a change that starts a rebalance"}
	joined := blocked.beginJoin()
	g.awaitState("PreparingRebalance")
	awaitSessionExpiry(t, c, blocked.sessionMs+100)
	require.Len(t, leader.join().Members, 2)
	joined()

	synced := blocked.beginSync()
	awaitSessionExpiry(t, c, blocked.sessionMs+100)
	leader.assign(leader, blocked)
	require.Equal(t, assignmentOf(blocked), synced().MemberAssignment)
}

// KAFKA-12890.
func TestMemberThatHeartbeatsButNeverSyncsIsEvicted(t *testing.T) {
	m := newGroup(t, shared(t)).newMember()
	m.rebalanceMs = 500
	m.join()
	h.Until(t, "eviction", func() bool { return m.heartbeat() == kerr.UnknownMemberID.Code })
}

func TestHeartbeatTellsWhenToRejoin(t *testing.T) {
	g := newGroup(t, shared(t))
	m := g.stableMember()
	h.RequireCode(t, nil, m.heartbeat())
	joined := g.newMember().beginJoin()
	g.awaitState("PreparingRebalance")
	h.RequireCode(t, kerr.RebalanceInProgress, m.heartbeat())
	m.join()
	joined()
	require.Equal(t, "CompletingRebalance", g.describe().State)
	h.RequireCode(t, nil, m.heartbeat())
	m.generation--
	h.RequireCode(t, kerr.IllegalGeneration, m.heartbeat())
}

func TestMemberTheLeaderLeftOutGetsAnEmptyAssignment(t *testing.T) {
	g := newGroup(t, shared(t))
	leader, omitted := g.stableMember(), g.newMember()
	leader.admit(omitted)
	leader.assign(leader)
	request := &kmsg.SyncGroupRequest{Version: 1, Group: g.name, Generation: omitted.generation, MemberID: omitted.id}
	_, err := omitted.conn.Send(request)
	require.NoError(t, err)
	// kmsg reads null and empty alike, so look at the bytes.
	frame, err := omitted.conn.ReadFrame()
	require.NoError(t, err)
	require.Equal(t, make([]byte, 10), frame[4:], "throttle time, error code and assignment length")
}

func (g *group) staticMember(instanceID string) *member {
	m := g.newMember()
	m.instanceID = &instanceID
	return m
}

// KIP-345.
func TestStaticMemberRestartsWithoutARebalance(t *testing.T) {
	g := newGroup(t, shared(t))
	leader, before, after := g.stableMember(), g.staticMember("one"), g.staticMember("one")
	leader.admit(before)
	leader.assign(leader, before)

	after.join()
	require.NotEqual(t, before.id, after.id)
	require.Equal(t, before.generation, after.generation)
	require.Equal(t, assignmentOf(before), after.beginSync()().MemberAssignment)
	h.RequireCode(t, nil, leader.heartbeat())
	h.RequireCode(t, kerr.FencedInstanceID, before.heartbeat())
}

// KAFKA-9801: the assignment being computed names the old member ID.
func TestStaticMemberRestartingMidRebalanceStartsAnother(t *testing.T) {
	g := newGroup(t, shared(t))
	leader, before, after := g.stableMember(), g.staticMember("one"), g.staticMember("one")
	leader.admit(before)
	leader.admit(after)
	require.Equal(t, before.generation+1, after.generation)
	require.Len(t, g.describe().Members, 2)
}

func TestStableGroupSurvivesARestart(t *testing.T) {
	c := own(t, nil)
	g := newGroup(t, c)
	m := g.stableMember()
	require.NoError(t, c.Nodes[0].Restart())
	g.reconnect()
	m.conn = g.conn
	h.RequireCode(t, nil, m.heartbeat())
	require.Equal(t, assignmentOf(m), m.beginSync()().MemberAssignment)
}
