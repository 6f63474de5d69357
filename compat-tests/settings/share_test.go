package settings

import (
	"fmt"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

const (
	accept int8 = iota + 1
	release
	reject
	renew
)

// sharer is a share session on a topic's only partition.
type sharer struct {
	group
	topic   *topic
	topicID [16]byte
	member  string
	epoch   int32
}

// sharer starts a group at the beginning of a new topic that has so many records, each in a batch of its own.
func (b broker) sharer(records int, settings string) *sharer {
	s := &sharer{group: b.group("share.auto.offset.reset=earliest " + settings), topic: b.topic(""), member: "a"}
	s.topicID = b.Metadata(b.t, s.topic.name).Topics[0].TopicID
	for range records {
		s.topic.append(aged(0, "key", 1))
	}
	h.Until(b.t, "an assignment", func() bool {
		assignment := s.beat("a", 0).Assignment
		return assignment != nil && len(assignment.TopicPartitions) > 0
	})
	return s
}

func (s *sharer) beat(member string, epoch int32) *kmsg.ShareGroupHeartbeatResponse {
	return h.Do(s.t, s.coordinator, 1, &kmsg.ShareGroupHeartbeatRequest{GroupID: s.id, MemberID: member, MemberEpoch: epoch, SubscribedTopicNames: []string{s.topic.name}})
}

func (s *sharer) fetch(waitMs int32) *kmsg.ShareFetchResponse {
	s.epoch++
	return h.Do(s.t, s.topic.leader, 2, &kmsg.ShareFetchRequest{
		GroupID: &s.id, MemberID: &s.member, ShareSessionEpoch: s.epoch - 1, MaxWaitMillis: waitMs, MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: 500, BatchSize: 500,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: s.topicID, Partitions: []kmsg.ShareFetchRequestTopicPartition{{}}}},
	})
}

// expect waits for a fetch to give the offsets from first to last.
func (s *sharer) expect(first, last int64, deliveries int16) *kmsg.ShareFetchResponse {
	s.t.Helper()
	reply := s.fetch(30_000)
	require.Equal(s.t, []kmsg.ShareFetchResponseTopicPartitionAcquiredRecord{{FirstOffset: first, LastOffset: last, DeliveryCount: deliveries}},
		reply.Topics[0].Partitions[0].AcquiredRecords)
	return reply
}

func (s *sharer) acknowledge(offset int64, verdict int8) int16 {
	s.epoch++
	return h.Do(s.t, s.topic.leader, 2, &kmsg.ShareAcknowledgeRequest{
		GroupID: &s.id, MemberID: &s.member, ShareSessionEpoch: s.epoch - 1, IsRenewAck: verdict == renew,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: s.topicID, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{{
			AcknowledgementBatches: []kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{{FirstOffset: offset, LastOffset: offset, AcknowledgeTypes: []int8{verdict}}},
		}}}},
	}).Topics[0].Partitions[0].ErrorCode
}

func (s *sharer) start() int64 {
	request := &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: s.id}}}
	return h.Do(s.t, s.coordinator, 1, request).Groups[0].Topics[0].Partitions[0].StartOffset
}

func (s *sharer) describe() kmsg.ShareGroupDescribeResponseGroup {
	return h.Do(s.t, s.coordinator, 1, &kmsg.ShareGroupDescribeRequest{GroupIDs: []string{s.id}}).Groups[0]
}

