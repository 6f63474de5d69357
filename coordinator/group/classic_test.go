package group

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// classicClient is a member on the classic protocol, subscribed to "t".
type classicClient struct {
	s          *scenario
	req        kmsg.JoinGroupRequest
	generation int32
	joining    *held[kmsg.JoinGroupResponse]
}

func subscription(owned ...int32) []byte {
	return (&kmsg.ConsumerMemberMetadata{
		Version: 1, Topics: []string{"t"}, OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: "t", Partitions: owned}},
	}).AppendTo(nil)
}

func assignment(partitions ...int32) []byte {
	return (&kmsg.ConsumerMemberAssignment{Version: 1, Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "t", Partitions: partitions}}}).AppendTo(nil)
}

// classic returns a client that joins without first being issued an ID. instanceID may be empty.
func (s *scenario) classic(instanceID string) *classicClient {
	c := &classicClient{s: s, req: kmsg.JoinGroupRequest{
		Version: 3, Group: testGroup, InstanceID: nullIfEmpty(instanceID), ProtocolType: consumerProtocolType,
		SessionTimeoutMillis: int32(sessionTimeout.Milliseconds()), RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription()}},
	}}
	if instanceID != "" {
		c.req.Version = 9
	}
	return c
}

func (c *classicClient) join() *classicClient {
	c.joining = start(c.s, func(req *kmsg.JoinGroupRequest, done func(*kmsg.JoinGroupResponse)) {
		c.s.c.Join(Client{"client", "/host"}, req, done)
	}, &c.req)
	return c
}

// joined takes up the answer to the last join.
func (c *classicClient) joined(want *kerr.Error) *kmsg.JoinGroupResponse {
	c.s.t.Helper()
	resp := c.joining.get(c.s)
	c.s.wantCode(resp.ErrorCode, want)
	c.req.MemberID, c.generation = resp.MemberID, resp.Generation
	return resp
}

func (c *classicClient) sync(assignments map[*classicClient][]byte) *held[kmsg.SyncGroupResponse] {
	return c.startSync(assignments).afterLull(c.s)
}

func (c *classicClient) startSync(assignments map[*classicClient][]byte) *held[kmsg.SyncGroupResponse] {
	req := &kmsg.SyncGroupRequest{Group: testGroup, MemberID: c.req.MemberID, InstanceID: c.req.InstanceID, Generation: c.generation}
	for member, data := range assignments {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: member.req.MemberID, MemberAssignment: data})
	}
	return start(c.s, c.s.c.Sync, req)
}

func (c *classicClient) wantAssigned(partitions ...int32) {
	c.s.t.Helper()
	resp := c.sync(nil).get(c.s)
	c.s.wantCode(resp.ErrorCode, nil)
	c.s.want(resp.MemberAssignment, assignment(partitions...))
}

func (c *classicClient) heartbeat(want *kerr.Error) {
	c.s.t.Helper()
	req := &kmsg.HeartbeatRequest{Group: testGroup, MemberID: c.req.MemberID, InstanceID: c.req.InstanceID, Generation: c.generation}
	c.s.wantCode(ask(c.s, c.s.c.Heartbeat, req).ErrorCode, want)
}

// heartbeatFor keeps the session alive for a while.
func (c *classicClient) heartbeatFor(d time.Duration, want *kerr.Error) {
	c.s.t.Helper()
	for ; d > 0; d -= sessionTimeout / 2 {
		c.heartbeat(want)
		c.s.Advance(min(d, sessionTimeout/2))
	}
}

func (c *classicClient) leave() {
	c.s.t.Helper()
	c.s.wantCode(ask(c.s, c.s.c.Leave, &kmsg.LeaveGroupRequest{Group: testGroup, MemberID: c.req.MemberID}).ErrorCode, nil)
}

// completingPair brings two members to the end of the join phase, with the first as leader.
func (s *scenario) completingPair(instanceA, instanceB string) (a, b *classicClient) {
	s.t.Helper()
	a, b = s.classic(instanceA).join(), s.classic(instanceB)
	a.joined(nil)
	b.join().joining.wantHeld(s)
	s.want(a.join().joined(nil).LeaderID, a.req.MemberID)
	b.joined(nil)
	return a, b
}

// stablePair gives the first member t-0 and t-1, and the second t-2 and t-3.
func (s *scenario) stablePair(instanceA, instanceB string) (a, b *classicClient) {
	s.t.Helper()
	a, b = s.completingPair(instanceA, instanceB)
	a.sync(map[*classicClient][]byte{a: assignment(0, 1), b: assignment(2, 3)})
	b.wantAssigned(2, 3)
	return a, b
}

