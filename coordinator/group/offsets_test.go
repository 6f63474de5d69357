package group

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/metadata"
)

func TestAnUnknownGroupHasNoOffsetButALoadingCoordinatorSaysSo(t *testing.T) {
	s := newScenario(t)
	entry := s.fetch(false)
	s.want([]any{entry.Offset, entry.LeaderEpoch, *entry.Metadata, entry.ErrorCode}, []any{-1, -1, "", 0})

	s.wantCode(s.commit("", -1, 7), nil)
	s.Runtime.Lead(0, 9, s.Log)
	early := s.startFetch(false, nil)
	s.Advance(time.Minute)
	s.wantCode(early.get(s).ErrorCode, kerr.CoordinatorLoadInProgress)
	s.Runtime.Load()
	s.want(s.offsets(), "t-0=7")
}

func TestAFetchNeverShowsACommitThatIsThenLost(t *testing.T) {
	s := newScenario(t)
	s.wantCode(s.commit("", -1, 1), nil)
	lost := s.commitRequest("", -1, "t", 0, 2)
	s.c.CommitOffsets(lost, func() {})
	fetch := s.startFetch(false, nil)
	fetch.wantHeld(s)
	s.Log.DropUncommitted()
	s.Reload()
	s.want(lost.Commits[0].Err, kerr.NotCoordinator)
	s.wantCode(fetch.get(s).ErrorCode, kerr.NotCoordinator)
	s.want(s.offsets(), "t-0=1")
}

func TestCommitsKeepTheirEpochAndMetadataAndFailOneByOne(t *testing.T) {
	s := newScenario(t)
	req := s.commitRequest("", -1, "t", 3, 30)
	first := req.Commits[0]
	first.Partition, first.LeaderEpoch, first.Metadata = 0, 5, "é\x00"
	req.Commits[0].Metadata = strings.Repeat("m", 4097)
	req.Commits = append(req.Commits, first)
	s.wantCode(s.send(req), kerr.OffsetMetadataTooLarge)
	s.failOver()
	s.want([]any{s.offsets(), s.fetch(false).LeaderEpoch, *s.fetch(false).Metadata}, []any{"t-0=30", 5, "é\x00"})

	s.Log.MaxBytes = 100
	s.wantCode(s.commit("", -1, 31), kerr.InvalidCommitOffsetSize)
	s.want(s.offsets(), "t-0=30")
}

func TestWhoMayCommitToAClassicGroup(t *testing.T) {
	s := newScenario(t)
	s.wantCode(s.commit("m", 1, 1), kerr.GroupIDNotFound)
	s.wantCode(s.commit("", -1, 1), nil)
	a, b := s.stablePair("", "")
	s.wantCode(s.commit("", -1, 2), kerr.UnknownMemberID)
	s.wantCode(s.commit(a.req.MemberID, a.generation-1, 3), kerr.IllegalGeneration)
	a.join()
	s.wantCode(s.commit(b.req.MemberID, b.generation, 4), nil)
	b.join().joined(nil)
	s.wantCode(s.commit(b.req.MemberID, b.generation, 5), kerr.RebalanceInProgress)
	s.want(s.offsets(), "t-0=4")
	a.leave()
	b.leave()
	s.wantCode(s.commit("", -1, 6), nil)
}

func TestTransactionalOffsetsAreInvisibleUntilCommitted(t *testing.T) {
	s := newScenario(t)
	s.wantCode(s.commit("", -1, 1), nil)
	for _, outcome := range []struct {
		commit bool
		want   int64
	}{{false, 1}, {true, 2}} {
		s.commitInTransaction(7, 2)
		s.failOver()
		s.want(s.fetch(false).Offset, 1)
		s.wantCode(s.fetch(true).ErrorCode, kerr.UnstableOffsetCommit)
		s.endTransaction(7, outcome.commit)
		s.failOver()
		s.want([]any{s.fetch(true).ErrorCode, s.fetch(true).Offset}, []any{0, outcome.want})
	}
}

