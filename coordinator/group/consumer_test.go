package group

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/metadata"
)

const consumerSession = 45 * time.Second

// consumerClient is a member on the consumer protocol. It sends every field, and owns what it was last told to.
type consumerClient struct {
	s     *scenario
	req   kmsg.ConsumerGroupHeartbeatRequest
	epoch int32
	owned partitionSet
	last  *kmsg.ConsumerGroupHeartbeatResponse
}

func (s *scenario) consumer(id string) *consumerClient {
	return &consumerClient{s: s, req: kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: testGroup, MemberID: id, SubscribedTopicNames: []string{"t"}, RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
	}}
}

func (s *scenario) staticConsumer(id, instanceID string) *consumerClient {
	c := s.consumer(id)
	c.req.InstanceID = &instanceID
	return c
}

func (s *scenario) heartbeat(req *kmsg.ConsumerGroupHeartbeatRequest) *kmsg.ConsumerGroupHeartbeatResponse {
	s.t.Helper()
	return ask(s, func(req *kmsg.ConsumerGroupHeartbeatRequest, done func(*kmsg.ConsumerGroupHeartbeatResponse)) {
		s.c.ConsumerHeartbeat(Client{"client", "/host"}, req, done)
	}, req)
}

// send heartbeats without acting on the answer, as if it were lost.
func (c *consumerClient) send() *kmsg.ConsumerGroupHeartbeatResponse {
	req := c.req
	req.MemberEpoch, req.Topics = c.epoch, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	for topic, slots := range c.owned.byTopic() {
		req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: topic, Partitions: slots.indexes()})
	}
	return c.s.heartbeat(&req)
}

func (c *consumerClient) obey(resp *kmsg.ConsumerGroupHeartbeatResponse) {
	var slots []slot
	for _, topic := range resp.Assignment.Topics {
		slots = appendSlots(slots, topic.TopicID, topic.Partitions, 0)
	}
	c.epoch, c.owned, c.last = resp.MemberEpoch, newPartitionSet(slots), resp
}

func (c *consumerClient) beat(want *kerr.Error) *consumerClient {
	c.s.t.Helper()
	resp := c.send()
	if c.s.wantCode(resp.ErrorCode, want); want == nil {
		c.obey(resp)
	}
	return c
}

func (c *consumerClient) wantOwns(partitions ...int32) {
	c.s.t.Helper()
	c.s.want(c.beat(nil).owned.indexes(), partitions)
}

func (c *consumerClient) leave(epoch int32) {
	c.s.t.Helper()
	c.epoch, c.owned = epoch, nil
	resp := c.send()
	c.s.wantCode(resp.ErrorCode, nil)
	c.s.want(resp.MemberEpoch, epoch)
}

// settle gives the first client t-0 and t-1, and the second t-2 and t-3.
func (s *scenario) settle(a, b *consumerClient) {
	s.t.Helper()
	a.wantOwns(0, 1, 2, 3)
	b.wantOwns()
	a.wantOwns(0, 1)
	a.wantOwns(0, 1)
	b.wantOwns(2, 3)
	s.want(s.listing(), "consumer Stable")
}

func TestAPartitionMovesOnlyAfterItsOwnerReportsItReleased(t *testing.T) {
	s := newScenario(t)
	a, b := s.consumer("a"), s.consumer("b")
	a.wantOwns(0, 1, 2, 3)
	b.wantOwns()
	revocation := a.send()
	s.want(revocation.MemberEpoch, a.epoch)
	a.send() // still holding all four
	s.failOver()
	b.wantOwns()
	s.want(s.listing(), "consumer Reconciling")
	a.obey(revocation)
	a.wantOwns(0, 1)
	b.wantOwns(2, 3)
	s.want(a.epoch, b.epoch)
}

