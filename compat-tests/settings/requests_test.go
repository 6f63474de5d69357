package settings

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// brokerCase is a check and the static settings that it needs.
type brokerCase struct {
	settings string
	check    func(broker)
}

// together runs cases whose settings do not interfere on one broker.
func together(t *testing.T, cases ...brokerCase) {
	all := eager
	for _, c := range cases {
		all += c.settings + " "
	}
	b := start(t, all)
	for _, c := range cases {
		name, _, _ := strings.Cut(c.settings, "=")
		b.run(name, c.check)
	}
}

func TestBrokerSettings(t *testing.T) {
	together(t, slices.Concat(requestCases, groupCases, transactionCases)...)
}

var requestCases = []brokerCase{
	{"num.partitions=3", func(b broker) { require.EqualValues(b.t, 3, b.createByDefault().NumPartitions) }},
	{"broker.rack=east", func(b broker) { require.Equal(b.t, new("east"), b.Metadata(b.t).Brokers[0].Rack) }},
	{"auto.create.topics.enable=false", func(b broker) {
		name := h.Name(b.t)
		asked := h.Do(b.t, b.conn, 12, &kmsg.MetadataRequest{AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}})
		h.RequireCode(b.t, kerr.UnknownTopicOrPartition, asked.Topics[0].ErrorCode)
		h.RequireCode(b.t, nil, b.create(kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: 1}).ErrorCode)
	}},
	{"socket.request.max.bytes=100000", func(b broker) {
		tp := b.topic("")
		tp.append(aged(0, "", 99_000))
		_, err := tp.leader.RoundTrip(tp.produceRequest(aged(0, "", 100_000)))
		require.Error(b.t, err)
	}},
	{"fetch.max.bytes=2500", func(b broker) {
		tp := b.topic("")
		tp.append(aged(0, "", 5000), aged(0, "", 1000), aged(0, "", 1000), aged(0, "", 1000))
		require.Len(b.t, tp.batches(0), 1)
		require.Len(b.t, tp.batches(1), 2)
	}},
	{"max.incremental.fetch.session.cache.slots=0", func(b broker) { require.Zero(b.t, b.topic("").fetch(0).SessionID) }},
	{"max.request.partition.size.limit=2", func(b broker) {
		topics := []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: b.CreateTopic(b.t, 3)}}
		page := h.Do(b.t, b.conn, 0, &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 100, Topics: topics})
		require.Len(b.t, page.Topics[0].Partitions, 2)
		require.EqualValues(b.t, 2, page.NextCursor.Partition)
	}},
	{"log.cleaner.enable=false", func(b broker) {
		tp := b.topic(compacted)
		appendSuperseded(tp)
		for range 3 { // Retention runs less often than compaction would.
			retains(10 * time.Hour)(b.topic(segmentEach + "retention.ms=36000000"))
		}
		require.Equal(b.t, []int64{0, 1, 2}, tp.offsets())
	}},
}

var transactionCases = []brokerCase{
	{"transaction.max.timeout.ms=2000000", func(b broker) {
		h.RequireCode(b.t, nil, b.initProducer(h.Name(b.t), 2_000_000).ErrorCode)
		h.RequireCode(b.t, kerr.InvalidTransactionTimeout, b.initProducer(h.Name(b.t), 2_000_001).ErrorCode)
	}},
	{"transaction.partition.verification.enable=false", func(b broker) {
		id, tp := h.Name(b.t), b.topic("")
		producer := b.initProducer(id, 60_000)
		unannounced := tp.produceRequest(h.Values("a").From(producer.ProducerID, producer.ProducerEpoch, 0).Transactional())
		unannounced.TransactionID = &id
		h.RequireCode(b.t, nil, h.Do(b.t, tp.leader, 9, unannounced).Topics[0].Partitions[0].ErrorCode)
	}},
	{"transaction.state.log.num.partitions=2 transaction.state.log.segment.bytes=3000000", func(b broker) {
		b.initProducer(h.Name(b.t), 60_000)
		require.Len(b.t, b.partitions(transactionsTopic.name), 2)
		require.Equal(b.t, "3000000", b.describe(transactionsTopic, "segment.bytes"))
	}},
}

var (
	transactionsTopic = resource{kmsg.ConfigResourceTypeTopic, "__transaction_state"}
	offsetsTopic      = resource{kmsg.ConfigResourceTypeTopic, "__consumer_offsets"}
)

// initProducer returns the coordinator's first answer that is not retriable.
func (b broker) initProducer(id string, timeoutMs int32) (reply *kmsg.InitProducerIDResponse) {
	b.t.Helper()
	client, request := b.Client(b.t), kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = &id, timeoutMs
	h.Eventually(b.t, "a transaction coordinator", func() (err error) {
		if reply, err = request.RequestWith(h.Context(b.t), client); err == nil && kerr.IsRetriable(kerr.ErrorForCode(reply.ErrorCode)) {
			return kerr.ErrorForCode(reply.ErrorCode)
		}
		return err
	})
	return reply
}