func TestOnlyTheLeaderSeesMembersAndFollowersWaitForItsAssignment(t *testing.T) {
	s := newScenario(t)
	a, b := s.completingPair("", "")
	s.want([]int{len(a.joining.resp.Members), len(b.joining.resp.Members)}, []int{2, 0})
	waiting := b.sync(nil)
	waiting.wantHeld(s)
	s.want(a.sync(map[*classicClient][]byte{b: []byte("opaque")}).get(s).MemberAssignment, []byte{})
	s.want(string(waiting.get(s).MemberAssignment), "opaque")
	s.want(s.listing(), "classic Stable")
}

func TestJoinFromVersion4FirstGetsAnID(t *testing.T) {
	s := newScenario(t)
	a := s.classic("")
	a.req.Version = 4
	issued := a.join().joined(kerr.MemberIDRequired).MemberID
	if !strings.HasPrefix(issued, "client-") {
		t.Fatalf("member ID %q", issued)
	}
	s.want(a.join().joined(nil).MemberID, issued)
}

func TestAnIssuedIDThatNeverReturnsStopsHoldingUpTheRebalance(t *testing.T) {
	s := newScenario(t)
	ghost := s.classic("")
	ghost.req.Version = 4
	ghost.join().joined(kerr.MemberIDRequired)
	a := s.classic("").join()
	s.Advance(sessionTimeout - time.Millisecond)
	a.joining.wantHeld(s)
	s.Advance(time.Millisecond)
	s.want(len(a.joined(nil).Members), 1)
	ghost.join().joined(kerr.UnknownMemberID)
}

func TestAMemberBlockedInJoinOutlivesItsSessionAndOneThatNeverRejoinsIsDropped(t *testing.T) {
	s := newScenario(t)
	a, b := s.stablePair("", "")
	a.join()
	b.heartbeatFor(rebalanceTimeout, kerr.RebalanceInProgress)
	s.want(len(a.joined(nil).Members), 1)
	b.heartbeat(kerr.UnknownMemberID)
}

func TestALeaderThatHeartbeatsButNeverSyncsIsEvicted(t *testing.T) {
	s := newScenario(t)
	a, b := s.completingPair("", "")
	waiting := b.sync(nil)
	a.heartbeatFor(rebalanceTimeout, nil)
	a.heartbeat(kerr.UnknownMemberID)
	s.wantCode(waiting.get(s).ErrorCode, kerr.RebalanceInProgress)
	s.want(b.join().joined(nil).LeaderID, b.req.MemberID)
}

func TestAFollowerThatNeverSyncsIsEvictedFromAStableGroup(t *testing.T) {
	s := newScenario(t)
	a, b := s.completingPair("", "")
	a.sync(nil)
	for range rebalanceTimeout / time.Second {
		a.heartbeat(nil)
		b.heartbeatFor(time.Second, nil)
	}
	b.heartbeat(kerr.UnknownMemberID)
	a.heartbeat(kerr.RebalanceInProgress)
}

func TestASilentMemberExpiresAndTheLastLeavesTheGroupEmpty(t *testing.T) {
	s := newScenario(t)
	a, b := s.stablePair("", "")
	a.heartbeatFor(sessionTimeout, nil)
	b.heartbeat(kerr.UnknownMemberID)
	a.heartbeat(kerr.RebalanceInProgress)
	a.leave()
	s.failOver()
	s.want(s.listing(), "classic Empty")
	s.want(s.classic("").join().joined(nil).Generation, a.generation+2)
}

func TestAStaticMemberRestartsWithoutARebalanceAndFencesItsFormerSelf(t *testing.T) {
	s := newScenario(t)
	a, b := s.stablePair("a", "b")
	restarted := s.classic("b").join()
	s.want(restarted.joined(nil).Generation, b.generation)
	s.failOver()
	restarted.wantAssigned(2, 3)
	a.heartbeat(nil)
	b.heartbeat(kerr.FencedInstanceID)
	b.join().joined(kerr.FencedInstanceID)
}

func TestARestartedStaticLeaderDoesNotAssign(t *testing.T) {
	s := newScenario(t)
	s.stablePair("a", "b")
	modern := s.classic("a").join().joined(nil)
	s.want([]any{modern.LeaderID == modern.MemberID, modern.SkipAssignment, len(modern.Members)}, []any{true, true, 2})
	old := s.classic("a")
	old.req.Version = 8
	resp := old.join().joined(nil)
	s.want([]any{resp.LeaderID, len(resp.Members)}, []any{modern.MemberID, 0})
}

