package broker

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

var smallBudget = map[string]string{"memory.max.bytes": "67108864"}

func TestOnlyAConnectionThatStallsIsEvicted(t *testing.T) {
	const held = 16 << 20
	for name, c := range map[string]struct {
		perSecond int64
		onClient  func(second int) bool
		evictedAt int
	}{
		"it sends fast enough":        {held / 32, func(int) bool { return true }, -1},
		"it trickles":                 {minPaceBytes, func(int) bool { return true }, 2},
		"its request is being served": {0, func(int) bool { return false }, 30},
		"it stalls once answered":     {0, func(second int) bool { return second >= 20 }, 22},
	} {
		var start progress
		evictedAt := -1
		for second := 0; second < 60 && evictedAt < 0; second++ {
			now := progress{at: time.Unix(int64(second), 0), wanted: held, moved: c.perSecond * int64(second), onClient: c.onClient(second)}
			var verdict error
			if start, verdict = now.judge(start); verdict != nil {
				evictedAt = second
			}
		}
		if evictedAt != c.evictedAt {
			t.Errorf("%s: evicted at second %d, want %d", name, evictedAt, c.evictedAt)
		}
	}
}

func TestAClientThatNeverReadsItsAcknowledgementsIsEvicted(t *testing.T) {
	t.Parallel()
	n := startNode(t, smallBudget)
	n.createTopic("t", 1, nil)
	frame := frameOf(produceRequest("t", make([]protocol.Batch, 2000)...))
	ended := make(chan error, 3)
	for range 3 {
		go func(deaf wire) {
			var err error
			for err == nil {
				_, err = deaf.Write(frame)
			}
			ended <- err
		}(n.connect())
	}
	t.Log("the first to be closed got:", <-ended)
	eventually(t, "the replies fit in their memory again", func() bool {
		return n.budget.holders.evicted.Load() > 0 && !n.budget.replies.Pressed()
	})
}

func TestASmallBudgetBoundsWhatARequestDecodesTo(t *testing.T) {
	t.Parallel()
	n := startNode(t, smallBudget)
	check(t, n.connect().exchange(frameOf(&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: string(make([]byte, 30_000))})))
	n.connect().expectClosedBy(frameOf(&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: make([]string, 20_000)}))
	n.connect().expectClosedBy(frameOf(&kmsg.SyncGroupRequest{GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberAssignment: make([]byte, 1<<20)}}}))
	eventually(t, "the memory is free", func() bool { return n.budget.decoded.Used() == 0 })
}

func TestAFloodOfProducerIDsIsRefusedAndCostsOthersNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t, smallBudget)
	n.createTopic("t", 1, nil)
	write := func(w wire, id int64, sequence int32, count int) kmsg.ProduceResponseTopicPartition {
		batches := make([]protocol.Batch, count)
		for i := range batches {
			batches[i] = batchOf(protocol.BatchHeader{ProducerID: id + int64(i), BaseSequence: sequence}, 0, nil)
		}
		return w.ask(produceRequest("t", batches...)).(*kmsg.ProduceResponse).Topics[0].Partitions[count-1]
	}
	steady, flood := n.connect(), n.connect()
	first := write(steady, 1, 0, 1)
	id := int64(1000)
	for write(flood, id, 0, 1000).ErrorCode == 0 {
		if id += 1000; id > 100_000 {
			t.Fatal("the flood is never refused")
		}
	}
	if again := write(steady, 1, 0, 1); again.ErrorCode != 0 || again.BaseOffset != first.BaseOffset {
		t.Fatalf("a resent batch got %+v, and its original %+v", again, first)
	}
	check(t, kerr.ErrorForCode(write(n.connect(), 2, 0, 1).ErrorCode))
}