func TestTheOffsetWrittenLastWinsWhicheverTransactionEndsLast(t *testing.T) {
	s := newScenario(t)
	s.commitInTransaction(7, 1)
	s.commitInTransaction(8, 2)
	s.endTransaction(8, true)
	s.wantCode(s.fetch(true).ErrorCode, kerr.UnstableOffsetCommit)
	s.endTransaction(7, true)
	s.want(s.offsets(), "t-0=2")
}

func TestAStandaloneConsumersOffsetsExpireFromTheirLastCommit(t *testing.T) {
	s := newScenario(t)
	s.wantCode(s.send(s.commitRequest("", -1, "t", 1, 10)), nil)
	s.Advance(retention / 2)
	s.wantCode(s.commit("", -1, 5), nil)
	s.Advance(retention/2 + sweepInterval)
	s.want(s.offsets(), "t-0=5")
	s.Advance(retention / 2)
	s.failOver()
	s.want([]string{s.offsets(), s.listing()}, []string{"", "absent"})
}

func TestAClientsOwnRetentionSurvivesAReload(t *testing.T) {
	s := newScenario(t)
	req := s.commitRequest("", -1, "t", 0, 1)
	req.Version, req.RetentionMs = 2, time.Hour.Milliseconds()
	s.wantCode(s.send(req), nil)
	s.failOver()
	s.Advance(time.Hour - sweepInterval)
	s.want(s.offsets(), "t-0=1")
	s.Advance(sweepInterval)
	s.want(s.offsets(), "")
}

var briefRetention = []string{"offsets.retention.minutes=1", "offsets.retention.check.interval.ms=1000"}

func TestSubscribedOffsetsOutliveRetentionUntilTheGroupHasBeenEmptyThatLong(t *testing.T) {
	s := newScenario(t, briefRetention...)
	s.setTopic("abandoned", 1)
	s.wantCode(s.commit("", -1, 1), nil)
	s.wantCode(s.send(s.commitRequest("", -1, "abandoned", 0, 1)), nil)
	a := s.classic("").join()
	a.joined(nil)
	a.sync(nil)
	a.heartbeatFor(2*time.Minute, nil)
	s.want(s.offsets(), "t-0=1")

	b := s.classic("").join()
	a.heartbeatFor(rebalanceTimeout, kerr.RebalanceInProgress)
	b.joined(nil)
	b.leave()
	s.failOver()
	s.Advance(time.Minute - time.Second)
	s.want(s.offsets(), "t-0=1")
	s.Advance(2 * time.Second)
	s.failOver()
	s.want([]string{s.offsets(), s.listing()}, []string{"", "absent"})
}

func TestAConsumerGroupsRetentionCountsFromWhenItEmptied(t *testing.T) {
	s := newScenario(t, briefRetention...)
	a := s.consumer("a").beat(nil)
	s.wantCode(s.commit("a", a.epoch, 1), nil)
	for range 4 {
		s.Advance(30 * time.Second)
		a.beat(nil)
	}
	a.leave(leaveEpoch)
	s.failOver()
	s.Advance(time.Minute - time.Second)
	s.want(s.offsets(), "t-0=1")
	s.Advance(2 * time.Second)
	s.failOver()
	s.want(s.listing(), "absent")
}

func TestAnOpenTransactionHoldsOffExpiry(t *testing.T) {
	s := newScenario(t, briefRetention...)
	s.wantCode(s.commit("", -1, 1), nil)
	s.commitInTransaction(7, 2)
	s.Advance(time.Hour)
	s.endTransaction(7, true)
	s.want(s.offsets(), "t-0=2")
}

func TestARecreatedTopicInheritsNoOffsets(t *testing.T) {
	for name, meanwhile := range map[string]func(*scenario){
		"while serving":         func(*scenario) {},
		"while down":            func(s *scenario) { s.Runtime.Resign(0) },
		"while unable to write": func(s *scenario) { s.Log.AppendErr = kerr.NotEnoughReplicas },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			s.setTopic("other", 1)
			s.wantCode(s.send(s.commitRequest("", -1, "other", 0, 3)), nil)
			s.wantCode(s.commit("", -1, 1), nil)
			s.commitInTransaction(7, 2)
			meanwhile(s)
			s.deleteTopic("t")
			s.setTopic("t", 4)
			s.Reload()
			s.want([]any{s.fetch(false).Offset, s.offsets()}, []any{-1, "other-0=3"})
			s.Log.AppendErr = nil
			s.endTransaction(7, true)
			s.want(s.offsets(), "other-0=3")
		})
	}
}

