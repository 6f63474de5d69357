package txn_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

// flow is the set of request versions that one generation of clients uses.
type flow struct {
	name                       string
	produce, end, offsetCommit int16
}

var (
	olderFlow = flow{"older", 10, 3, 3}
	v2Flow    = flow{"v2", 12, 5, 5}
)

func eachFlow(t *testing.T, test func(*testing.T, flow)) {
	for _, f := range []flow{olderFlow, v2Flow} {
		t.Run(f.name, func(t *testing.T) { test(t, f) })
	}
}

// session is a transactional producer made of single requests. A copy is the same producer, frozen in time.
type session struct {
	flow
	t       *testing.T
	cluster *harness.Cluster
	id      string
	pid     int64
	epoch   int16
	// sequences holds the next sequence for each topic and epoch. Only partition 0 is written.
	sequences map[string]int32
}

func newSession(t *testing.T, c *harness.Cluster, f flow) *session {
	s := &session{flow: f, t: t, cluster: c, id: harness.Name(t), sequences: map[string]int32{}}
	s.init(time.Minute)
	return s
}

// settled repeats a request until it gets an answer that a client would not retry.
func settled(t *testing.T, try func() (int16, error)) (code int16) {
	t.Helper()
	harness.Eventually(t, "a final answer", func() (err error) {
		if code, err = try(); err == nil && (kerr.IsRetriable(kerr.ErrorForCode(code)) || code == kerr.ConcurrentTransactions.Code) {
			err = kerr.ErrorForCode(code)
		}
		return err
	})
	return code
}

// coordinator returns the node that some broker names as the transaction's coordinator.
func (s *session) coordinator() (id int32, addr string) {
	settled(s.t, func() (code int16, err error) {
		for _, broker := range s.cluster.Addrs() {
			var reply kmsg.Response
			if reply, err = harness.Ask(broker, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: s.id, CoordinatorType: 1}); err == nil {
				found := reply.(*kmsg.FindCoordinatorResponse)
				id, addr = found.NodeID, fmt.Sprintf("%s:%d", found.Host, found.Port)
				return found.ErrorCode, nil
			}
		}
		return 0, err
	})
	return id, addr
}

// ask sends a request to wherever locate says, until the code in the reply is final.
func ask[R kmsg.Response](t *testing.T, locate func() (int32, string), request harness.Request[R], code func(R) int16) (reply R) {
	t.Helper()
	settled(t, func() (int16, error) {
		_, addr := locate()
		answer, err := harness.Ask(addr, request)
		if err != nil {
			return 0, err
		}
		reply = answer.(R)
		return code(reply), nil
	})
	return reply
}

func (s *session) leader(topic string) func() (int32, string) {
	return func() (int32, string) { return s.cluster.Leader(s.t, topic, 0) }
}

func (s *session) tryInit(request *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	request.TransactionalID = &s.id
	return ask(s.t, s.coordinator, request, func(r *kmsg.InitProducerIDResponse) int16 { return r.ErrorCode })
}

func (s *session) init(timeout time.Duration) {
	reply := s.tryInit(&kmsg.InitProducerIDRequest{Version: 4, TransactionTimeoutMillis: int32(timeout.Milliseconds()), ProducerID: -1, ProducerEpoch: -1})
	harness.RequireCode(s.t, nil, reply.ErrorCode)
	s.pid, s.epoch = reply.ProducerID, reply.ProducerEpoch
}

func (s *session) add(version int16, topic string) int16 {
	code := func(r *kmsg.AddPartitionsToTxnResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode }
	return code(ask(s.t, s.coordinator, &kmsg.AddPartitionsToTxnRequest{
		Version: version, TransactionalID: s.id, ProducerID: s.pid, ProducerEpoch: s.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: []int32{0}}},
	}, code))
}

// send produces one record without adding its partition first.
func (s *session) send(topic, value string) int16 {
	key := fmt.Sprint(topic, "/", s.epoch)
	batch := harness.Values(value).From(s.pid, s.epoch, s.sequences[key]).Transactional()
	code := func(r *kmsg.ProduceResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode }
	result := code(ask(s.t, s.leader(topic), &kmsg.ProduceRequest{
		Version: s.produce, TransactionID: &s.id, Acks: -1, TimeoutMillis: 30_000,
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch.Bytes()}}}},
	}, code))
	if result == 0 {
		s.sequences[key]++
	}
	return result
}

