package broker

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

func TestARefusedFetchThatWaitsForMemoryCanBeEvicted(t *testing.T) {
	t.Parallel()
	n := startNode(t, nil)
	n.budget.replies.Charge(n.budget.replies.Size())
	must(n.connect().Write(frameOf(&kmsg.FetchRequest{Version: 11, ReplicaID: -1, SessionID: 7, SessionEpoch: 7})))
	eventually(t, "the fetch waits", n.budget.replies.Pressed)
	n.budget.holders.list()[0].evict(errNoReplyMemory)
	eventually(t, "its connection has ended", func() bool { return n.budget.holders.evicted.Load() == 1 })
	check(t, n.connect().exchange(frameOf(&kmsg.ApiVersionsRequest{})))
}

func TestAShareFetchWaitsForReplyMemory(t *testing.T) {
	t.Parallel()
	n := startNode(t, nil)
	replies, w := n.budget.replies, n.connect()
	replies.Charge(replies.Size())
	must(w.Write(frameOf(&kmsg.ShareFetchRequest{Version: 1, GroupID: new("g"), MemberID: new("m"), MaxBytes: 1000, MaxRecords: 1})))
	eventually(t, "the fetch waits", replies.Pressed)
	replies.Charge(-replies.Size())
	check(t, w.exchange(nil))
	eventually(t, "its memory is free", func() bool { return replies.Used() == 0 })
}

func TestAConnectionKeepsNothingOfAnAnsweredRequest(t *testing.T) {
	t.Parallel()
	n := startNode(t, nil)
	w, long := n.connect(), strings.Repeat("x", 30_000)
	w.ask(&kmsg.ProduceRequest{Version: 9, Acks: 1, TransactionID: &long})
	w.ask(&kmsg.FetchRequest{Version: 12, ReplicaID: -1, SessionEpoch: -1, Rack: long, ForgottenTopics: make([]kmsg.FetchRequestForgottenTopic, 1000)})
	c := n.budget.holders.list()[0]
	check(t, w.Close())
	eventually(t, "the connection has ended", func() bool { return len(n.budget.holders.list()) == 0 })
	if c.header.ClientID != nil || c.produceRequest.TransactionID != nil || c.fetchRequest.Rack != "" || c.fetchRequest.ForgottenTopics != nil {
		t.Error("the connection kept a part of its requests")
	}
}

func TestLongNamesAndTagsCountAgainstTheBudget(t *testing.T) {
	t.Parallel()
	n := startNode(t, smallBudget)
	longNames := slices.Repeat([]kmsg.ProduceRequestTopic{{Topic: strings.Repeat("x", 30_000)}}, 100)
	var tags kmsg.Tags
	for tag := range uint32(10_000) {
		tags.Set(tag+100, nil)
	}
	for name, req := range map[string]kmsg.Request{
		"topics to write": &kmsg.ProduceRequest{Version: 9, Acks: 1, Topics: longNames},
		"a fetch's tags":  &kmsg.FetchRequest{Version: 12, ReplicaID: -1, UnknownTags: tags},
		"other tags":      &kmsg.HeartbeatRequest{Version: 4, UnknownTags: tags},
	} {
		t.Run(name, func(t *testing.T) { wire{n.connect(), t}.expectClosedBy(frameOf(req)) })
	}
}

// stuckReply holds back the replies behind it, as a client that does not read would.
type stuckReply kmsg.Key

func (r stuckReply) key() kmsg.Key         { return kmsg.Key(r) }
func (stuckReply) finished() bool          { return false }
func (stuckReply) weight() int             { return 0 }
func (stuckReply) stopwatch() *timing      { return new(timing) }
func (stuckReply) encode(*protocol.Output) {}

func TestUnansweredRequestsWeighWhatTheyKeep(t *testing.T) {
	t.Parallel()
	n := startNode(t, nil)
	const kept = 30_000
	long := strings.Repeat("x", kept)
	for _, req := range []kmsg.Request{
		&kmsg.OffsetCommitRequest{Version: 8, Group: "g", Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Metadata: &long}}},
		}},
		produceRequest(long),
		&kmsg.ProduceRequest{Version: 9, Acks: 1, Topics: make([]kmsg.ProduceRequestTopic, 1000)},
	} {
		w := n.connect()
		w.ask(&kmsg.ApiVersionsRequest{})
		q := &n.budget.holders.list()[0].replies
		check(t, q.drain())
		check(t, q.add(stuckReply(req.Key())))
		must(w.Write(frameOf(req)))
		weight := 0
		eventually(t, "the reply is queued", func() bool {
			q.mu.Lock()
			defer q.mu.Unlock()
			weight = q.partitions
			return weight > 0
		})
		if weight*entryBytes < kept {
			t.Errorf("%T weighs only %d", req, weight)
		}
		q.abort()
		eventually(t, "the connection has ended", func() bool { return len(n.budget.holders.list()) == 0 })
	}
}

func TestTheInterBrokerListenerGetsOnlyAMarginOfConnections(t *testing.T) {
	limits := newNode(t, smallBudget).cfg
	conns, host := connSet{total: int(limits.MemoryShares().Connections)}, netip.IPv6Loopback()
	check(t, conns.overrides.update(t.Context(), limits))
	check(t, conns.admit(host, true, limits))
	conns.total *= 2
	if err := conns.admit(host, true, limits); err == nil || !strings.Contains(err.Error(), "memory.max.bytes") {
		t.Errorf("got %v, want a refusal for want of memory", err)
	}
}