func TestShareGroupSettings(t *testing.T) {
	t.Parallel()
	b := start(t, `group.share.assignors=simple group.share.max.size=2
		group.share.min.session.timeout.ms=500 group.share.session.timeout.ms=100000 group.share.max.session.timeout.ms=200000
		group.share.min.heartbeat.interval.ms=50 group.share.heartbeat.interval.ms=70 group.share.max.heartbeat.interval.ms=90
		group.share.min.record.lock.duration.ms=1000 group.share.record.lock.duration.ms=200000 group.share.max.record.lock.duration.ms=300000
		group.share.min.delivery.count.limit=2 group.share.delivery.count.limit=3 group.share.max.delivery.count.limit=7
		group.share.min.partition.max.record.locks=101 group.share.partition.max.record.locks=102 group.share.max.partition.max.record.locks=2001`)

	b.run("bounds", func(b broker) {
		b.group("").expectBounds("share.session.timeout.ms", 500, 200000)
		b.group("").expectBounds("share.heartbeat.interval.ms", 50, 90)
		b.group("").expectBounds("share.record.lock.duration.ms", 1000, 300000)
		b.group("").expectBounds("share.delivery.count.limit", 2, 7)
		b.group("").expectBounds("share.partition.max.record.locks", 101, 2001)
	})
	b.run("members", func(b broker) {
		s := b.sharer(0, "")
		require.EqualValues(b.t, 70, s.beat("b", 0).HeartbeatIntervalMillis)
		h.RequireCode(b.t, kerr.GroupMaxSizeReached, s.beat("c", 0).ErrorCode)
		require.Equal(b.t, "simple", s.describe().Assignor)

		s = b.sharer(0, "share.heartbeat.interval.ms=60 share.session.timeout.ms=500")
		require.EqualValues(b.t, 60, s.beat("a", 0).HeartbeatIntervalMillis)
		h.Until(b.t, "the member to time out", func() bool { return s.describe().GroupState == "Empty" })
	})
	b.run("locks", func(b broker) {
		s := b.sharer(103, "")
		require.EqualValues(b.t, 200000, s.expect(0, 101, 1).AcquisitionLockTimeoutMillis)
		h.RequireCode(b.t, nil, s.acknowledge(0, renew))

		s = b.sharer(103, "share.partition.max.record.locks=101 share.record.lock.duration.ms=1000 share.renew.acknowledge.enable=false")
		require.EqualValues(b.t, 1000, s.expect(0, 100, 1).AcquisitionLockTimeoutMillis)
		h.RequireCode(b.t, kerr.InvalidRecordState, s.acknowledge(0, renew))
		// Kafka's locks expire batch by batch, so they may come back over several fetches.
		again := s.fetch(30_000).Topics[0].Partitions[0].AcquiredRecords
		require.NotEmpty(b.t, again)
		for _, acquired := range again {
			require.True(b.t, acquired.LastOffset <= 100 && acquired.DeliveryCount == 2, "acquired %+v", acquired)
		}
	})
	b.run("deliveries", func(b broker) {
		for settings, limit := range map[string]int16{"": 3, "share.delivery.count.limit=2": 2} {
			s := b.sharer(1, settings)
			for count := range limit {
				s.expect(0, 0, count+1)
				h.RequireCode(b.t, nil, s.acknowledge(0, release))
			}
			s.topic.append(aged(0, "key", 1))
			s.expect(1, 1, 1)
		}
	})
	b.run("dead letters", func(b broker) {
		b.setDefaults("errors.deadletterqueue.auto.create.topics.enable=true errors.deadletterqueue.topic.name.prefix=failed-")
		name := "failed-" + h.Name(b.t)
		s := b.sharer(1, "errors.deadletterqueue.copy.record.enable=true errors.deadletterqueue.topic.name="+name)
		s.expect(0, 0, 1)
		h.RequireCode(b.t, nil, s.acknowledge(0, reject))
		b.Leader(b.t, name, 0)
		require.Equal(b.t, "key", string((&topic{b, name, b.conn}).awaitLetter().Key))
	})
	b.run("a dead letter waits for its topic", func(b broker) {
		h.WeirOnly(b.t, "Kafka drops a letter that it cannot write")
		b.setDefaults("errors.deadletterqueue.topic.name.prefix=nothing-starts-so")
		letters := b.topic("errors.deadletterqueue.group.enable=true max.message.bytes=1000")
		s := b.sharer(0, "errors.deadletterqueue.copy.record.enable=true errors.deadletterqueue.topic.name="+letters.name)
		s.topic.append(aged(0, "key", 2000))
		s.expect(0, 0, 1)
		failures := b.deadLetterFailures()
		h.RequireCode(b.t, nil, s.acknowledge(0, reject))
		h.Until(b.t, "the name to be refused", func() bool { return b.deadLetterFailures() > failures })

		b.set(resource{kmsg.ConfigResourceTypeTopic, letters.name}, "errors.deadletterqueue.group.enable=false")
		b.set(everyBroker, "errors.deadletterqueue.topic.name.prefix="+letters.name[:1])
		failures = b.deadLetterFailures() + 1
		h.Until(b.t, "the topic to be refused", func() bool { return b.deadLetterFailures() > failures })
		require.Zero(b.t, s.start())
		require.Empty(b.t, letters.batches(0))

		b.set(resource{kmsg.ConfigResourceTypeTopic, letters.name}, "errors.deadletterqueue.group.enable=true")
		letter := letters.awaitLetter()
		require.Nil(b.t, letter.Value, "a record too large for the topic leaves only headers")
		require.Len(b.t, letter.Headers, 6)
		h.Until(b.t, "the queue to move on", func() bool { return s.start() == 1 })
	})
}

