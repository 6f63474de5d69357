package wire

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func newProducerID(t *testing.T, c *h.Cluster, version int16) (id int64) {
	t.Helper()
	conn := h.Connect(t, c.Addrs()[0])
	h.Eventually(t, "a producer ID", func() error {
		reply := h.Do(t, conn, version, kmsg.NewPtrInitProducerIDRequest())
		id = reply.ProducerID
		return kerr.ErrorForCode(reply.ErrorCode)
	})
	return id
}

// openTransaction writes one record to partition 0 in a transaction that it leaves open.
func (tp *topic) openTransaction() *kgo.Record {
	tp.t.Helper()
	client := tp.cluster.Client(tp.t, kgo.TransactionalID(h.Name(tp.t)), kgo.TransactionTimeout(5*time.Minute))
	require.NoError(tp.t, client.BeginTransaction())
	record, err := client.ProduceSync(h.Context(tp.t), &kgo.Record{Topic: tp.name}).First()
	require.NoError(tp.t, err)
	return record
}

// sendSeven writes a producer's first seven batches and returns a check that resends the last few.
func (tp *topic) sendSeven() (resend func(last int32)) {
	producer := newProducerID(tp.t, tp.cluster, 4)
	batch := func(i int32) h.Batch { return h.Values("a", "b").From(producer, 0, 2*i) }
	for i := range int32(7) {
		tp.append(0, batch(i))
	}
	return func(last int32) {
		tp.t.Helper()
		for i := 7 - last; i < 7; i++ {
			require.EqualValues(tp.t, 2*i, tp.append(0, batch(i)))
		}
		require.EqualValues(tp.t, 14, tp.offsetAt(latest).Offset)
	}
}

func TestResendingTheLastFiveBatchesAppendsNothing(t *testing.T) {
	newTopic(t, shared(t), 1).sendSeven()(5)
}

func TestResendsAreRecognisedAfterARestart(t *testing.T) {
	tp := newTopic(t, own(t, nil), 1)
	resend := tp.sendSeven()
	remembered := int32(5)
	if h.Target() == h.Kafka {
		remembered = 1 // Its snapshot keeps only a producer's last batch.
	}
	tp.restart((*h.Process).Kill)
	resend(remembered)
	tp.restart((*h.Process).Stop)
	resend(remembered)
}

func TestResendsAreRecognisedByANewLeader(t *testing.T) {
	t.Parallel()
	c := h.Start(t, h.Options{Nodes: 3})
	tp := &topic{t: t, cluster: c, name: c.CreateTopic(t, 1)}
	leader, addr := c.Leader(t, tp.name, 0)
	tp.conn = h.Connect(t, addr)
	resend := tp.sendSeven()
	require.NoError(t, c.Node(leader).Kill())
	_, addr = c.Leader(t, tp.name, 0)
	tp.conn = h.Connect(t, addr)
	resend(5)
}

func TestSequenceGapsAndOldEpochsAreRefused(t *testing.T) {
	c := shared(t)
	tp, producer, batch := newTopic(t, c, 1), newProducerID(t, c, 4), h.Values("a")
	tp.append(0, batch.From(producer, 0, 0))
	tp.refuses(kerr.OutOfOrderSequenceNumber, batch.From(producer, 0, 2).Bytes(), "a gap")
	tp.refuses(kerr.OutOfOrderSequenceNumber, batch.From(producer, 1, 1).Bytes(), "a new epoch past sequence 0")
	require.EqualValues(t, 1, tp.append(0, batch.From(producer, 1, 0)))
	tp.refuses(kerr.InvalidProducerEpoch, batch.From(producer, 0, 1).Bytes())
}

func TestSequenceWrapsToZero(t *testing.T) {
	c := shared(t)
	tp := newTopic(t, c, 1)
	tp.append(0, h.Values("before"))
	atEnd, across := newProducerID(t, c, 4), newProducerID(t, c, 4)
	tp.append(0, h.Values("a").From(atEnd, 0, math.MaxInt32))
	require.EqualValues(t, 2, tp.append(0, h.Values("b").From(atEnd, 0, 0)))
	tp.append(0, h.Values("a", "b", "c").From(across, 0, math.MaxInt32))
	require.EqualValues(t, 6, tp.append(0, h.Values("d").From(across, 0, 2)))
}

func TestUnknownProducerMayStartAtAnySequence(t *testing.T) {
	c := shared(t)
	tp, producer := newTopic(t, c, 1), newProducerID(t, c, 4)
	tp.append(0, h.Values("before"))
	require.EqualValues(t, 1, tp.append(0, h.Values("a").From(producer, 3, 42)))
}

func TestProducerExpiresUnlessItsTransactionIsOpen(t *testing.T) {
	c := own(t, h.Props{"producer.id.expiration.ms": "200", "producer.id.expiration.check.interval.ms": "100"})
	tp := newTopic(t, c, 1)
	open, idle := tp.openTransaction(), newProducerID(t, c, 4)
	tp.append(0, h.Values("a").From(idle, 0, 0))
	h.Eventually(t, "the idle producer to be forgotten", func() error {
		return kerr.ErrorForCode(tp.produce(0, h.Values("b").From(idle, 0, 42).Bytes()).ErrorCode)
	})
	request := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: tp.name, Partitions: []int32{0}}}}
	var remembered []int64
	for _, producer := range h.Do(t, tp.conn, 0, request).Topics[0].Partitions[0].ActiveProducers {
		remembered = append(remembered, producer.ProducerID)
	}
	require.Contains(t, remembered, open.ProducerID)
}
