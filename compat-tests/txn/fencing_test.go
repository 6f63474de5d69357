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

func TestWritesOutsideTheTransactionAreRefused(t *testing.T) {
	c := harness.Shared(t, 3)
	s, group := newSession(t, c, olderFlow), harness.Name(t)
	// Several topics put the leader both on and off the coordinator's node.
	for range 3 {
		topic := c.CreateTopic(t, 1)
		harness.RequireCode(t, kerr.InvalidTxnState, s.send(topic, "never added"))
		s.write(topic, "aborted")
		harness.RequireCode(t, kerr.InvalidTxnState, s.sendOffset(group, topic, 1))
		s.finish(false)
		s.awaitOffsets(topic, 2, 2)
		harness.RequireCode(t, kerr.InvalidTxnState, s.send(topic, "late"))

		newer := *s
		newer.produce, newer.offsetCommit = 11, 4
		harness.RequireCode(t, kerr.TransactionAbortable, newer.send(topic, "late"))
		harness.RequireCode(t, kerr.TransactionAbortable, newer.sendOffset(group, topic, 1))
		s.awaitOffsets(topic, 2, 2)
	}
}

func TestDelayedV2RequestsCannotTouchTheNextTransaction(t *testing.T) {
	c := harness.Shared(t, 3)
	topic, untouched, s := c.CreateTopic(t, 1), c.CreateTopic(t, 1), newSession(t, c, v2Flow)
	s.write(topic, "first")
	delayed := *s
	s.finish(false)
	require.Equal(t, delayed.epoch+1, s.epoch)
	s.write(topic, "second")

	harness.RequireCode(t, kerr.ProducerFenced, delayed.tryEnd(false).ErrorCode)
	harness.RequireCode(t, kerr.InvalidProducerEpoch, delayed.send(topic, "late"))
	harness.RequireCode(t, kerr.InvalidProducerEpoch, delayed.send(untouched, "late"))
	_, leader := c.Leader(t, topic, 0)
	marker := harness.Do(t, harness.Connect(t, leader), 2, &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: s.pid, ProducerEpoch: s.epoch, CoordinatorEpoch: s.producerOn(topic).CoordinatorEpoch, TransactionVersion: 2,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic, Partitions: []int32{0}}},
	}}})
	harness.RequireCode(t, kerr.InvalidProducerEpoch, marker.Markers[0].Topics[0].Partitions[0].ErrorCode)
	s.finish(true)
	follow(t, c, topic).requireValues("second")
}

func TestEndRepeatsButNeverReverses(t *testing.T) {
	eachFlow(t, func(t *testing.T, f flow) {
		c := harness.Shared(t, 3)
		topic, s := c.CreateTopic(t, 1), newSession(t, c, f)
		require.Zero(t, s.epoch, "a new transactional ID starts at epoch 0")
		harness.RequireCode(t, kerr.InvalidTxnState, s.tryEnd(true).ErrorCode)
		for _, commit := range []bool{true, false} {
			s.write(topic, "value")
			first := s.tryEnd(commit)
			harness.RequireCode(t, nil, first.ErrorCode)
			require.Equal(t, first, s.tryEnd(commit))
			harness.RequireCode(t, kerr.InvalidTxnState, s.tryEnd(!commit).ErrorCode)
			s.finish(commit)
		}
		s.awaitOffsets(topic, 4, 4)
	})
}

func TestInitAbortsAndFencesTheOldProducer(t *testing.T) {
	eachFlow(t, func(t *testing.T, f flow) {
		c := harness.Shared(t, 3)
		topic, s := c.CreateTopic(t, 1), newSession(t, c, f)
		s.write(topic, "zombie")
		zombie := *s
		s.init(time.Minute)
		s.awaitOffsets(topic, 2, 2)

		harness.RequireCode(t, kerr.InvalidProducerEpoch, zombie.send(topic, "zombie"))
		harness.RequireCode(t, kerr.ProducerFenced, zombie.tryEnd(true).ErrorCode)
		harness.RequireCode(t, kerr.ProducerFenced, zombie.add(2, topic))
		harness.RequireCode(t, kerr.InvalidProducerEpoch, zombie.add(1, topic))
		zombie.end = 1
		harness.RequireCode(t, kerr.InvalidProducerEpoch, zombie.tryEnd(true).ErrorCode)
		for version, want := range map[int16]*kerr.Error{3: kerr.InvalidProducerEpoch, 5: kerr.ProducerFenced} {
			claim := &kmsg.InitProducerIDRequest{Version: version, TransactionTimeoutMillis: 1000, ProducerID: zombie.pid, ProducerEpoch: zombie.epoch}
			harness.RequireCode(t, want, zombie.tryInit(claim).ErrorCode)
		}
		s.write(topic, "successor")
		s.finish(true)
		follow(t, c, topic).requireValues("successor")
	})
}

