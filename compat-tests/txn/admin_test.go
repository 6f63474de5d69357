package txn_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

// producerOn returns the only producer of a topic.
func (s *session) producerOn(topic string) kmsg.DescribeProducersResponseTopicPartitionActiveProducer {
	request := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: topic, Partitions: []int32{0}}}}
	reply := ask(s.t, s.leader(topic), request, func(r *kmsg.DescribeProducersResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
	require.Len(s.t, reply.Topics[0].Partitions[0].ActiveProducers, 1)
	return reply.Topics[0].Partitions[0].ActiveProducers[0]
}

func TestTransactionsAreDescribedAndListed(t *testing.T) {
	c := harness.Shared(t, 3)
	topic, s := c.CreateTopic(t, 1), newSession(t, c, v2Flow)
	s.write(topic, "a")
	s.write(topic, "b")

	state := s.describe()
	require.Positive(t, state.StartTimestamp)
	require.Equal(t, kmsg.DescribeTransactionsResponseTransactionState{
		TransactionalID: s.id, State: "Ongoing", TimeoutMillis: 60_000, StartTimestamp: state.StartTimestamp, ProducerID: s.pid,
		Topics: []kmsg.DescribeTransactionsResponseTransactionStateTopic{{Topic: topic, Partitions: []int32{0}}},
	}, state)
	producer := s.producerOn(topic)
	require.Equal(t, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
		ProducerID: s.pid, LastSequence: 1, LastTimestamp: producer.LastTimestamp, CoordinatorEpoch: -1,
	}, producer)

	list := func(request kmsg.ListTransactionsRequest) *kmsg.ListTransactionsResponse {
		request.Version, request.ProducerIDFilters = 2, []int64{s.pid}
		return ask(t, s.coordinator, &request, func(r *kmsg.ListTransactionsResponse) int16 { return r.ErrorCode })
	}
	found := list(kmsg.ListTransactionsRequest{DurationFilterMillis: -1, StateFilters: []string{"Ongoing", "Busy"}, TransactionalIDPattern: new("Test|Test.*")})
	require.Equal(t, []kmsg.ListTransactionsResponseTransactionState{{TransactionalID: s.id, ProducerID: s.pid, TransactionState: "Ongoing"}}, found.TransactionStates)
	require.Equal(t, []string{"Busy"}, found.UnknownStateFilters)
	require.Empty(t, list(kmsg.ListTransactionsRequest{DurationFilterMillis: -1, StateFilters: []string{"Empty"}}).TransactionStates)
	require.Empty(t, list(kmsg.ListTransactionsRequest{DurationFilterMillis: time.Hour.Milliseconds()}).TransactionStates)
	require.Empty(t, list(kmsg.ListTransactionsRequest{DurationFilterMillis: -1, TransactionalIDPattern: new("Test")}).TransactionStates)
	harness.RequireCode(t, kerr.InvalidRegularExpression, list(kmsg.ListTransactionsRequest{TransactionalIDPattern: new("(")}).ErrorCode)

	s.id += "-unknown"
	harness.RequireCode(t, kerr.TransactionalIDNotFound, s.describe().ErrorCode)
}

func TestOperatorAbortsATransactionWithKafkasTool(t *testing.T) {
	c := harness.Shared(t, 3)
	topic, s := c.CreateTopic(t, 1), newSession(t, c, v2Flow)
	s.write(topic, "stuck")
	harness.Run(t, harness.Tool("kafka-transactions", "--bootstrap-server", c.Bootstrap(), "abort", "--topic", topic, "--partition", "0", "--start-offset", "0"))
	s.awaitOffsets(topic, 2, 2)
	require.Len(t, s.fetch(topic, 0, plenty).AbortedTransactions, 1)
}

func TestTransactionEndsAlthoughItsTopicWasDeleted(t *testing.T) {
	c := harness.Shared(t, 3)
	deleted, kept, s := c.CreateTopic(t, 1), c.CreateTopic(t, 1), newSession(t, c, v2Flow)
	s.write(deleted, "gone")
	s.write(kept, "kept")
	_, err := c.Admin(t).DeleteTopic(harness.Context(t), deleted)
	require.NoError(t, err)
	s.finish(true)
	s.awaitState("CompleteCommit")
	follow(t, c, kept).requireValues("kept")
}

func TestIdleTransactionalIDExpires(t *testing.T) {
	c := harness.Start(t, harness.Options{Props: harness.Props{
		"transactional.id.expiration.ms": "200", "transaction.remove.expired.transaction.cleanup.interval.ms": "50",
	}})
	s := newSession(t, c, v2Flow)
	harness.Until(t, "the ID to expire", func() bool { return s.describe().ErrorCode == kerr.TransactionalIDNotFound.Code })
	harness.RequireCode(t, kerr.InvalidProducerIDMapping, s.tryEnd(false).ErrorCode)
	expired := s.pid
	s.init(time.Minute)
	require.NotEqual(t, expired, s.pid)
}
