package replication

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

func (r *rig) commitTo(index int32, value string) {
	p := r.nodes[1].Partition(protocol.PartitionID{Topic: testTopic, Index: index})
	r.appendTo(p, batchOf(protocol.BatchHeader{ProducerID: -1}, value), true)
	r.settle(2, 3)
}

func withRecords(resp *kmsg.FetchResponse) (indexes []int32) {
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			if len(p.RecordBatches) > 0 {
				indexes = append(indexes, p.Partition)
			}
		}
	}
	return indexes
}

func (r *rig) openSession(offsets ...int64) *kmsg.FetchRequest {
	req := consumerFetch(offsets...)
	req.SessionEpoch = 0
	req.SessionID = r.consume(1, req).SessionID
	req.SessionEpoch, req.Topics = 1, nil
	return req
}

func TestIncrementalFetchLooksOnlyAtWhatChanged(t *testing.T) {
	r := newRig(t, 50, nil)
	req := r.openSession(make([]int64, 50)...)
	req.MaxWaitMillis = 60_000
	fetch := r.nodes[1].BeginFetch(req, anyone, false, r.now)
	if fetch.Poll(r.now) {
		t.Fatal("answered with nothing to read")
	}
	r.commitTo(7, "a")
	select {
	case <-fetch.Changed():
	default:
		t.Fatal("the fetch was not woken")
	}
	if !fetch.Poll(r.now) || len(fetch.answers) != 1 {
		t.Fatalf("looked at %d partitions, want 1", len(fetch.answers))
	}
	if got := withRecords(r.finish(fetch)); !slices.Equal(got, []int32{7}) {
		t.Fatalf("got records of %v", got)
	}
}

func TestSmallLimitStarvesNoPartition(t *testing.T) {
	r := newRig(t, 3, nil)
	req := r.openSession(0, 0, 0)
	for index := range int32(3) {
		r.commitTo(index, "a")
	}
	req.MaxBytes = 1
	var served []int32
	for ; req.SessionEpoch <= 6; req.SessionEpoch++ {
		served = append(served, withRecords(r.consume(1, req))...)
	}
	if !slices.Equal(served, []int32{0, 1, 2, 0, 1, 2}) {
		t.Fatalf("served %v", served)
	}
}

func TestFetchWaitsForMinBytesAcrossPartitions(t *testing.T) {
	r := newRig(t, 2, nil)
	req := consumerFetch(0, 0)
	req.MinBytes, req.MaxWaitMillis = 100, 60_000
	fetch := r.nodes[1].BeginFetch(req, anyone, false, r.now)
	for index, ready := range []bool{false, true} {
		if fetch.Poll(r.now) {
			t.Fatal("answered early")
		}
		if r.commitTo(int32(index), "a"); fetch.Poll(r.now) != ready {
			t.Fatalf("after %d batches, ready is %v", index+1, !ready)
		}
	}
	if got := withRecords(r.finish(fetch)); len(got) != 2 {
		t.Fatalf("got records of %v", got)
	}
	if watchers := len(r.replica(1).watchers); watchers != 2 {
		t.Fatalf("%d watchers remain, want only the two followers", watchers)
	}
}

func TestFullSessionCacheServesWithoutASessionUntilOneIsIdle(t *testing.T) {
	r := newRig(t, 1, map[string]string{"max.incremental.fetch.session.cache.slots": "1"})
	first := r.openSession(0)
	if id := r.openSession(0).SessionID; id != 0 {
		t.Fatalf("got session %d from a full cache", id)
	}
	r.now = r.now.Add(sessionIdleLimit + time.Second)
	if r.openSession(0).SessionID == 0 {
		t.Fatal("the idle session was not evicted")
	}
	if code := r.consume(1, first).ErrorCode; code != kerr.FetchSessionIDNotFound.Code {
		t.Fatalf("the evicted session gives %v", kerr.ErrorForCode(code))
	}
}

func TestConsumerIsSentToTheFollowerInItsRack(t *testing.T) {
	r := newRig(t, 1, map[string]string{"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector"})
	r.commitTo(0, "a")
	req := consumerFetch(0)
	req.Rack = "rack3"
	if got := r.consume(1, req).Topics[0].Partitions[0]; got.PreferredReadReplica != 3 || len(got.RecordBatches) > 0 {
		t.Fatalf("the leader answered %+v", got)
	}
	if len(withRecords(r.consume(3, req))) != 1 {
		t.Fatal("the follower served nothing")
	}
	if code := r.consume(3, consumerFetch(5)).Topics[0].Partitions[0].ErrorCode; code != kerr.NotLeaderForPartition.Code {
		t.Fatalf("beyond a follower's end: %v", kerr.ErrorForCode(code))
	}
}

func TestSessionsHoldOnlyWhatTopicsCouldNeed(t *testing.T) {
	r := newRig(t, 1, nil)
	longName := consumerFetch(0)
	longName.Version, longName.SessionEpoch, longName.Topics[0].Topic = 12, 0, strings.Repeat("x", 32_000)
	if id := r.consume(1, longName).SessionID; id != 0 {
		t.Errorf("session %d keeps a name that no topic can have", id)
	}

	r.nodes[1].sessions.followers.partitions = sessionPartitions(r.nodes[1].Config()) - 1
	for _, replica := range []int32{2, -1} {
		req := consumerFetch(0, 0)
		req.SessionEpoch, req.ReplicaState.ID = 0, replica
		if kept := r.consume(1, req).SessionID != 0; kept != (replica < 0) {
			t.Errorf("with the followers' sessions full, replica %d has a session: %v", replica, kept)
		}
	}
}

func TestWaitingForMinBytesReadsEachBatchOnce(t *testing.T) {
	const batches = 20
	r := newRig(t, 1, nil)
	size := len(batchOf(protocol.BatchHeader{ProducerID: -1}, "a"))
	req := consumerFetch(0)
	req.MinBytes, req.MaxWaitMillis = int32(batches*size), 60_000
	fetch := r.nodes[1].BeginFetch(req, anyone, false, r.now)
	for i := range batches {
		// Each batch that a trial read takes is a span, so the list's capacity shows the longest read.
		if fetch.Poll(r.now) || cap(fetch.spans) > 2 {
			t.Fatalf("after %d batches the fetch is ready, or has read up to %d at once", i, cap(fetch.spans))
		}
		r.commitTo(0, "a")
	}
	if !fetch.Poll(r.now) || len(r.finish(fetch).Topics[0].Partitions[0].RecordBatches) != batches*size {
		t.Fatal("the fetch lacks some batches")
	}
}