func TestAStaticRestartWhileCompletingStartsAnotherRebalance(t *testing.T) {
	s := newScenario(t)
	a, b := s.completingPair("a", "b")
	waiting := b.sync(nil)
	restarted := s.classic("b").join()
	s.wantCode(waiting.get(s).ErrorCode, kerr.FencedInstanceID)
	a.heartbeat(kerr.RebalanceInProgress)
	a.join()
	s.want(restarted.joined(nil).Generation, b.generation+1)
}

func TestAnAdministratorRemovesAStaticMemberByInstanceID(t *testing.T) {
	s := newScenario(t)
	a, _ := s.stablePair("a", "b")
	resp := ask(s, s.c.Leave, &kmsg.LeaveGroupRequest{Version: 3, Group: testGroup, Members: []kmsg.LeaveGroupRequestMember{
		{InstanceID: new("b")}, {InstanceID: new("c")}, {MemberID: "old", InstanceID: new("a")},
	}})
	for i, want := range []*kerr.Error{nil, kerr.UnknownMemberID, kerr.FencedInstanceID} {
		s.wantCode(resp.Members[i].ErrorCode, want)
	}
	a.heartbeat(kerr.RebalanceInProgress)
}

func TestAFailedWriteLeavesAssignmentsAndStaticMembersAsTheyWere(t *testing.T) {
	s := newScenario(t)
	a, b := s.stablePair("a", "b")
	s.Log.AppendErr = kerr.NotEnoughReplicas
	s.classic("b").join().joined(kerr.CoordinatorNotAvailable)
	b.heartbeat(nil)

	a.join()
	b.join().joined(nil)
	a.joined(nil)
	waiting := b.sync(nil)
	s.wantCode(a.sync(map[*classicClient][]byte{b: assignment(0)}).get(s).ErrorCode, kerr.CoordinatorNotAvailable)
	s.wantCode(waiting.get(s).ErrorCode, kerr.CoordinatorNotAvailable)
	s.want(s.listing(), "classic PreparingRebalance")
}

func TestANewCoordinatorKeepsTheGroupAndTheOldOneReleasesItsWaiters(t *testing.T) {
	s := newScenario(t)
	a, b := s.stablePair("", "")
	newcomer := s.classic("").join()
	s.failOver()
	newcomer.joined(kerr.NotCoordinator)
	a.wantAssigned(0, 1)
	a.heartbeatFor(sessionTimeout, nil)
	b.heartbeat(kerr.UnknownMemberID)
}

func TestTheFirstRebalanceWaitsWhileMembersKeepArriving(t *testing.T) {
	s := newScenario(t, "group.initial.rebalance.delay.ms=3000")
	a := s.classic("").join()
	s.Advance(2 * time.Second)
	s.classic("").join()
	s.Advance(3 * time.Second)
	a.joining.wantHeld(s)
	s.Advance(time.Second)
	s.want(len(a.joined(nil).Members), 2)
}

func TestMembersVoteAmongTheProtocolsTheyAllSupport(t *testing.T) {
	s := newScenario(t, "group.initial.rebalance.delay.ms=1")
	offer := func(names ...string) *classicClient {
		c := s.classic("")
		c.req.ProtocolType, c.req.Protocols = "connect", nil
		for _, name := range names {
			c.req.Protocols = append(c.req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: []byte(name)})
		}
		return c.join()
	}
	leader := offer("x", "y", "z")
	offer("x", "z", "y", "y")
	offer("z", "y")
	offer("x").joined(kerr.InconsistentGroupProtocol)
	s.Advance(time.Second)
	resp := leader.joined(nil)
	s.want([]string{*resp.Protocol, string(resp.Members[2].ProtocolMetadata)}, []string{"z", "z"})
}

func TestBadJoinsAreRefused(t *testing.T) {
	s := newScenario(t, "group.max.size=2")
	for want, spoil := range map[*kerr.Error]func(*kmsg.JoinGroupRequest){
		kerr.InvalidGroupID:            func(r *kmsg.JoinGroupRequest) { r.Group = "" },
		kerr.InvalidSessionTimeout:     func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 5999 },
		kerr.InconsistentGroupProtocol: func(r *kmsg.JoinGroupRequest) { r.Protocols = nil },
		kerr.UnknownMemberID:           func(r *kmsg.JoinGroupRequest) { r.MemberID = "stranger" },
		kerr.InvalidRequest:            func(r *kmsg.JoinGroupRequest) { r.InstanceID = new(strings.Repeat("i", 1<<15)) },
	} {
		c := s.classic("")
		spoil(&c.req)
		c.join().joined(want)
	}
	s.want(s.listing(), "absent")
	a, _ := s.stablePair("", "")
	s.classic("").join().joined(kerr.GroupMaxSizeReached)
	a.heartbeat(nil)
}
