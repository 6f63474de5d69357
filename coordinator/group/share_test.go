package group

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/metadata"
)

type progressRun = kmsg.WriteShareGroupStateRequestTopicPartitionStateBatch

func (s *scenario) shareBeat(member string, epoch int32) *kmsg.ShareGroupHeartbeatResponse {
	return ask(s, func(req *kmsg.ShareGroupHeartbeatRequest, done func(*kmsg.ShareGroupHeartbeatResponse)) {
		s.c.ShareHeartbeat(Client{}, req, done)
	},
		&kmsg.ShareGroupHeartbeatRequest{GroupID: testGroup, MemberID: member, MemberEpoch: epoch, SubscribedTopicNames: []string{"t"}})
}

func (s *scenario) claim(leaderEpoch int32) kmsg.ReadShareGroupStateResponseTopicPartition {
	return ask(s, s.c.ClaimProgress, &kmsg.ReadShareGroupStateRequest{GroupID: testGroup, Topics: []kmsg.ReadShareGroupStateRequestTopic{{
		TopicID: s.image.Topic("t").ID, Partitions: []kmsg.ReadShareGroupStateRequestTopicPartition{{LeaderEpoch: leaderEpoch}},
	}}}).Topics[0].Partitions[0]
}

func (s *scenario) progressRequest(stateEpoch int32, sequence uint64, start int64, runs ...progressRun) *kmsg.WriteShareGroupStateRequest {
	req := &kmsg.WriteShareGroupStateRequest{GroupID: testGroup, Topics: []kmsg.WriteShareGroupStateRequestTopic{{
		TopicID: s.image.Topic("t").ID, Partitions: []kmsg.WriteShareGroupStateRequestTopicPartition{{StateEpoch: stateEpoch, StartOffset: start, StateBatches: runs}},
	}}}
	req.UnknownTags.Set(SequenceTag, binary.BigEndian.AppendUint64(nil, sequence))
	return req
}

func (s *scenario) write(stateEpoch int32, sequence uint64, start int64, runs ...progressRun) int16 {
	return ask(s, s.c.WriteProgress, s.progressRequest(stateEpoch, sequence, start, runs...)).Topics[0].Partitions[0].ErrorCode
}

// starts lists each partition's start offset, and that plus what is settled after it.
func (s *scenario) starts() (listed []string) {
	req := &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: testGroup}}}
	for _, topic := range ask(s, s.c.DescribeShareOffsets, req).Groups[0].Topics {
		for _, p := range topic.Partitions {
			listed = append(listed, fmt.Sprint(p.StartOffset, "/", p.Lag))
		}
	}
	return listed
}

func TestOnlyTheLatestClaimAndItsLatestWriteCount(t *testing.T) {
	s := newScenario(t)
	s.wantCode(s.claim(0).ErrorCode, kerr.InvalidRequest)
	s.shareBeat("a", joinEpoch)
	old := s.claim(0).StateEpoch
	s.wantCode(s.write(old, 2, 5, progressRun{FirstOffset: 5, LastOffset: 6, DeliveryCount: 2}, progressRun{FirstOffset: 7, LastOffset: 9, DeliveryState: Settled}), nil)
	s.wantCode(s.write(old, 1, 3), nil)
	s.failOver()
	s.want(s.starts(), "[5/8 -1/-1 -1/-1 -1/-1]")

	claimed := s.claim(1)
	s.want(claimed.StateBatches[0], storedRun{FirstOffset: 5, LastOffset: 6, DeliveryCount: 2})
	s.wantCode(s.write(old, 3, 10), kerr.FencedStateEpoch)
	s.wantCode(s.write(old, 4, Unchanged), kerr.FencedStateEpoch)
	s.wantCode(s.write(claimed.StateEpoch, 1, 7), nil)

	topic := *s.image.Topic("t")
	topic.Partitions = slices.Repeat([]*metadata.Partition{{LeaderEpoch: 1}}, 4)
	s.edit(func(d *metadata.Draft) { d.SetTopic(topic) })
	s.wantCode(s.claim(0).ErrorCode, kerr.FencedLeaderEpoch)
}

