package failover_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

type partitionState = kmsg.MetadataResponseTopicPartition

func running(c *h.Cluster) []*h.Node {
	return slices.DeleteFunc(c.Brokers(), func(n *h.Node) bool { return n.Process == nil || !n.Running() })
}

// liveAdmin knows only the running brokers, since kadm gives up on some requests when a seed is down.
func liveAdmin(t *testing.T, c *h.Cluster) *kadm.Client {
	var seeds []string
	for _, n := range running(c) {
		seeds = append(seeds, n.Addr)
	}
	return kadm.NewClient(c.Client(t, kgo.SeedBrokers(seeds...)))
}

// awaitPartitions waits until every running broker says that every partition is as wanted.
func awaitPartitions(t *testing.T, c *h.Cluster, topic, what string, wanted func(partitionState) bool) {
	t.Helper()
	h.Eventually(t, what, func() error {
		for _, n := range running(c) {
			if err := checkPartitions(n, topic, wanted); err != nil {
				return err
			}
		}
		return nil
	})
}

func checkPartitions(n *h.Node, topic string, wanted func(partitionState) bool) error {
	reply, err := h.Ask(n.Addr, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}})
	if err != nil {
		return err
	}
	described := reply.(*kmsg.MetadataResponse).Topics[0]
	if err := kerr.ErrorForCode(described.ErrorCode); err != nil {
		return err
	}
	for _, p := range described.Partitions {
		if !wanted(p) {
			return fmt.Errorf("broker %d says %+v", n.ID, p)
		}
	}
	return nil
}

func awaitInSync(t *testing.T, c *h.Cluster, topic string) {
	t.Helper()
	awaitPartitions(t, c, topic, "every replica to be in sync", func(p partitionState) bool { return p.Leader >= 0 && len(p.ISR) == len(p.Replicas) })
}

// requireEqualReplicas reads each in-sync replica directly, followers included.
func requireEqualReplicas(t *testing.T, c *h.Cluster, topic string, ends [partitions]int64) {
	t.Helper()
	for _, p := range c.Metadata(t, topic).Topics[0].Partitions {
		want := readReplica(t, c.Node(p.Leader), topic, p.Partition, ends[p.Partition])
		for _, id := range p.ISR {
			got := readReplica(t, c.Node(id), topic, p.Partition, ends[p.Partition])
			require.True(t, bytes.Equal(want, got), "partition %d differs between brokers %d and %d", p.Partition, p.Leader, id)
		}
	}
}

// debuggingConsumer is the replica ID that may read from followers.
const debuggingConsumer = -2

func readReplica(t *testing.T, n *h.Node, topic string, partition int32, end int64) (log []byte) {
	t.Helper()
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.PartitionMaxBytes = partition, 1<<26
	h.Eventually(t, fmt.Sprintf("broker %d to serve all of partition %d", n.ID, partition), func() error {
		for wanted.FetchOffset < end {
			request := kmsg.NewPtrFetchRequest()
			request.ReplicaID = debuggingConsumer
			request.Version, request.Topics = 12, []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
			reply, err := h.Ask(n.Addr, request)
			if err != nil {
				return err
			}
			got := reply.(*kmsg.FetchResponse).Topics[0].Partitions[0]
			if len(got.RecordBatches) == 0 {
				return fmt.Errorf("nothing at offset %d of %d; error code %d", wanted.FetchOffset, end, got.ErrorCode)
			}
			const lengthEnd = 12 // A batch starts with its base offset and length.
			for rest := got.RecordBatches; len(rest) >= lengthEnd; {
				var batch kmsg.RecordBatch
				if batch.ReadFrom(rest) != nil {
					break
				}
				size := lengthEnd + binary.BigEndian.Uint32(rest[8:])
				log, rest = append(log, rest[:size]...), rest[size:]
				wanted.FetchOffset = batch.FirstOffset + int64(batch.LastOffsetDelta) + 1
			}
		}
		return nil
	})
	return log
}

// controllerOf relies on weir's Metadata naming the real controller.
func controllerOf(t *testing.T, c *h.Cluster) *h.Node { return c.Node(c.Metadata(t).ControllerID) }

func etcdLeaderOf(t *testing.T, c *h.Cluster) *h.Node {
	t.Helper()
	var row []string
	h.Eventually(t, "an etcd leader", func() error {
		table, err := h.Output(h.WeirCommand("cluster", "members", "list", c.Node(1).PropertiesFile()))
		if row = h.EtcdLeaderRow.FindStringSubmatch(table); err == nil && row == nil {
			return fmt.Errorf("none in:\n%s", table)
		}
		return err
	})
	id, err := strconv.Atoi(row[1])
	require.NoError(t, err)
	return c.Node(int32(id))
}

// plainLeaderOf returns a node that leads partitions and is neither the controller nor etcd's leader.
func plainLeaderOf(t *testing.T, c *h.Cluster) *h.Node {
	busy := []*h.Node{controllerOf(t, c)}
	if c.Node(1).Props["etcd.endpoints"] == "" {
		busy = append(busy, etcdLeaderOf(t, c))
	}
	return c.Nodes[slices.IndexFunc(c.Nodes, func(n *h.Node) bool { return !slices.Contains(busy, n) })]
}

// electPreferred spreads the leaders again, so that whichever node fails next has some.
func electPreferred(t *testing.T, c *h.Cluster, topic string) {
	t.Helper()
	awaitInSync(t, c, topic)
	request := kmsg.NewPtrElectLeadersRequest()
	h.RequireCode(t, nil, h.Do(t, h.Connect(t, c.Node(1).Addr), 2, request).ErrorCode)
	awaitPartitions(t, c, topic, "preferred leaders", func(p partitionState) bool { return p.Leader == p.Replicas[0] })
}

func createAssigned(t *testing.T, c *h.Cluster, replicas ...[]int32) string {
	t.Helper()
	topic := h.PlaceTopic(t, c.Addrs()[0], replicas)
	awaitInSync(t, c, topic)
	return topic
}

// fill writes 2 MiB that does not compress to partition 0.
func fill(t *testing.T, c *h.Cluster, topic string) {
	t.Helper()
	producer := c.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	for range 32 {
		require.NoError(t, producer.ProduceSync(h.Context(t), &kgo.Record{Topic: topic, Value: make([]byte, 64<<10)}).FirstErr())
	}
}
