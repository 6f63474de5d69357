package replication

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

const firstSegment = "/data/t-0/00000000000000000000.log"

// storedRig has "abc" committed, one batch each, in every node's files alone.
func storedRig(t *testing.T) *rig {
	r := newRig(t, 1, nil)
	for _, value := range []string{"a", "b", "c"} {
		r.produce(value, true)
	}
	r.settle(2, 3)
	r.reboot()
	return r
}

func (r *rig) reboot() {
	for id := int32(1); id <= 3; id++ {
		r.must(r.nodes[id].store.Checkpoint())
		r.crash(id)
	}
	r.elect(1)
}

// rot damages the last byte of one of storedRig's batches.
func (r *rig) rot(id int32, batch int) {
	size := len(batchOf(protocol.BatchHeader{ProducerID: -1}, "a"))
	r.must(vfs.With(r.nodes[id].disk, firstSegment, 0, func(f vfs.File) error { return vfs.Write(f, []byte{'!'}, int64((batch+1)*size-1)) }))
	r.nodes[id].store.Scrub()
}

func (r *rig) restore(id int32) (left bool) {
	return r.nodes[id].RestoreBadRanges(func(node int32, req *kmsg.FetchRequest) (*kmsg.FetchResponse, error) {
		return r.consume(node, req), nil
	})
}

func TestReplicasMendEachOtherWhenNoneIsWhole(t *testing.T) {
	r := storedRig(t)
	r.rot(1, 0)
	r.rot(1, 1)
	r.rot(2, 1)
	r.rot(2, 2)
	r.rot(3, 0)
	r.rot(3, 2)
	if code := r.consume(1, consumerFetch(0)).Topics[0].Partitions[0].ErrorCode; code != kerr.KafkaStorageError.Code {
		t.Fatalf("a fetch of damaged records gave error %d", code)
	}
	for id := int32(1); id <= 3; id++ {
		if r.restore(id) {
			t.Fatalf("node %d has damage left", id)
		}
	}
	r.expectLog("abc", 1, 2, 3)
}

func TestDamageWaitsForASoundCopyThatCouldBeElected(t *testing.T) {
	r := storedRig(t)
	r.setISR(1, 2)
	r.rot(1, 1)
	r.rot(2, 1)
	if !r.restore(1) {
		t.Fatal("node 1 was mended from a replica that is damaged or out of sync")
	}
	written := r.produce("d", true)
	r.settle(2, 3)
	r.expect(written, nil)

	r.change(func(p *metadata.Partition) { p.ISR = []int32{1, 2, 3} })
	if r.restore(1) || r.restore(2) {
		t.Fatal("damage is left")
	}
	r.expectLog("abcd", 1, 2, 3)
}

func TestDamageExpiresOnceEveryOtherEligibleReplicaHasExpiredIt(t *testing.T) {
	r := storedRig(t)
	r.rot(1, 1)
	r.rot(3, 1)
	r.must(r.replica(2).log.AdvanceStart(2))
	if left, start := r.restore(1), r.replica(1).log.Offsets().Start; !left || start != 0 {
		t.Fatalf("while node 3 keeps those offsets, damage left is %v and the log starts at %d", left, start)
	}
	r.setISR(1, 2)
	r.restore(1)
	if left, start := r.restore(1), r.replica(1).log.Offsets().Start; left || start != 2 {
		t.Fatalf("damage left is %v and the log starts at %d, want none and 2", left, start)
	}
}

func TestOnlyCopyOfDamagedRecordsIsKept(t *testing.T) {
	r := storedRig(t)
	r.change(func(p *metadata.Partition) { p.ISR, p.ELR = []int32{1}, nil })
	r.rot(1, 1)
	if left, start := r.restore(1), r.replica(1).log.Offsets().Start; !left || start != 0 {
		t.Fatalf("damage left is %v and the log starts at %d", left, start)
	}
}

func TestRestoreBringsNoAbortedRecordsThatThisReplicaNeverKnew(t *testing.T) {
	r := newRig(t, 1, nil)
	batches := []protocol.Batch{
		batchOf(protocol.BatchHeader{ProducerID: -1}, "a"),
		batchOf(protocol.BatchHeader{ProducerID: 7, Transactional: true}, "x"),
		protocol.MarkerBatch(7, 0, false, 0, 1),
		batchOf(protocol.BatchHeader{ProducerID: -1}, "b"),
	}
	for id := int32(1); id <= 3; id++ {
		log := r.replica(id).log
		for offset, b := range batches {
			b.SetBaseOffset(int64(offset))
			b.SetLeaderEpoch(0)
			if id != 3 || offset != 1 { // node 3 was copied from a compacted log
				r.must(log.AppendReplicated(b))
			}
		}
		log.SetHighWatermark(4)
	}
	r.reboot()
	r.rot(3, 0)
	if r.restore(3) {
		t.Fatal("damage is left")
	}
	r.expectLog("a\x00\x00\x00\x00\x00\x00b", 3)
}

func TestRestoreOfACompactedLogLosesNoSyncThatIsUnderWay(t *testing.T) {
	r := newRig(t, 1, map[string]string{"log.cleanup.policy": "compact"})
	r.produce("a", true)
	r.settle(2, 3)
	r.reboot()
	r.rot(1, 0)
	r.nodes[1].RestoreBadRanges(func(int32, *kmsg.FetchRequest) (*kmsg.FetchResponse, error) { return nil, kerr.RequestTimedOut }) // seals the segment
	written := r.produce("b", false)
	if r.restore(1) {
		t.Fatal("damage is left")
	}
	r.sync(1)
	r.expect(written, nil)
}
