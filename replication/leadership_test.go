package replication

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

func TestAcknowledgementWaitsForEveryInSyncDisk(t *testing.T) {
	r := newRig(t, 1, nil)
	one, all := r.produce("a", false), r.produce("b", true)
	r.pull(2, 3) // Followers receive what the leader has not synced yet.
	r.expectLog("ab", 2, 3)
	r.pull(2, 3)
	r.expect(one, errPending)
	r.sync(1)
	r.expect(one, nil)
	r.sync(2)
	r.pull(2, 3)
	r.expect(all, errPending)
	r.expectWatermark(1, 0)
	r.sync(3)
	r.pull(3)
	r.expect(all, nil)
	r.expectWatermark(1, 2)
}

func TestWatermarkWaitsForTheLeadersOwnDisk(t *testing.T) {
	r := newRig(t, 1, nil)
	write := r.produce("a", true)
	r.pull(2, 3)
	r.sync(2, 3)
	r.pull(2, 3)
	r.expect(write, errPending)
	r.sync(1)
	r.expect(write, nil)
}

func TestDuplicateWaitsAsLongAsItsOriginal(t *testing.T) {
	r := newRig(t, 1, nil)
	send := func() *result {
		return r.appendTo(r.replica(1), batchOf(protocol.BatchHeader{ProducerID: 7}, "a"), true)
	}
	first, second := send(), send()
	r.settle(2)
	r.expect(second, errPending)
	r.settle(3)
	r.expect(first, nil)
	r.expect(second, nil)
	r.expect(send(), nil)
	r.expectLog("a", 1, 2, 3)
}

func TestLaggingFollowerHoldsWritesUntilItsRemovalCommits(t *testing.T) {
	r := newRig(t, 1, nil)
	r.settle(2, 3)
	write := r.produce("a", true)
	r.settle(2)
	r.advance(29 * time.Second)
	r.proposal()
	r.advance(2 * time.Second)
	batch := r.proposal(1, 2)
	r.nodes[1].FinishISRChanges(batch, nil, errors.New("etcd is away"))
	r.expect(write, errPending)
	r.advance(time.Second)
	r.proposal(1, 2)
	r.setISR(1, 2)
	r.expect(write, nil)
}

func TestIdleFollowersStayInSync(t *testing.T) {
	r := newRig(t, 1, nil)
	r.produce("a", true)
	r.settle(2, 3)
	r.advance(time.Hour)
	if queued := r.nodes[1].unsettled.take(); len(queued) != 0 {
		t.Fatal("an idle partition is still ticked")
	}
	r.produce("b", true)
	r.advance(time.Second)
	r.proposal()
}

func TestFollowerJoinsOnlyOnceCaughtUpAndThenHoldsTheWatermark(t *testing.T) {
	r := newRig(t, 1, nil)
	r.setISR(1, 2)
	r.produce("a", true)
	r.settle(2)
	r.pull(3)
	r.proposal()
	r.sync(3)
	r.pull(3)
	r.proposal(1, 2, 3)
	write := r.produce("b", true)
	r.settle(2)
	r.expect(write, errPending) // The unconfirmed addition may have committed.
	r.settle(3)
	r.expect(write, nil)
}

func TestRefusedAdditionHoldsTheWatermarkUntilItCannotCommit(t *testing.T) {
	r := newRig(t, 1, nil)
	r.setISR(1, 2)
	r.settle(2, 3)
	r.answer(r.proposal(1, 2, 3), kerr.IneligibleReplica)
	write := r.produce("a", true)
	r.settle(2)
	r.expect(write, errPending)
	r.proposal(1, 2)
	r.setISR(1, 2)
	r.expect(write, nil)
}

func TestFollowerJoinsOnlyPastTheStartOfTheEpoch(t *testing.T) {
	r := newRig(t, 1, nil)
	r.setISR(1, 2)
	r.produce("a", false)
	r.pull(2)
	r.sync(1, 2)
	r.elect(2) // Its watermark is 0, and its epoch starts at 1.
	r.pull(3)
	r.proposal()
}

func TestFencedFollowerJoinsOnceUnfenced(t *testing.T) {
	r := newRig(t, 1, nil)
	fence := func(fenced bool) {
		draft := r.image.Edit()
		draft.SetBroker(3, &metadata.Broker{ID: 3, Epoch: 3, Fenced: fenced})
		r.publish(draft)
	}
	r.setISR(1, 2)
	fence(true)
	r.settle(2, 3)
	r.advance(time.Second)
	r.proposal()
	fence(false)
	r.advance(time.Second)
	r.proposal(1, 2, 3)
}

func TestWatermarkStandsStillBelowTheMinimum(t *testing.T) {
	r := newRig(t, 1, nil)
	r.setISR(1)
	r.expect(r.produce("a", true), kerr.NotEnoughReplicas)
	write := r.produce("b", false)
	r.sync(1)
	r.expect(write, nil)
	r.expectWatermark(1, 0)
	r.settle(2)
	r.setISR(1, 2)
	r.expectWatermark(1, 1)
}