func TestOffsetsOfATopicThatIsMerelyUnknownAreKept(t *testing.T) {
	s := newScenario(t)
	s.wantCode(s.commit("", -1, 1), nil)
	offsetsTopic := *s.image.Topic("__consumer_offsets")
	s.image = metadata.Empty()
	s.edit(func(d *metadata.Draft) { d.SetTopic(offsetsTopic) })
	s.failOver()
	s.want(s.offsets(), "t-0=1")
}

func (s *scenario) deleteGroup() int16 {
	return ask(s, s.c.DeleteGroups, &kmsg.DeleteGroupsRequest{Groups: []string{testGroup}}).Groups[0].ErrorCode
}

func TestOnlyAnEmptyGroupCanBeDeletedAndItStaysGone(t *testing.T) {
	s := newScenario(t)
	s.wantCode(s.deleteGroup(), kerr.GroupIDNotFound)
	s.setTopic("t", 100)
	for partition := range int32(100) {
		s.wantCode(s.send(s.commitRequest("", -1, "t", partition, 1)), nil)
	}
	s.commitInTransaction(7, 2)
	a, b := s.stablePair("", "")
	s.wantCode(s.deleteGroup(), kerr.NonEmptyGroup)
	a.leave()
	b.leave()
	s.Log.MaxBytes = 500 // the tombstones need several batches
	s.wantCode(s.deleteGroup(), nil)
	s.endTransaction(7, true)
	s.want(s.c.memory.Load(), 0)
	s.failOver()
	s.want([]string{s.offsets(), s.listing()}, []string{"", "absent"})
}

func TestOffsetDeleteSparesSubscribedTopics(t *testing.T) {
	for name, join := range map[string]func(*scenario){
		"classic":  func(s *scenario) { s.stablePair("", "") },
		"consumer": func(s *scenario) { s.consumer("a").beat(nil) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			s.setTopic("old", 1)
			req := &kmsg.OffsetDeleteRequest{Group: testGroup}
			for _, topic := range []string{"t", "old", "missing"} {
				req.Topics = append(req.Topics, kmsg.OffsetDeleteRequestTopic{Topic: topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}})
			}
			s.wantCode(ask(s, s.c.DeleteOffsets, req).ErrorCode, kerr.GroupIDNotFound)
			s.wantCode(s.commit("", -1, 1), nil)
			s.wantCode(s.send(s.commitRequest("", -1, "old", 0, 1)), nil)
			join(s)
			resp := ask(s, s.c.DeleteOffsets, req)
			for i, want := range []*kerr.Error{kerr.GroupSubscribedToTopic, nil, kerr.UnknownTopicOrPartition} {
				s.wantCode(resp.Topics[i].Partitions[0].ErrorCode, want)
			}
			s.failOver()
			s.want(s.offsets(), "t-0=1")
		})
	}
}

func TestAtTheMemoryLimitOnlyGrowthIsRefused(t *testing.T) {
	s := newScenario(t, "group.coordinator.max.bytes=4000")
	s.setTopic("t", 100)
	a, b := s.stablePair("", "")
	var code int16
	for partition := int32(0); code == 0; partition++ {
		code = s.send(s.commitRequest(a.req.MemberID, a.generation, "t", partition, 1))
	}
	s.wantCode(code, kerr.InvalidCommitOffsetSize)
	s.classic("").join().joined(kerr.GroupMaxSizeReached)
	s.wantCode(s.commit(a.req.MemberID, a.generation, 2), nil)
	a.join()
	b.req.Protocols[0].Metadata = subscription(2, 3)
	b.join().joined(nil)
	b.req.Protocols[0].Metadata = make([]byte, 2000)
	b.join().joined(kerr.GroupMaxSizeReached)
	s.Runtime.Resign(0)
	s.want(s.c.memory.Load(), 0)
}
