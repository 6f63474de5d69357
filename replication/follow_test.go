package replication

import (
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

func TestReturningFollowerKeepsWhatItsWatermarkHadNotReached(t *testing.T) {
	r := newRig(t, 1, nil)
	write := r.produce("a", true)
	r.pull(2, 3)
	r.sync(1, 2, 3)
	r.pull(2, 3)
	r.expect(write, nil)
	r.crash(2) // It never heard that "a" was committed.
	r.elect(2)
	r.settle(1, 3)
	r.expectLog("a", 1, 2, 3)
}

func TestReplicasAgreeAfterBackToBackElections(t *testing.T) {
	r := newRig(t, 1, nil)
	r.produce("a", true)
	r.settle(2, 3)
	for _, term := range []struct {
		leader int32
		values string
	}{{1, "bc"}, {2, "d"}, {3, ""}, {1, "ef"}, {2, "g"}} {
		r.elect(term.leader)
		for _, value := range term.values {
			r.produce(string(value), false)
		}
		r.sync(term.leader)
	}
	r.settle(1, 3)
	r.expectLog("adg", 1, 2, 3)
	r.expectWatermark(2, 3)
}

func TestFollowersDropWhatACrashedLeaderLost(t *testing.T) {
	r := newRig(t, 1, nil)
	r.produce("a", true)
	r.settle(2, 3)
	r.produce("b", true)
	r.pull(2, 3)
	r.sync(2, 3)
	r.crash(1)
	r.elect(1)
	r.produce("c", true)
	r.settle(2, 3)
	r.expectLog("ac", 1, 2, 3)
}

func TestFollowerBehindTheLeadersStartBeginsThere(t *testing.T) {
	r := newRig(t, 1, nil)
	r.produce("a", true)
	r.settle(2, 3)
	r.setISR(1, 2)
	r.produce("b", true)
	r.produce("c", true)
	r.settle(2)
	_, err := r.replica(1).DeleteRecords(2, &result{}, time.Time{})
	r.must(err)
	r.settle(2, 3)
	r.expectLog("c", 1, 2, 3)
}

func TestFollowerThatRetentionEmptiesWhileItIsToldToStartAfreshGoesOn(t *testing.T) {
	r := newRig(t, 1, nil)
	r.setISR(1, 3)
	r.produce("a", true)
	r.settle(3)
	_, err := r.replica(1).DeleteRecords(1, &result{}, time.Time{})
	r.must(err)
	r.settle(2)
	r.setISR(1, 2)
	r.elect(2)
	r.produce("b", false)
	fetchers := r.nodes[3].Fetchers()
	fetcher := fetchers[slices.IndexFunc(fetchers, func(f *Fetcher) bool { return f.Leader == 2 })]
	req, _ := fetcher.NextRequest(r.now)
	fetch := r.nodes[2].BeginFetch(req, anyone, true, r.now)
	fetch.Poll(r.now)
	r.must(r.replica(3).log.AdvanceStart(1))
	fetcher.Handle(r.finish(fetch), r.now)
	r.settle(3)
	r.expectLog("b", 2, 3)
}

func TestThrottledFollowerPausesUntilItsDebtIsPaid(t *testing.T) {
	for _, side := range []string{"leader", "follower"} {
		r := newRig(t, 1, map[string]string{"replica.fetch.max.bytes": "1"})
		r.setISR(1, 2)
		draft := r.image.Edit()
		topic := *r.image.Topic("t")
		topic.Configs = map[string]string{side + ".replication.throttled.replicas": "*"}
		draft.SetTopic(topic)
		draft.SetBrokerConfigs(metadata.None, map[string]string{side + ".replication.throttled.rate": "10"})
		r.publish(draft)
		r.produce("a", true)
		r.produce("b", true)
		r.settle(2)
		r.expectLog("ab", 2) // A member of the ISR is never throttled.
		r.settle(3)
		r.expectLog("a", 3)
		r.now = r.now.Add(10 * time.Second)
		r.settle(3)
		r.expectLog("ab", 3)

		r.setISR(1, 2)
		r.produce("c", true)
		r.now = r.now.Add(throttleRecheck)
		r.settle(2, 3)
		r.expectLog("ab", 3)
		draft = r.image.Edit()
		draft.SetBrokerConfigs(metadata.None, map[string]string{side + ".replication.throttled.rate": "1000000"})
		r.publish(draft)
		r.now = r.now.Add(throttleRecheck)
		r.settle(3)
		r.expectLog("abc", 3) // A raised limit applies without waiting out the old debt.
	}
}

func TestLogsAreErasedOnlyWhenTheMetadataAccountsForThem(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*rig) *metadata.Draft
		kept []string
	}{
		"deleted": {func(r *rig) *metadata.Draft { d := r.image.Edit(); d.DeleteTopic(testTopic); return d }, nil},
		"unknown": {func(r *rig) *metadata.Draft {
			d := metadata.Empty().Edit()
			d.Brokers = r.image.Brokers
			return d
		}, []string{"-stray"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, nil)
			r.produce("a", true)
			r.settle(2, 3)
			r.must(r.nodes[3].store.Checkpoint())
			r.boot(3, r.nodes[3].disk.PowerCut()) // Node 3 learns of it at start-up, node 2 while running.
			r.publish(c.edit(r))
			for _, id := range []int32{2, 3} {
				r.must(r.nodes[id].store.Checkpoint())
				names, err := r.nodes[id].disk.List("/data")
				r.must(err)
				var kept []string
				for _, name := range names {
					if name[:2] == "t-" {
						kept = append(kept, name[max(len(name)-6, 0):])
					}
				}
				if len(kept) != len(c.kept) || len(kept) == 1 && kept[0] != c.kept[0] {
					t.Errorf("node %d has %v", id, names)
				}
			}
		})
	}
}