func TestWaitersEndWithLeadershipOrTheirDeadline(t *testing.T) {
	r := newRig(t, 1, map[string]string{"replica.lag.time.max.ms": "86400000"})
	late := r.produce("a", true)
	r.advance(time.Hour)
	r.expect(late, kerr.RequestTimedOut)
	lost := r.produce("b", true)
	r.elect(2)
	r.expect(lost, kerr.NotLeaderForPartition)
}

func TestRestartedLeaderDoesNotLeadInItsOldEpoch(t *testing.T) {
	r := newRig(t, 1, nil)
	r.produce("a", true)
	r.settle(2, 3)
	r.crash(1)
	r.expect(r.produce("b", true), kerr.NotLeaderForPartition)
	r.elect(1)
	write := r.produce("c", true)
	r.settle(2, 3)
	r.expect(write, nil)
}

func TestNewLeaderHidesAStaleEndOffset(t *testing.T) {
	r := newRig(t, 1, nil)
	r.produce("a", true)
	r.pull(2, 3)
	r.sync(1, 2, 3)
	r.elect(2)
	latest := OffsetQuery{Timestamp: Latest, LeaderEpoch: -1, ReplicaID: -1}
	if _, err := r.replica(2).ListOffset(latest); !errors.Is(err, kerr.OffsetNotAvailable) {
		t.Fatalf("got %v, want OFFSET_NOT_AVAILABLE", err)
	}
	r.settle(1, 3)
	if found, err := r.replica(2).ListOffset(latest); err != nil || found.Offset != 1 {
		t.Fatalf("got %v, %v, want offset 1", found, err)
	}
}

func TestRequestsAreCheckedAgainstTheLeaderEpoch(t *testing.T) {
	r := newRig(t, 1, nil)
	r.elect(2)
	for _, c := range []struct {
		node, epoch int32
		want        error
	}{{2, 0, kerr.FencedLeaderEpoch}, {2, 2, kerr.UnknownLeaderEpoch}, {2, 1, nil}, {2, -1, nil}, {1, 1, kerr.NotLeaderForPartition}} {
		_, listErr := r.replica(c.node).ListOffset(OffsetQuery{Timestamp: Earliest, LeaderEpoch: c.epoch, ReplicaID: -1})
		_, _, epochErr := r.replica(c.node).EndOfEpoch(c.epoch, 0)
		req := consumerFetch(0)
		req.Topics[0].Partitions[0].CurrentLeaderEpoch = c.epoch
		fetchErr := kerr.ErrorForCode(r.consume(c.node, req).Topics[0].Partitions[0].ErrorCode)
		for _, err := range []error{listErr, epochErr, fetchErr} {
			if !errors.Is(err, c.want) {
				t.Errorf("node %d, epoch %d: got %v, want %v", c.node, c.epoch, err, c.want)
			}
		}
	}
}

func TestDeleteRecordsWaitsForLiveReplicas(t *testing.T) {
	r := newRig(t, 1, nil)
	r.produce("a", true)
	r.produce("b", true)
	r.settle(2, 3)
	deletion := &result{errPending}
	_, err := r.replica(1).DeleteRecords(1, deletion, r.now.Add(time.Hour))
	r.must(err)
	r.settle(2)
	r.expect(deletion, errPending)
	r.pull(3)
	r.pull(3)
	r.expect(deletion, errPending) // Node 3 has moved its start, but not durably.
	r.settle(3)
	r.expect(deletion, nil)
	r.crash(3)
	r.expectLog("b", 1, 2, 3)
}

func TestRepeatedAdditionNamesTheProcessThatHadCaughtUp(t *testing.T) {
	r := newRig(t, 1, nil)
	r.setISR(1, 2)
	r.produce("a", true)
	r.settle(2, 3)
	first := r.proposal(1, 2, 3)
	r.nodes[1].FinishISRChanges(first, nil, errors.New("etcd is away"))
	r.nodes[3].disk = vfs.NewMem(0)
	r.crash(3)
	r.pull(3)
	r.advance(time.Second)
	if again := r.proposal(1, 2, 3); !slices.Equal(again.Changes[0].ISR, first.Changes[0].ISR) {
		t.Fatalf("proposed %v and then %v, which the controller would accept of an empty replica", first.Changes[0].ISR, again.Changes[0].ISR)
	}
}

func TestLateFetchFromAnAbandonedConnectionDoesNotHoldTheWatermark(t *testing.T) {
	r := newRig(t, 1, nil)
	late := consumerFetch(0)
	late.ReplicaState.ID, late.ReplicaState.Epoch = 2, 2
	write := r.produce("a", true)
	r.settle(2)
	r.consume(1, late)
	r.settle(2, 3)
	r.expect(write, nil)
}
