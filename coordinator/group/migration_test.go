package group

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// rejoinOwning joins as a cooperative consumer that still holds some partitions.
func (c *classicClient) rejoinOwning(partitions ...int32) {
	c.s.t.Helper()
	c.heartbeat(kerr.RebalanceInProgress)
	c.req.Protocols[0].Metadata = subscription(partitions...)
	c.s.want(c.join().joined(nil).LeaderID, "")
}

func TestALiveGroupMigratesToTheConsumerProtocolAndBack(t *testing.T) {
	s := newScenario(t)
	old := s.classic("").join()
	old.joined(nil)
	old.sync(map[*classicClient][]byte{old: assignment(0, 1, 2, 3)})
	s.wantCode(s.commit(old.req.MemberID, old.generation, 5), nil)

	modern := s.consumer("modern")
	modern.wantOwns()
	s.failOver()
	s.wantCode(s.commit(old.req.MemberID, old.generation, 6), nil)
	old.rejoinOwning(0, 1, 2, 3)
	old.wantAssigned(0, 1)
	modern.wantOwns()
	old.rejoinOwning(0, 1)
	old.wantAssigned(0, 1)
	modern.wantOwns(2, 3)
	old.heartbeat(nil)
	s.want(s.listing(), "consumer Stable")

	modern.leave(leaveEpoch)
	s.want(s.listing(), "classic PreparingRebalance")
	s.wantCode(s.commit(old.req.MemberID, old.generation, 7), nil)
	old.heartbeat(kerr.RebalanceInProgress)
	s.want(old.join().joined(nil).LeaderID, old.req.MemberID)
	old.sync(map[*classicClient][]byte{old: assignment(0, 1, 2, 3)})
	s.failOver()
	s.want([]string{s.listing(), s.offsets()}, []string{"classic Stable", "t-0=7"})
}

func TestAClassicMemberJoinsAConsumerGroupAndWaitsForReleasedPartitions(t *testing.T) {
	s := newScenario(t)
	modern := s.consumer("a").beat(nil)
	old := s.classic("")
	old.req.Version = 9
	old.join().joined(kerr.MemberIDRequired)
	old.join().joined(nil)
	s.wantCode(old.sync(nil).get(s).ErrorCode, nil)
	old.heartbeat(nil)
	modern.beat(nil).wantOwns(0, 1)
	old.rejoinOwning()
	old.wantAssigned(2, 3)
	s.Advance(sessionTimeout)
	modern.wantOwns(0, 1, 2, 3)
}

func TestAStaticMemberChangesProtocolAcrossRestarts(t *testing.T) {
	s := newScenario(t)
	a, b := s.stablePair("a", "b")
	s.staticConsumer("b2", "b").wantOwns(2, 3)
	b.heartbeat(kerr.FencedInstanceID)
	back := s.classic("b").join()
	s.want(s.listing(), "classic PreparingRebalance")
	a.join().joined(nil)
	back.joined(nil)
}

func TestMembersHeldInARebalanceAreReleasedByAnUpgrade(t *testing.T) {
	s := newScenario(t)
	a, _ := s.stablePair("", "")
	a.join()
	s.consumer("modern").wantOwns()
	a.joined(kerr.RebalanceInProgress)
	a.join().joined(nil)
}

func TestAnEmptyGroupChangesKindWhateverThePolicyAndALiveOneObeysIt(t *testing.T) {
	s := newScenario(t, "group.consumer.migration.policy=disabled")
	a, b := s.stablePair("", "")
	s.wantCode(s.commit(a.req.MemberID, a.generation, 1), nil)
	modern := s.consumer("modern").beat(kerr.GroupIDNotFound)
	a.leave()
	b.leave()
	modern.wantOwns(0, 1, 2, 3)
	s.failOver()
	s.classic("").join().joined(kerr.InconsistentGroupProtocol)
	modern.leave(leaveEpoch)
	s.stablePair("", "")
	s.failOver()
	s.want([]string{s.listing(), s.offsets()}, []string{"classic Stable", "t-0=1"})
}

func TestAGroupThatIsNotMadeOfPlainConsumersIsNotUpgraded(t *testing.T) {
	for protocolType, assigned := range map[string][]byte{
		"connect":            nil,
		consumerProtocolType: (&kmsg.ConsumerMemberAssignment{UserData: []byte("tasks")}).AppendTo(nil),
	} {
		s := newScenario(t)
		worker := s.classic("")
		worker.req.ProtocolType = protocolType
		worker.join().joined(nil)
		worker.sync(map[*classicClient][]byte{worker: assigned})
		s.consumer("modern").beat(kerr.GroupIDNotFound)
		worker.heartbeat(nil)
	}
}

func TestAChangeOfKindThatNoMemberCompletesDoesNotShortenRetention(t *testing.T) {
	t.Run("to classic", func(t *testing.T) {
		s := newScenario(t)
		a := s.consumer("a").beat(nil)
		s.wantCode(s.commit("a", a.epoch, 1), nil)
		s.Now = s.Now.Add(retention)
		a.leave(leaveEpoch)
		visitor := s.classic("")
		visitor.req.Version = 9
		visitor.join().joined(kerr.MemberIDRequired)
		s.failOver()
		s.Advance(sweepInterval)
		s.want(s.offsets(), "t-0=1")
	})
	t.Run("to consumer", func(t *testing.T) {
		s := newScenario(t, smallLimit)
		a, b := s.stablePair("", "")
		s.wantCode(s.commit(a.req.MemberID, a.generation, 1), nil)
		s.Now = s.Now.Add(retention)
		a.leave()
		b.leave()
		visitor := s.consumer("a")
		visitor.req.RackID = new(strings.Repeat("r", 30_000))
		visitor.beat(kerr.GroupMaxSizeReached)
		s.Advance(sweepInterval)
		s.want(s.offsets(), "t-0=1")
	})
}