func TestProgressIsConfirmedOnlyOnceCommitted(t *testing.T) {
	s := newScenario(t)
	s.shareBeat("a", joinEpoch)
	var answer *kmsg.WriteShareGroupStateResponse
	s.c.WriteProgress(s.progressRequest(s.claim(0).StateEpoch, 1, 9), func(resp *kmsg.WriteShareGroupStateResponse) { answer = resp })
	s.want(answer == nil, true)
	s.Log.DropUncommitted()
	s.Reload()
	s.wantCode(answer.Topics[0].Partitions[0].ErrorCode, kerr.NotCoordinator)
	s.want(s.starts()[0], "-1/-1")
}

func TestMalformedProgressChangesNothing(t *testing.T) {
	s := newScenario(t)
	s.shareBeat("a", joinEpoch)
	epoch := s.claim(0).StateEpoch
	for _, bad := range []progressRun{
		{FirstOffset: 1, LastOffset: 1}, {LastOffset: -1}, {DeliveryState: 9}, {DeliveryState: -1}, {DeliveryCount: 256}, {LastOffset: 1<<63 - 1},
	} {
		s.wantCode(s.write(epoch, 1, 0, bad), kerr.InvalidRequest)
	}
	s.want(s.starts()[0], "-1/-1")
}

func TestProgressGoesWithItsTopicOrGroup(t *testing.T) {
	s := newScenario(t)
	s.shareBeat("a", joinEpoch)
	s.wantCode(s.write(s.claim(0).StateEpoch, 1, 5), nil)
	s.Advance(time.Minute)
	s.want(s.listing(), "share Empty")
	s.Advance(2 * retention)
	s.want(s.starts()[0], "5/5")

	s.deleteTopic("t")
	s.want(s.c.memory.Load(), groupBytes+len(testGroup))
	s.Advance(sweepInterval)
	s.want(s.listing(), "absent")

	s.setTopic("t", 4)
	s.shareBeat("a", joinEpoch)
	epoch := s.claim(0).StateEpoch
	s.shareBeat("a", leaveEpoch)
	s.deleteGroup()
	s.wantCode(s.write(epoch, 1, 5), kerr.FencedStateEpoch)
	s.failOver()
	s.want(s.c.memory.Load(), 0)
}

func TestAFullCoordinatorStartsNoProgress(t *testing.T) {
	s := newScenario(t, "group.coordinator.max.bytes=4000")
	s.setTopic("t", 100)
	s.wantCode(s.shareBeat("a", joinEpoch).ErrorCode, kerr.GroupMaxSizeReached)
	s.want(s.starts(), "[]")
}

func TestEveryShareMemberAndPartitionIsOccupied(t *testing.T) {
	for members := 1; members <= 12; members++ {
		p := &assignmentProblem{topics: []assignable{{[16]byte{1}, 5}, {[16]byte{2}, 1}}}
		for range members {
			p.members = append(p.members, assignee{topics: []int{0}})
		}
		p.members = append(p.members, assignee{topics: []int{1}}, assignee{topics: []int{1}}, assignee{})
		targets, sharers := assignShared(p), make([]int, 5)
		for _, target := range targets[:members] {
			for _, s := range target {
				sharers[s.Index]++
			}
		}
		idle := slices.IndexFunc(targets, func(target partitionSet) bool { return len(target) == 0 })
		if each := (members + 4) / 5; idle != members+2 || slices.Min(sharers) != each || slices.Max(sharers) != each {
			t.Errorf("%d members: member %d is idle, and the partitions have %v members", members, idle, sharers)
		}
	}
}

// FuzzProgressRecords checks that a shard either refuses a share group's log, or serves it and can be rebuilt.
func FuzzProgressRecords(f *testing.F) {
	s := newScenario(f)
	s.shareBeat("a", joinEpoch)
	s.write(s.claim(0).StateEpoch, 1, 5, progressRun{FirstOffset: 5, LastOffset: 600, DeliveryCount: 2}, progressRun{FirstOffset: 601, LastOffset: 601, DeliveryState: Rejected})
	dump, err := s.Log.Dump()
	s.want(err, nil)
	f.Add(dump)
	fuzzRestored(f, func(s *scenario) {
		s.claim(0)
		s.shareBeat("b", joinEpoch)
		ask(s, s.c.DescribeShareGroups, &kmsg.ShareGroupDescribeRequest{GroupIDs: []string{testGroup}})
		before := s.starts()
		s.failOver()
		s.want(s.starts(), before)
	})
}
