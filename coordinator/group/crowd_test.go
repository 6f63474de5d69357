package group

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *scenario) startJoining(id string) *held[kmsg.ConsumerGroupHeartbeatResponse] {
	req := s.consumer(id).req
	req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	return start(s, func(req *kmsg.ConsumerGroupHeartbeatRequest, done func(*kmsg.ConsumerGroupHeartbeatResponse)) {
		s.c.ConsumerHeartbeat(Client{}, req, done)
	}, &req)
}

// askForID makes a newcomer's first JoinGroup.
func (s *scenario) askForID() *classicClient {
	c := s.classic("")
	c.req.Version = 9
	c.join().joined(kerr.MemberIDRequired)
	return c
}

func TestConsumersThatArriveTogetherGetTheirOwnPartitionsInTheirFirstAnswer(t *testing.T) {
	s := newScenario(t)
	var answers []*held[kmsg.ConsumerGroupHeartbeatResponse]
	for i := range 4 {
		answers = append(answers, s.startJoining(fmt.Sprint(i)))
		s.Advance(lullPerNewcomer - time.Microsecond)
	}
	answers[0].wantHeld(s)
	s.Advance(longestLull)
	var shares []string
	for _, answer := range answers {
		shares = append(shares, fmt.Sprint(answer.get(s).Assignment.Topics[0].Partitions))
	}
	s.want(slices.Sorted(slices.Values(shares)), "[[0] [1] [2] [3]]")
	s.want(s.listing(), "consumer Stable")
	s.failOver()
}

func TestALoneMemberWaitsOnlyAMillisecond(t *testing.T) {
	s := newScenario(t)
	joining := s.startJoining("a")
	s.Advance(time.Millisecond)
	s.want(joining.get(s).Assignment.Topics[0].Partitions, []int{0, 1, 2, 3})

	s = newScenario(t)
	a := s.askForID()
	a.join().joined(nil)
	syncing := a.startSync(map[*classicClient][]byte{a: assignment(0)})
	s.Advance(time.Millisecond)
	s.want(syncing.get(s).MemberAssignment, assignment(0))
}

func TestAnEndlessCrowdIsLetInAfterTheLongestGathering(t *testing.T) {
	s := newScenario(t)
	joining := s.startJoining("first")
	for i := range 2 * longestGathering / time.Millisecond {
		joining.wantHeld(s)
		s.startJoining(fmt.Sprint(i))
		s.Advance(time.Millisecond / 2)
	}
	s.wantCode(joining.get(s).ErrorCode, nil)

	s = newScenario(t)
	a := s.askForID()
	a.join().joined(nil)
	syncing := a.startSync(nil)
	for range 2 * longestGathering / time.Millisecond {
		syncing.wantHeld(s)
		s.askForID()
		s.Advance(time.Millisecond / 2)
	}
	s.wantCode(syncing.get(s).ErrorCode, nil)
}

func TestAClassicMemberHearsOfACloseFollowerWithoutAHeartbeat(t *testing.T) {
	s := newScenario(t)
	a := s.askForID()
	a.join().joined(nil)
	syncing := a.startSync(map[*classicClient][]byte{a: assignment(0, 1, 2, 3)})
	s.Advance(lullPerNewcomer / 2)
	b := s.askForID().join()
	s.wantCode(syncing.get(s).ErrorCode, kerr.RebalanceInProgress)

	s.want(len(a.join().joined(nil).Members), 2)
	b.joined(nil)
	s.Advance(longestGathering)
	s.want(s.listing(), "classic CompletingRebalance") // The first assignment is forgotten.
	a.sync(map[*classicClient][]byte{a: assignment(0, 1), b: assignment(2, 3)})
	b.wantAssigned(2, 3)
}

func TestMembersThatWaitForALullAreSentToTheNextCoordinator(t *testing.T) {
	s := newScenario(t)
	joining := s.startJoining("a")
	s.Reload()
	s.wantCode(joining.get(s).ErrorCode, kerr.NotCoordinator)
	s.want(s.listing(), "absent")

	a := s.askForID()
	a.join().joined(nil)
	syncing := a.startSync(nil)
	s.Reload()
	s.wantCode(syncing.get(s).ErrorCode, kerr.NotCoordinator)
}
