package txn_test

import (
	"math"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

func TestEveryVersionOfTheOlderFlowCommits(t *testing.T) {
	c := harness.Shared(t, 3)
	topic, group := c.CreateTopic(t, 1), harness.Name(t)
	c.Coordinator(t, group)
	s := newSession(t, c, olderFlow)
	var want []string
	for version := range int16(6) {
		s.flow = flow{produce: 3 + version, end: min(version, 4), offsetCommit: min(version, 4)}
		started := s.tryInit(&kmsg.InitProducerIDRequest{Version: version, TransactionTimeoutMillis: 60_000, ProducerID: -1, ProducerEpoch: -1})
		require.Equal(t, s.epoch+1, started.ProducerEpoch)
		s.epoch++
		want = append(want, strconv.Itoa(int(version)))
		harness.RequireCode(t, nil, s.add(min(version, 3), topic))
		harness.RequireCode(t, nil, s.send(topic, want[version]))
		harness.RequireCode(t, nil, s.addGroup(min(version, 4), group))
		harness.RequireCode(t, nil, s.sendOffset(group, topic, int64(version)))
		s.finish(true)
	}
	follow(t, c, topic).requireValues(want...)
}

func TestBrokersVerifyAndAddPartitions(t *testing.T) {
	c := harness.Shared(t, 3)
	topic := c.CreateTopic(t, 2)
	for _, version := range []int16{4, 5} {
		s := newSession(t, c, olderFlow)
		request := func(verifyOnly bool, partitions ...int32) map[int32]int16 {
			reply := ask(t, s.coordinator, &kmsg.AddPartitionsToTxnRequest{Version: version, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
				TransactionalID: s.id, ProducerID: s.pid, VerifyOnly: verifyOnly,
				Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: topic, Partitions: partitions}},
			}}}, func(r *kmsg.AddPartitionsToTxnResponse) int16 {
				return r.Transactions[0].Topics[0].Partitions[0].ErrorCode
			})
			codes := map[int32]int16{}
			for _, p := range reply.Transactions[0].Topics[0].Partitions {
				codes[p.Partition] = p.ErrorCode
			}
			return codes
		}
		require.Equal(t, map[int32]int16{1: 0}, request(false, 1))
		require.Equal(t, map[int32]int16{0: kerr.TransactionAbortable.Code, 1: 0}, request(true, 0, 1))
	}
}

func TestProducerOutlivesItsEpochs(t *testing.T) {
	harness.FullOnly(t)
	c := harness.Shared(t, 1)
	topic, s := c.CreateTopic(t, 1), newSession(t, c, v2Flow)
	_, addr := s.coordinator()
	conn := harness.Connect(t, addr)
	for s.epoch < math.MaxInt16-1 {
		reply := harness.Do(t, conn, 5, &kmsg.EndTxnRequest{TransactionalID: s.id, ProducerID: s.pid, ProducerEpoch: s.epoch})
		if reply.ErrorCode != kerr.ConcurrentTransactions.Code {
			harness.RequireCode(t, nil, reply.ErrorCode)
			s.epoch = reply.ProducerEpoch
		}
	}
	s.write(topic, "last epoch")
	old := *s
	s.finish(true)
	require.NotEqual(t, old.pid, s.pid)
	require.Zero(t, s.epoch)
	require.Equal(t, s.pid, old.tryEnd(true).ProducerID)
	s.write(topic, "new ID")
	s.finish(true)
	follow(t, c, topic).requireValues("last epoch", "new ID")
}
