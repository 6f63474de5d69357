package broker

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/share"
	"github.com/weirmq/weir/protocol"
)

// sharer polls its requests by hand, so that a test decides their order.
type sharer struct {
	n          *testNode
	member     string
	epoch      int32
	connection share.Connection
	request    *share.Request
}

// startQueue returns a node whose group "g" reads topic "t", which has one record.
func startQueue(t *testing.T) *testNode {
	n := startNode(t, nil)
	n.createTopic("t", 1, nil)
	w := n.connect()
	eventually(t, "the group has the partition", func() bool {
		beat := w.ask(&kmsg.ShareGroupHeartbeatRequest{Version: 1, GroupID: "g", MemberID: "m", SubscribedTopicNames: []string{"t"}})
		w.ask(&kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
		assignment := beat.(*kmsg.ShareGroupHeartbeatResponse).Assignment
		return assignment != nil && len(assignment.TopicPartitions) > 0
	})
	first := &sharer{n: n, member: "first"}
	eventually(t, "the group has a start", func() bool {
		first.begin(0).expect(0)
		offsets := w.ask(&kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: "g"}}})
		topics := offsets.(*kmsg.DescribeShareGroupOffsetsResponse).Groups[0].Topics
		return len(topics) > 0 && topics[0].Partitions[0].StartOffset == 0
	})
	w.ask(produceRequest("t", batchOf(protocol.BatchHeader{ProducerID: -1}, time.Now().UnixMilli(), []byte("job"))))
	return n
}

// begin starts a fetch that carries any verdict on the record.
func (s *sharer) begin(wait time.Duration, verdict ...int8) *sharer {
	var partition kmsg.ShareFetchRequestTopicPartition
	if len(verdict) > 0 {
		partition.AcknowledgementBatches = []kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{{AcknowledgeTypes: verdict}}
	}
	s.request = s.n.shares.BeginFetch(&kmsg.ShareFetchRequest{
		Version: 2, GroupID: new("g"), MemberID: &s.member, ShareSessionEpoch: s.epoch,
		MaxWaitMillis: int32(wait.Milliseconds()), MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: 1,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: s.n.cluster.Image().Topic("t").ID, Partitions: []kmsg.ShareFetchRequestTopicPartition{partition}}},
	}, share.Caller{Connection: &s.connection, MayRead: func(string) bool { return true }}, time.Now())
	s.epoch++
	return s
}

func (s *sharer) expectToWait() *sharer {
	s.n.t.Helper()
	if s.request.Poll(time.Now()) || !s.request.Hunting() {
		s.n.t.Fatalf("%s does not wait for records", s.member)
	}
	return s
}

// expect finishes the request, which must bring that delivery of the record, or for 0 none.
func (s *sharer) expect(delivery int16) *sharer {
	s.n.t.Helper()
	for ctx := bounded(s.n.t); !s.request.Poll(time.Now()); {
		select {
		case <-s.request.Changed():
		case <-ctx.Done():
			s.n.t.Fatalf("%s gets no answer", s.member)
		}
	}
	var got int16
	for i, topic := range s.request.Response.Topics {
		protocol.ReleaseSpans(s.request.Records[i])
		for _, acquired := range topic.Partitions[0].AcquiredRecords {
			got = acquired.DeliveryCount
		}
	}
	if got != delivery {
		s.n.t.Fatalf("%s got delivery %d, want %d", s.member, got, delivery)
	}
	return s
}

func (s *sharer) close(verdict ...int8) {
	s.epoch = share.CloseEpoch
	s.begin(0, verdict...).expect(0)
}

func TestAReleasedRecordGoesFirstToAMemberThatWasWaiting(t *testing.T) {
	t.Parallel()
	n := startQueue(t)
	failing, sound := &sharer{n: n, member: "failing"}, &sharer{n: n, member: "sound"}
	failing.begin(time.Hour).expect(1)
	failing.begin(time.Hour, share.Release).expect(2)
	sound.begin(time.Hour).expectToWait()
	failing.begin(time.Hour, share.Release).expectToWait()
	sound.expect(3)
	sound.begin(time.Hour, share.Release).expectToWait()
	failing.expect(4)
}

func TestMembersThatCloseTogetherDoNotPassARecordAround(t *testing.T) {
	t.Parallel()
	for name, verdict := range map[string][]int8{"released by name": {share.Release}, "left unacknowledged": nil} {
		t.Run(name, func(t *testing.T) {
			n := startQueue(t)
			holder := (&sharer{n: n, member: "holder"}).begin(time.Hour).expect(1)
			var others []*sharer
			for i := range 20 {
				others = append(others, (&sharer{n: n, member: fmt.Sprint(i)}).begin(time.Hour).expectToWait())
			}
			holder.close(verdict...)
			for _, other := range others {
				other.expect(0).close()
			}
			(&sharer{n: n, member: "next"}).begin(time.Hour).expect(2)
		})
	}
}

func TestARecordThatEndsEveryConsumerIsGivenUp(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		deliveries int16
		end        func(*sharer)
	}{
		"their connections drop": {5, func(s *sharer) { s.connection.Close(time.Now()) }},
		"they close":             {10, func(s *sharer) { s.close() }},
		"they release and close": {10, func(s *sharer) { s.close(share.Release) }},
	} {
		t.Run(name, func(t *testing.T) {
			n := startQueue(t)
			for i := range c.deliveries {
				c.end((&sharer{n: n, member: fmt.Sprint(i)}).begin(time.Hour).expect(i + 1))
			}
			(&sharer{n: n, member: "last"}).begin(time.Hour).expectToWait()
		})
	}
}