func TestAbandonedTransactionTimesOut(t *testing.T) {
	eachFlow(t, func(t *testing.T, f flow) {
		c := harness.Shared(t, 3)
		topic, s := c.CreateTopic(t, 1), newSession(t, c, f)
		s.init(2 * time.Second)
		s.write(topic, "abandoned")
		s.awaitOffsets(topic, 2, 2)
		s.awaitState("CompleteAbort")
		require.Len(t, s.fetch(topic, 0, plenty).AbortedTransactions, 1)
		harness.RequireCode(t, kerr.InvalidProducerEpoch, s.send(topic, "late"))
		lateCommit := kerr.ProducerFenced
		if f == v2Flow && c.Broker == harness.Kafka {
			lateCommit = kerr.InvalidTxnState // which Kafka Streams cannot recover from
		}
		harness.RequireCode(t, lateCommit, s.tryEnd(true).ErrorCode)

		// Nobody else has taken the ID, so its producer may carry on.
		again := s.tryInit(&kmsg.InitProducerIDRequest{Version: 5, TransactionTimeoutMillis: 60_000, ProducerID: s.pid, ProducerEpoch: s.epoch})
		harness.RequireCode(t, nil, again.ErrorCode)
		require.Equal(t, s.epoch+1, again.ProducerEpoch)
	})
}

func TestBadRequestsAreRefused(t *testing.T) {
	c := harness.Shared(t, 3)
	topic, s := c.CreateTopic(t, 1), newSession(t, c, olderFlow)
	for _, timeoutMs := range []int32{0, 3_600_000} {
		harness.RequireCode(t, kerr.InvalidTransactionTimeout, s.tryInit(&kmsg.InitProducerIDRequest{TransactionTimeoutMillis: timeoutMs}).ErrorCode)
	}
	harness.RequireCode(t, kerr.InvalidRequest, s.tryInit(&kmsg.InitProducerIDRequest{Version: 3, TransactionTimeoutMillis: 1000, ProducerID: -1}).ErrorCode)
	id, addr := s.coordinator()
	conn := harness.Connect(t, addr)
	harness.RequireCode(t, kerr.InvalidRequest, harness.Do(t, conn, 1, &kmsg.InitProducerIDRequest{TransactionalID: new(""), TransactionTimeoutMillis: 1000}).ErrorCode)

	added := harness.Do(t, conn, 0, &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: s.id, ProducerID: s.pid, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: []int32{0, 1}}},
	})
	require.ElementsMatch(t, []kmsg.AddPartitionsToTxnResponseTopicPartition{
		{Partition: 0, ErrorCode: kerr.OperationNotAttempted.Code}, {Partition: 1, ErrorCode: kerr.UnknownTopicOrPartition.Code},
	}, added.Topics[0].Partitions)
	require.Equal(t, "Empty", s.describe().State)

	for _, b := range c.Metadata(t).Brokers {
		if b.NodeID != id {
			reply := harness.Do(t, harness.Connect(t, fmt.Sprintf("%s:%d", b.Host, b.Port)), 3, &kmsg.EndTxnRequest{TransactionalID: s.id, ProducerID: s.pid})
			harness.RequireCode(t, kerr.NotCoordinator, reply.ErrorCode)
		}
	}
	s.pid++
	harness.RequireCode(t, kerr.InvalidProducerIDMapping, s.add(3, topic))
	harness.RequireCode(t, kerr.InvalidProducerIDMapping, s.send(topic, "stranger"))
}