func (s *session) write(topic, value string) {
	s.t.Helper()
	if s.flow == olderFlow {
		harness.RequireCode(s.t, nil, s.add(3, topic))
	}
	harness.RequireCode(s.t, nil, s.send(topic, value))
}

// tryEnd leaves the session as it is, so that the request can be repeated.
func (s *session) tryEnd(commit bool) *kmsg.EndTxnResponse {
	request := &kmsg.EndTxnRequest{Version: s.end, TransactionalID: s.id, ProducerID: s.pid, ProducerEpoch: s.epoch, Commit: commit}
	return ask(s.t, s.coordinator, request, func(r *kmsg.EndTxnResponse) int16 { return r.ErrorCode })
}

func (s *session) finish(commit bool) {
	s.t.Helper()
	reply := s.tryEnd(commit)
	harness.RequireCode(s.t, nil, reply.ErrorCode)
	if s.flow == v2Flow {
		s.pid, s.epoch = reply.ProducerID, reply.ProducerEpoch
	}
}

func (s *session) addGroup(version int16, group string) int16 {
	request := &kmsg.AddOffsetsToTxnRequest{Version: version, TransactionalID: s.id, ProducerID: s.pid, ProducerEpoch: s.epoch, Group: group}
	return ask(s.t, s.coordinator, request, func(r *kmsg.AddOffsetsToTxnResponse) int16 { return r.ErrorCode }).ErrorCode
}

// sendOffset commits an offset without adding the group first.
func (s *session) sendOffset(group, topic string, offset int64) int16 {
	code := func(r *kmsg.TxnOffsetCommitResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode }
	return code(ask(s.t, func() (int32, string) { return s.cluster.Coordinator(s.t, group) }, &kmsg.TxnOffsetCommitRequest{
		Version: s.offsetCommit, TransactionalID: s.id, Group: group, ProducerID: s.pid, ProducerEpoch: s.epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}}}},
	}, code))
}

func (s *session) commitOffset(group, topic string, offset int64) {
	s.t.Helper()
	if s.cluster.Coordinator(s.t, group); s.flow == olderFlow {
		harness.RequireCode(s.t, nil, s.addGroup(3, group))
	}
	harness.RequireCode(s.t, nil, s.sendOffset(group, topic, offset))
}

func (s *session) describe() kmsg.DescribeTransactionsResponseTransactionState {
	request := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.id}}
	return ask(s.t, s.coordinator, request, func(r *kmsg.DescribeTransactionsResponse) int16 { return r.TransactionStates[0].ErrorCode }).TransactionStates[0]
}

func (s *session) awaitState(want string) {
	s.t.Helper()
	harness.Until(s.t, "the transaction to be "+want, func() bool { return s.describe().State == want })
}

func committedFetch(topic string, offset int64, maxBytes, waitMs int32) *kmsg.FetchRequest {
	return &kmsg.FetchRequest{
		Version: 11, ReplicaID: -1, MaxWaitMillis: waitMs, MinBytes: 1, MaxBytes: maxBytes, IsolationLevel: 1, SessionEpoch: -1,
		Topics: []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{
			{FetchOffset: offset, CurrentLeaderEpoch: -1, LogStartOffset: -1, PartitionMaxBytes: maxBytes},
		}}},
	}
}

// fetch reads partition 0 under read_committed, without waiting.
func (s *session) fetch(topic string, offset int64, maxBytes int32) kmsg.FetchResponseTopicPartition {
	s.t.Helper()
	code := func(r *kmsg.FetchResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode }
	reply := ask(s.t, s.leader(topic), committedFetch(topic, offset, maxBytes, 0), code)
	require.Zero(s.t, code(reply))
	return reply.Topics[0].Partitions[0]
}

func (s *session) awaitOffsets(topic string, lastStable, highWatermark int64) {
	s.t.Helper()
	harness.Eventually(s.t, "the watermarks of "+topic, func() error {
		if got := s.fetch(topic, 0, 1); got.LastStableOffset != lastStable || got.HighWatermark != highWatermark {
			return fmt.Errorf("last stable offset %d and high watermark %d, want %d and %d", got.LastStableOffset, got.HighWatermark, lastStable, highWatermark)
		}
		return nil
	})
}