func TestDeadConsumersUseUpNoDeliveries(t *testing.T) {
	h.WeirOnly(t, "Kafka serves a fetch whose client has gone")
	t.Parallel()
	b := start(t, "group.share.delivery.count.limit=3")
	s := b.sharer(0, "")
	for i := range 4 {
		conn, sessions := h.Connect(b.t, b.Node(1).Addr), b.metric("weir_share_sessions")
		h.Begin(b.t, conn, 2, &kmsg.ShareFetchRequest{
			GroupID: &s.id, MemberID: new(fmt.Sprint("dead", i)), MaxWaitMillis: 60_000, MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: 1,
			Topics: []kmsg.ShareFetchRequestTopic{{TopicID: s.topicID, Partitions: []kmsg.ShareFetchRequestTopicPartition{{}}}},
		})
		h.Until(b.t, "the fetch to wait", func() bool { return b.metric("weir_share_sessions") > sessions && s.start() == 0 })
		require.NoError(b.t, conn.Conn.(*net.TCPConn).CloseWrite())
	}
	s.topic.append(aged(0, "key", 1))
	s.expect(0, 0, 1)
}

func (b broker) metric(name string) float64 {
	metrics, err := b.Node(1).Metrics()
	require.NoError(b.t, err)
	return metrics[name]
}

func (b broker) deadLetterFailures() float64 { return b.metric("weir_dead_letter_failures_total") }

func (tp *topic) awaitLetter() kmsg.Record {
	h.Until(tp.t, "a dead letter", func() bool { return len(tp.batches(0)) > 0 })
	records, err := tp.batches(0)[0].Decode()
	require.NoError(tp.t, err)
	return records[0]
}

func TestShareSessionLimit(t *testing.T) {
	t.Parallel()
	s := start(t, "group.share.max.size=1 group.share.max.share.sessions=1").sharer(1, "")
	s.expect(0, 0, 1)
	other := &sharer{group: s.group, topic: &topic{s.broker, s.topic.name, h.Connect(t, s.Node(1).Addr)}, topicID: s.topicID, member: "b"}
	h.RequireCode(t, kerr.ShareSessionLimitReached, other.fetch(0).ErrorCode)
	require.NoError(t, s.topic.leader.Conn.(*net.TCPConn).CloseWrite())
	h.Until(t, "the closed connection's session to end", func() bool {
		other.epoch = 0
		reply := other.fetch(1000)
		return reply.ErrorCode == 0 && len(reply.Topics) > 0 && len(reply.Topics[0].Partitions[0].AcquiredRecords) > 0
	})
}