func TestAnOwnerThatNeverReleasesIsRemovedAtItsRebalanceTimeout(t *testing.T) {
	s := newScenario(t)
	a, b := s.consumer("a").beat(nil), s.consumer("b").beat(nil)
	a.send()
	s.failOver()
	for range 2 {
		a.send()
		b.wantOwns()
		s.Advance(rebalanceTimeout / 2)
	}
	b.wantOwns(0, 1, 2, 3)
	a.beat(kerr.UnknownMemberID)
}

func TestThePreviousEpochIsAcceptedOnlyAsALostResponse(t *testing.T) {
	s := newScenario(t)
	a, b := s.consumer("a"), s.consumer("b")
	a.wantOwns(0, 1, 2, 3)
	zombie := *a
	s.settle(a, b)
	zombie.beat(kerr.FencedMemberEpoch) // the previous epoch, but with partitions it has lost

	b.leave(leaveEpoch)
	s.want(a.send().MemberEpoch, a.epoch+1)
	terse := s.heartbeat(&kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: testGroup, MemberID: "a", MemberEpoch: a.epoch, RebalanceTimeoutMillis: -1})
	s.wantCode(terse.ErrorCode, kerr.FencedMemberEpoch)
	a.wantOwns(0, 1, 2, 3)

	for _, wrong := range []int32{a.epoch + 1, a.epoch - 2} {
		zombie.epoch = wrong
		zombie.beat(kerr.FencedMemberEpoch)
	}
	rejoined := s.consumer("a")
	rejoined.wantOwns(0, 1, 2, 3)
	s.want(rejoined.epoch, a.epoch)
}

func TestOnlyAFullHeartbeatIsSentAnUnchangedAssignment(t *testing.T) {
	s := newScenario(t)
	a := s.consumer("a").beat(nil)
	_, end := s.Log.Bounds()
	terse := s.heartbeat(&kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: testGroup, MemberID: "a", MemberEpoch: a.epoch, RebalanceTimeoutMillis: -1})
	s.want([]any{terse.ErrorCode, terse.Assignment == nil, a.send().Assignment == nil}, []any{0, true, false})
	_, after := s.Log.Bounds()
	s.want(after, end)
}

func TestAStaticMembersPartitionsWaitForItsReturn(t *testing.T) {
	s := newScenario(t)
	a, b := s.consumer("a"), s.staticConsumer("b", "instance")
	s.settle(a, b)
	epoch, successor := a.epoch, s.staticConsumer("b2", "instance")
	successor.beat(kerr.UnreleasedInstanceID)
	zombie := *b
	b.leave(staticLeaveEpoch)
	s.failOver()
	s.Advance(consumerSession / 2)
	a.wantOwns(0, 1)
	successor.wantOwns(2, 3)
	s.want([]int32{a.beat(nil).epoch, successor.epoch}, []int32{epoch, epoch})
	zombie.beat(kerr.FencedInstanceID)

	successor.leave(staticLeaveEpoch)
	s.Advance(consumerSession / 2)
	a.wantOwns(0, 1)
	s.Advance(consumerSession / 2)
	a.wantOwns(0, 1, 2, 3)
}

func TestAnOlderEpochCommitsOnlyPartitionsHeldEverSince(t *testing.T) {
	s := newScenario(t)
	a, b := s.consumer("a").beat(nil), s.consumer("b")
	first := a.epoch
	commit := func(epoch, partition int32) int16 { return s.send(s.commitRequest("a", epoch, "t", partition, 1)) }
	s.settle(a, b)
	s.wantCode(commit(first, 0), nil)
	s.wantCode(commit(first, 3), kerr.StaleMemberEpoch) // given away
	b.leave(leaveEpoch)
	a.wantOwns(0, 1, 2, 3)
	s.failOver()
	s.wantCode(commit(first, 0), nil)
	s.wantCode(commit(first, 3), kerr.StaleMemberEpoch) // regained later
	s.wantCode(commit(a.epoch, 3), nil)
	s.wantCode(commit(a.epoch+1, 0), kerr.StaleMemberEpoch)
	s.wantCode(s.commit("", -1, 1), kerr.UnknownMemberID)

	old := s.commitRequest("a", a.epoch, "t", 0, 1)
	old.Version = 8
	s.wantCode(s.send(old), kerr.UnsupportedVersion)
	transactional := s.commitRequest("a", first, "t", 3, 1)
	transactional.Version, transactional.Transaction = 5, &Transaction{ProducerID: 7}
	s.wantCode(s.send(transactional), kerr.IllegalGeneration)
}

