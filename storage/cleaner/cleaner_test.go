package cleaner

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage"
	"github.com/weirmq/weir/storage/producers"
	"github.com/weirmq/weir/storage/vfs"
)

func (r *rig) after(d time.Duration) {
	r.now = r.now.Add(d)
	r.clean()
}

func TestTombstoneStaysFromTheFirstCleaningThatSeesIt(t *testing.T) {
	r := newRig(t, 1, nil)
	r.write("a=1", "b=1")
	r.write("a", "b=")
	r.write("c=1")
	r.seal()
	r.after(time.Hour)
	r.expect("a b= c=1")
	r.must(r.store.Checkpoint())
	r.powerCut()
	r.after(999 * time.Millisecond)
	r.expect("a b= c=1")
	r.after(time.Millisecond)
	r.expect("b= c=1")
}

func TestTombstoneWaitsForEveryReplica(t *testing.T) {
	r := newRig(t, 1, nil)
	r.elsewhere = false
	r.write("a=1", "a", "b=1")
	r.seal()
	r.after(0)
	r.after(time.Hour)
	r.expect("a b=1")
	r.elsewhere = true
	r.after(0)
	r.expect("b=1")
}

func TestReplicaCompactsWhenAnotherWaitsForIt(t *testing.T) {
	r := newRig(t, 1, map[string]string{"min.cleanable.dirty.ratio": "1"})
	r.write("a=1", "a")
	r.after(time.Hour)
	if got := r.cleaner.Reach(r.log.ID(), 2); got != 0 {
		t.Fatalf("cleaned up to %d before being asked", got)
	}
	r.after(0)
	r.expect("a")
	if got := r.cleaner.Reach(r.log.ID(), 2); got != 2 {
		t.Fatalf("cleaned up to %d, want 2", got)
	}
}

func TestCompactionStopsAtAnOpenTransaction(t *testing.T) {
	r := newRig(t, 1, nil)
	r.write("a=1", "a=2")
	r.seal()
	r.transact(7, "a=3")
	r.write("b=1", "b=2")
	r.seal()
	r.after(0)
	r.expect("a=2 a=3 b=1 b=2")
}

func TestAbortedRecordSupersedesNothingAndMarkersOutliveTheirData(t *testing.T) {
	r := newRig(t, 1, nil)
	r.transact(7, "a=kept")
	r.end(7, true)
	r.transact(7, "a=aborted")
	r.end(7, false)
	r.transact(7, "b=old")
	r.end(7, true)
	for range 6 {
		r.transact(7, "b=new")
	}
	r.end(7, true)
	r.seal()
	r.after(0)
	r.expect("a=kept commit abort commit () () () () () b=new commit")
	r.after(time.Second)
	r.expect("a=kept commit () () () () () b=new commit")
	r.powerCut()
	if aborted := r.log.AbortedIn(0, 100); len(aborted) != 0 {
		t.Fatalf("consumers would wait for the marker of %v", aborted)
	}
}

func TestWhatAProducerMayResendAndTheBatchBeforeStayEmptied(t *testing.T) {
	r := newRig(t, 1, nil)
	for range 10 {
		r.commit(r.batch(protocol.BatchHeader{ProducerID: 7}, "a=1", "a=2"), producers.FromClient)
	}
	r.write("a=3")
	r.seal()
	r.after(0)
	r.expect("() () () () () () a=3")
}

func TestAProducersLastCommittedBatchOutlivesTheUncommittedOnes(t *testing.T) {
	r := newRig(t, 1, nil)
	r.commit(r.batch(protocol.BatchHeader{ProducerID: 7}, "b=1"), producers.FromClient)
	r.commit(r.batch(protocol.BatchHeader{ProducerID: 7}, "a=1"), producers.FromClient)
	r.write("a=2")
	r.seal()
	committed := r.log.Offsets().End
	for range 5 {
		_, err := r.log.Append(r.batch(protocol.BatchHeader{ProducerID: 7}, "c=1"), 0, producers.FromClient, 0)
		r.must(err)
	}
	r.after(0)
	r.must(r.log.Truncate(committed))
	r.expect("b=1 () a=2")
}

func TestLagSettingsDecideWhen(t *testing.T) {
	r := newRig(t, 1, map[string]string{"min.compaction.lag.ms": "1000", "max.compaction.lag.ms": "5000", "min.cleanable.dirty.ratio": "0.9"})
	r.write("a=1", "a=2")
	r.seal()
	r.after(999 * time.Millisecond)
	r.expect("a=1 a=2")
	r.after(time.Millisecond)
	r.expect("a=2")
	r.write("a=3") // Too little dirt, and in the active segment.
	r.after(5 * time.Second)
	r.expect("a=2 a=3")
	r.after(time.Millisecond)
	r.expect("a=3")
}

func TestMoreKeysThanFitTakeSeveralPasses(t *testing.T) {
	r := newRig(t, 1, nil)
	var older, newer []string
	for i := range 200 {
		older, newer = append(older, strconv.Itoa(i)+"=1"), append(newer, strconv.Itoa(i)+"=2")
	}
	r.write(older...)
	r.write(newer...)
	r.seal()
	r.after(0)
	r.expect(strings.Join(newer, " "))
}

func TestOneBadPartitionStopsNoOther(t *testing.T) {
	r := newRig(t, 1, nil)
	for index := range int32(2) {
		r.log = r.create(index)
		r.write("a=1", "a=2")
		r.seal()
	}
	r.must(r.store.Checkpoint())
	r.powerCut()
	file, err := r.disk.Open("/data/t-0/00000000000000000000.log", vfs.Flag(0))
	r.must(err)
	_, err = file.WriteAt([]byte{0xff, 0xff}, 65)
	r.must(errors.Join(err, file.Close()))
	r.log = r.create(1)
	r.log.SetHighWatermark(2)
	r.after(0)
	r.expect("a=2")
}

func TestPlannedPassStopsWhenTheTopicAsksToKeepMore(t *testing.T) {
	for _, settings := range []map[string]string{
		{"cleanup.policy": "delete"},
		{"cleanup.policy": "compact", "min.compaction.lag.ms": "60000"},
	} {
		r := newRig(t, 1, nil)
		r.write("a=1", "a=2")
		r.seal()
		planned := r.cleaner.plan(t.Context())[0]
		r.log.SetConfig(r.broker.Topic(settings, 1))
		if err := planned.run(t.Context(), newKeyMap(1024), &pacer{bytesPerSecond: 1e12}); !errors.Is(err, storage.ErrChanged) {
			t.Errorf("after %v the pass ended with %v", settings, err)
		}
		r.expect("a=1 a=2")
	}
}
