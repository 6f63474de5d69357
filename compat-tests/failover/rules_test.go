package failover_test

import (
	"context"
	"flag"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// withBrokers has one node that is never stopped, so that the metadata stays available.
func withBrokers(t *testing.T, more int, props h.Props) *h.Cluster {
	return h.Start(t, h.Options{Props: props, Layout: append([]h.NodeOptions{{}}, slices.Repeat([]h.NodeOptions{{Roles: h.BrokerOnly}}, more)...)})
}

func produce(t *testing.T, conn *h.Conn, topic string, acks int16, value string) int16 {
	t.Helper()
	return h.Do(t, conn, 9, &kmsg.ProduceRequest{Acks: acks, TimeoutMillis: timeoutMillis, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: h.Values(value).Bytes()}},
	}}}).Topics[0].Partitions[0].ErrorCode
}

func requireEnd(t *testing.T, c *h.Cluster, topic string, want int64) {
	t.Helper()
	_, addr := c.Leader(t, topic, 0)
	reply := h.Do(t, h.Connect(t, addr), 7, &kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: -1}},
	}}})
	require.Equal(t, want, reply.Topics[0].Partitions[0].Offset)
}

func ledBy(leader int32) func(partitionState) bool {
	return func(p partitionState) bool { return p.Leader == leader }
}

func TestNoBrokerCallsACreatedTopicUnknown(t *testing.T) {
	h.WeirOnly(t, "Kafka's brokers answer from metadata that may lag")
	c := h.Start(t, h.Options{Nodes: 3, Props: h.Props{"auto.create.topics.enable": "false"}})
	creator, others := h.Connect(t, c.Node(1).Addr), []*h.Conn{h.Connect(t, c.Node(2).Addr), h.Connect(t, c.Node(3).Addr)}
	for range 50 {
		topic := h.Name(t)
		created := h.Do(t, creator, 7, &kmsg.CreateTopicsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: 1, ReplicationFactor: 3}}})
		h.RequireCode(t, nil, created.Topics[0].ErrorCode)
		described := h.Begin(t, others[0], 12, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}})
		require.Contains(t, []int16{0, kerr.NotLeaderForPartition.Code}, produce(t, others[1], topic, 1, "x"))
		h.RequireCode(t, nil, described().Topics[0].ErrorCode)
	}
}

func TestRecreatedTopicInheritsNothingOnABrokerThatWasDown(t *testing.T) {
	c := withBrokers(t, 1, nil)
	topic := createAssigned(t, c, []int32{2, 1})
	h.RequireCode(t, nil, produce(t, h.Connect(t, c.Node(2).Addr), topic, -1, "old"))
	require.NoError(t, c.Node(2).Kill())
	awaitPartitions(t, c, topic, "the other replica to lead", ledBy(1))
	_, err := liveAdmin(t, c).DeleteTopic(h.Context(t), topic)
	require.NoError(t, err)
	_, err = liveAdmin(t, c).CreateTopic(h.Context(t), 1, 2, nil, topic)
	require.NoError(t, err)

	require.NoError(t, c.Node(2).Start())
	awaitInSync(t, c, topic)
	reassign(t, c, topic, func(int32) []int32 { return []int32{2} })
	requireEnd(t, c, topic, 0)
}

func TestEligibleReplicaLeadsWhenTheLastInSyncOneLosesItsDisk(t *testing.T) {
	c := withBrokers(t, 2, h.Props{"min.insync.replicas": "2"})
	topic := createAssigned(t, c, []int32{2, 3})
	leader := h.Connect(t, c.Node(2).Addr)
	h.RequireCode(t, nil, produce(t, leader, topic, -1, "committed"))
	require.NoError(t, c.Node(3).Stop())
	awaitPartitions(t, c, topic, "the ISR to shrink", func(p partitionState) bool { return len(p.ISR) == 1 })
	h.RequireCode(t, kerr.NotEnoughReplicas, produce(t, leader, topic, -1, "refused"))
	h.RequireCode(t, nil, produce(t, leader, topic, 1, "never visible"))
	requireEnd(t, c, topic, 1)
	described := h.Do(t, leader, 0, &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 1, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: topic}}})
	require.Equal(t, []int32{3}, described.Topics[0].Partitions[0].EligibleLeaderReplicas)

	require.NoError(t, c.Node(2).Kill())
	require.NoError(t, c.Node(2).Wipe())
	require.NoError(t, c.Node(2).Start())
	awaitPartitions(t, c, topic, "a partition that is listed without a leader", func(p partitionState) bool {
		return p.Leader == -1 && p.ErrorCode == kerr.LeaderNotAvailable.Code
	})
	require.NoError(t, c.Node(3).Start())
	awaitInSync(t, c, topic)
	require.Contains(t, string(readReplica(t, c.Node(2), topic, 0, 1)), "committed")
	requireEnd(t, c, topic, 1)
}

func TestPreferredLeaderReturnsByItself(t *testing.T) {
	c := withBrokers(t, 1, h.Props{"leader.imbalance.check.interval.seconds": "1"})
	topic := createAssigned(t, c, []int32{2, 1})
	require.NoError(t, c.Node(2).Stop())
	awaitPartitions(t, c, topic, "the other replica to lead", ledBy(1))
	require.NoError(t, c.Node(2).Start())
	awaitPartitions(t, c, topic, "the preferred leader", ledBy(2))
}

func TestFailoverOfTenThousandPartitions(t *testing.T) {
	h.WeirOnly(t, "Kafka needs minutes")
	c := h.Start(t, h.Options{Nodes: 3})
	topic := h.Name(t)
	_, err := liveAdmin(t, c).CreateTopic(h.Context(t), 10_000, 3, nil, topic)
	require.NoError(t, err)
	awaitInSync(t, c, topic)
	victim := controllerOf(t, c)
	require.NoError(t, victim.Kill())
	awaitHandOver(t, c, topic, victim)
	require.NoError(t, victim.Start())
	awaitInSync(t, c, topic)
}

var soak = flag.Duration("soak", 10*time.Minute, "how long TestFullLoadCausesNoFailover runs")

func TestFullLoadCausesNoFailover(t *testing.T) {
	h.FullOnly(t)
	c := h.Start(t, h.Options{Nodes: 3, Props: h.Props{"log.retention.check.interval.ms": "1000"}})
	topic := c.CreateTopic(t, 12, "segment.bytes=16777216", "retention.bytes=33554432")
	ctx, cancel := context.WithTimeout(t.Context(), *soak)
	defer cancel()
	var acked atomic.Int64
	var clients sync.WaitGroup
	for _, size := range []int{200, 1000, 1000, 50_000} {
		producer, value := c.Client(t, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedBytes(32<<20)), make([]byte, size)
		clients.Go(func() {
			for ctx.Err() == nil {
				producer.Produce(ctx, &kgo.Record{Topic: topic, Value: value}, func(_ *kgo.Record, err error) {
					if err == nil {
						acked.Add(int64(size))
					}
				})
			}
		})
	}
	consumer := c.Client(t, kgo.ConsumeTopics(topic))
	for ctx.Err() == nil {
		consumer.PollFetches(ctx)
	}
	clients.Wait()
	t.Logf("%d MiB acknowledged", acked.Load()>>20)
	require.Positive(t, acked.Load())
	for _, p := range c.Metadata(t, topic).Topics[0].Partitions {
		require.Zero(t, p.LeaderEpoch, "partition %d changed leader", p.Partition)
	}
	for _, n := range c.Nodes {
		require.NotRegexp(t, "fenced a broker|left the in-sync set|no longer the controller", n.Log())
	}
}