func TestAssignmentsFollowTopicsAndPatterns(t *testing.T) {
	s := newScenario(t)
	a := s.consumer("a")
	a.req.SubscribedTopicNames, a.req.SubscribedTopicRegex = []string{}, new("u|u-.*")
	a.wantOwns()
	s.setTopic("xu", 1)
	epoch := a.epoch
	s.want(a.beat(nil).epoch, epoch)
	s.setTopic("u-1", 1)
	a.wantOwns(0)
	s.setTopic("u-1", 2)
	s.failOver()
	a.wantOwns(0, 1)
	s.deleteTopic("u-1")
	a.wantOwns()
	a.req.SubscribedTopicNames, a.req.SubscribedTopicRegex = []string{"t"}, new("")
	a.wantOwns(0, 1, 2, 3)
}

func TestMembersChooseTheAssignor(t *testing.T) {
	s := newScenario(t)
	b := s.consumer("b").beat(nil)
	a := s.consumer("a")
	a.req.ServerAssignor = new("range")
	a.wantOwns()
	b.wantOwns(2, 3)
	described := ask(s, s.c.DescribeConsumerGroups, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{testGroup}}).Groups[0]
	s.want([]any{described.AssignorName, described.Members[0].TargetAssignment.TopicPartitions[0].Partitions}, "[range [0 1]]")
}

func TestGroupSettingsSetTheSessionAndTheCalmHeartbeatInterval(t *testing.T) {
	s := newScenario(t)
	s.edit(func(d *metadata.Draft) {
		d.SetGroupConfigs(testGroup, map[string]string{"consumer.session.timeout.ms": "50000", "consumer.heartbeat.interval.ms": "7000"})
	})
	a := s.consumer("a").beat(nil)
	s.want(a.last.HeartbeatIntervalMillis, hurriedInterval.Milliseconds())
	s.Advance(49 * time.Second)
	s.want(a.beat(nil).last.HeartbeatIntervalMillis, 7000)
	s.Advance(50 * time.Second)
	a.beat(kerr.UnknownMemberID)
}

func TestAHugeGroupComputesOneTargetForACrowd(t *testing.T) {
	s := newScenario(t)
	s.setTopic("t", 10_000)
	a := s.consumer("a").beat(nil)
	b, c := s.consumer("b").beat(nil), s.consumer("c").beat(nil)
	s.want([]any{s.listing(), b.epoch}, []any{"consumer Assigning", a.epoch})
	s.Advance(time.Second)
	a.beat(nil).beat(nil)
	s.want([]int{len(a.owned), len(b.beat(nil).owned), len(c.beat(nil).owned)}, []int{3334, 3333, 3333})
}

func TestBadHeartbeatsAreRefused(t *testing.T) {
	s := newScenario(t, "group.consumer.max.size=1")
	for want, spoil := range map[*kerr.Error]func(*consumerClient){
		kerr.InvalidRequest:           func(c *consumerClient) { c.req.SubscribedTopicNames = nil },
		kerr.UnsupportedAssignor:      func(c *consumerClient) { c.req.ServerAssignor = new("sticky") },
		kerr.InvalidRegularExpression: func(c *consumerClient) { c.req.SubscribedTopicRegex = new("(") },
		kerr.GroupIDNotFound:          func(c *consumerClient) { c.epoch = 3 },
	} {
		c := s.consumer("a")
		spoil(c)
		c.beat(want)
	}
	s.want(s.listing(), "absent")
	s.consumer("a").beat(nil)
	s.consumer("b").beat(kerr.GroupMaxSizeReached)
	newScenario(t, "group.coordinator.rebalance.protocols=classic").consumer("a").beat(kerr.UnsupportedVersion)
}