// A deposed leader's reply can still be leaving its files while they are cut and refilled (KAFKA-18723).
func TestFollowerRefusesBatchesFromALaterEpoch(t *testing.T) {
	r := newRig(t, 1, nil)
	r.produce("a", true)
	r.produce("b", true)
	fetcher := r.nodes[2].Fetchers()[0]
	req, _ := fetcher.NextRequest(r.now)
	fetch := r.nodes[1].BeginFetch(req, anyone, true, r.now)
	fetch.Poll(r.now)
	resp := r.finish(fetch)
	_, second, err := protocol.NextBatch(resp.Topics[0].Partitions[0].RecordBatches)
	r.must(err)
	protocol.Batch(second).SetLeaderEpoch(1)
	fetcher.Handle(resp, r.now)
	r.expectLog("", 2)
	r.settle(2, 3)
	r.expectLog("ab", 2)
}

func TestFollowerThatDivergedBelowTheLeadersStartForgetsWhatItHad(t *testing.T) {
	for _, unreplicated := range []int{2, 3} { // Its log ends at the leader's start, or beyond.
		r := newRig(t, 1, nil)
		r.produce("a", true)
		r.settle(2, 3)
		for sequence := range unreplicated {
			r.appendTo(r.replica(1), batchOf(protocol.BatchHeader{ProducerID: 7, BaseSequence: int32(sequence)}, "x"), true)
		}
		r.sync(1)
		r.elect(2)
		r.setISR(2, 3)
		for _, value := range []string{"b", "c", "d"} {
			r.produce(value, true)
		}
		r.settle(3)
		_, err := r.replica(2).DeleteRecords(3, &result{}, time.Time{})
		r.must(err)
		r.settle(1, 3)
		r.expectLog("d", 1, 2, 3)
		if known := r.replica(1).log.Producers(); len(known) > 0 {
			t.Errorf("node 1 would take a retry for a duplicate of a batch that was never committed: %+v", known)
		}
	}
}

func TestFollowerThatDivergedWhereTheLeaderCopiedACompactedLogIsCut(t *testing.T) {
	for _, unreplicated := range []string{"x", "xyz"} { // Its log ends in the leader's gap, or beyond.
		r := newRig(t, 1, nil)
		r.produce("a", true)
		r.settle(2, 3)
		for _, value := range unreplicated {
			r.produce(string(value), false)
		}
		r.sync(1)
		r.elect(3)
		// Epoch 1 began at offset 1, but node 2 copies it once compaction has left only offset 3.
		survivor := batchOf(protocol.BatchHeader{ProducerID: -1}, "d")
		survivor.SetBaseOffset(3)
		survivor.SetLeaderEpoch(1)
		r.must(r.replica(2).log.AppendReplicated(survivor))
		r.must(r.nodes[2].store.Checkpoint())
		r.crash(2)
		r.elect(2)
		r.settle(1)
		r.expectLog("ad", 1, 2)
	}
}

func TestFollowerHearsTheWatermarkAgainAfterAnAnswerThatItCouldNotUse(t *testing.T) {
	r := newRig(t, 1, nil)
	r.produce("a", true)
	r.pull(2, 3)
	r.sync(1, 2, 3)
	r.pull(3)
	fetcher := r.nodes[2].Fetchers()[0]
	req, _ := fetcher.NextRequest(r.now)
	req.MaxWaitMillis = 0
	fetch := r.nodes[1].BeginFetch(req, anyone, true, r.now)
	fetch.Poll(r.now)
	r.elect(1) // The answer is for the epoch before.
	fetcher.Handle(r.finish(fetch), r.now)
	r.settle(2, 3)
	r.expectWatermark(2, 1)

	r.produce("b", true)
	r.pull(2, 3)
	r.produce("c", false)
	r.sync(1, 2, 3)
	r.elect(2)
	r.setISR(2, 3)
	r.settle(3)
	r.settle(1) // The first answer tells it to truncate.
	r.expectWatermark(1, 2)
}

func TestFollowerAwaitsItsSyncOnlyFromTheLeadersWatermarkOn(t *testing.T) {
	r := newRig(t, 1, map[string]string{"replica.fetch.max.bytes": "1"})
	r.setISR(1, 2)
	for _, value := range []string{"a", "b", "c"} {
		r.produce(value, true)
	}
	r.settle(2)
	r.produce("d", false)
	for range 6 {
		r.pull(3)
	}
	if offsets := r.replica(3).log.Offsets(); offsets.End != 3 || offsets.Synced != 0 || offsets.HighWatermark != 0 {
		t.Fatalf("with no sync, the follower reached %+v", offsets)
	}
	r.proposal()
	r.sync(3)
	r.pull(3)
	r.proposal(1, 2, 3)
}
