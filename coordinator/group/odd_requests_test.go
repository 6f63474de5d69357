package group

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// meddler sends well-formed requests of both protocols that obey neither, in the name of real members.
type meddler struct {
	*scenario
	random     *rand.Rand
	unanswered int
}

func oneOf[T any](m *meddler, choices ...T) T { return choices[m.random.IntN(len(choices))] }

func counted[R any](m *meddler) func(R) {
	m.unanswered++
	return func(R) { m.unanswered-- }
}

// identity is mostly a present member's, and sometimes partly wrong.
func (m *meddler) identity() (id string, instanceID *string, epoch int32) {
	m.Submit(func(s *Shard) error {
		switch g := s.groups[testGroup]; {
		case g != nil && g.consumer != nil && len(g.consumer.members) > 0:
			member := oneOf(m, sortedValues(g.consumer.members)...)
			id, instanceID, epoch = member.id, nullIfEmpty(member.instanceID), member.epoch
		case g != nil && g.classic != nil && len(g.classic.members) > 0:
			member := oneOf(m, sortedValues(g.classic.members)...)
			id, instanceID, epoch = member.id, member.instanceID, g.classic.generation
		}
		return nil
	})
	if m.random.IntN(4) == 0 {
		id = oneOf(m, "", "", "a", "b")
	}
	if m.random.IntN(5) == 0 {
		instanceID = oneOf(m, nil, nil, new(""), new("i"), new("j"))
	}
	if m.random.IntN(6) == 0 {
		epoch = oneOf(m, -2, -1, 0, 0, epoch-1)
	}
	return id, instanceID, epoch
}

func (m *meddler) step() {
	id, instanceID, epoch := m.identity()
	timeout := oneOf[int32](m, 60_000, 60_000, 60_000, 5000, 0, -7)
	switch m.random.IntN(16) {
	case 0, 1, 2, 3, 4:
		req := m.classic("").req
		req.Version, req.MemberID, req.InstanceID, req.RebalanceTimeoutMillis = oneOf[int16](m, 0, 3, 5, 9), id, instanceID, timeout
		req.Protocols = append(req.Protocols[:oneOf(m, 1, 1, 1, 0)], kmsg.JoinGroupRequestProtocol{
			Name: oneOf(m, "range", "sticky", ""), Metadata: oneOf(m, subscription(0, 1), subscription(-1, 99), subscription(), nil),
		})
		m.c.Join(Client{}, &req, counted[*kmsg.JoinGroupResponse](m))
	case 5, 6, 7:
		other, _, _ := m.identity()
		m.c.Sync(&kmsg.SyncGroupRequest{Group: testGroup, MemberID: id, InstanceID: instanceID, Generation: epoch,
			GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{
				{MemberID: id, MemberAssignment: assignment(0, 1)},
				{MemberID: other, MemberAssignment: oneOf(m, assignment(1, 2), assignment(-1, 99, 99), nil)},
			}}, counted[*kmsg.SyncGroupResponse](m))
	case 8:
		m.c.Heartbeat(&kmsg.HeartbeatRequest{Group: testGroup, MemberID: id, InstanceID: instanceID, Generation: epoch}, counted[*kmsg.HeartbeatResponse](m))
	case 9:
		leaver := kmsg.LeaveGroupRequestMember{MemberID: id, InstanceID: instanceID}
		m.c.Leave(&kmsg.LeaveGroupRequest{Version: 5, Group: testGroup, Members: []kmsg.LeaveGroupRequestMember{leaver, leaver}}, counted[*kmsg.LeaveGroupResponse](m))
	case 10, 11, 12:
		m.c.ConsumerHeartbeat(Client{}, &kmsg.ConsumerGroupHeartbeatRequest{
			Group: testGroup, MemberID: id, InstanceID: instanceID, MemberEpoch: epoch, RebalanceTimeoutMillis: timeout,
			SubscribedTopicNames: oneOf(m, []string{"t"}, []string{"", "t", "t"}, []string{}, nil),
			SubscribedTopicRegex: oneOf(m, nil, nil, new(""), new("t.*")), ServerAssignor: oneOf(m, nil, new("range")),
			Topics: oneOf(m, nil, []kmsg.ConsumerGroupHeartbeatRequestTopic{}, []kmsg.ConsumerGroupHeartbeatRequestTopic{}),
		}, counted[*kmsg.ConsumerGroupHeartbeatResponse](m))
	case 13:
		m.Advance(oneOf(m, time.Millisecond, 4*time.Second, 11*time.Second))
	case 14:
		m.c.DescribeGroups(&kmsg.DescribeGroupsRequest{Groups: []string{testGroup}}, counted[*kmsg.DescribeGroupsResponse](m))
		m.c.DescribeConsumerGroups(&kmsg.ConsumerGroupDescribeRequest{Groups: []string{testGroup}}, counted[*kmsg.ConsumerGroupDescribeResponse](m))
		m.c.DeleteGroups(&kmsg.DeleteGroupsRequest{Groups: []string{testGroup}}, counted[*kmsg.DeleteGroupsResponse](m))
		m.send(m.commitRequest(id, epoch, "t", 0, 1))
	default:
		if m.random.IntN(2) == 0 {
			m.Log.AppendErr = nil
			m.failOver()
		}
	}
	m.Commit()
	m.Log.AppendErr = nil
	if m.random.IntN(12) == 0 {
		m.Log.AppendErr = kerr.NotEnoughReplicas
	}
}

func TestRequestsThatObeyNoProtocolAreAllAnsweredAndLeaveNothingBehind(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &meddler{scenario: newScenario(t, fmt.Sprint("group.initial.rebalance.delay.ms=", seed%2*3000)), random: rand.New(rand.NewPCG(seed, 0))}
			for range 200 {
				m.step()
			}
			m.Log.AppendErr = nil
			m.Advance(2 * sweepInterval)
			m.want(m.unanswered, 0)
			m.deleteGroup()
			m.want([]any{m.listing(), m.c.memory.Load()}, []any{"absent", 0})
			m.Reload()
			m.want(m.listing(), "absent")
		})
	}
}
