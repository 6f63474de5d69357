// Package clients does the main job with the Java client, librdkafka (old through kcat, current
// through confluent-kafka) and franz-go, on one node and on three. The full run adds older and other clients.
package clients

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

func TestEachClientReadsWhatEveryClientWrote(t *testing.T) {
	h.OnOneAndThree(t, func(t *testing.T, nodes int) {
		c := h.Shared(t, nodes)
		topic := c.CreateTopic(t, int32(len(h.Codecs)))
		var written []*kgo.Record
		for _, writer := range clients {
			t.Run(writer.name+"/writes", func(t *testing.T) { written = append(written, writeEveryCodec(t, c, topic, writer)...) })
		}
		for _, reader := range clients {
			t.Run(reader.name+"/reads", func(t *testing.T) { readAll(t, c, topic, reader, written) })
		}
	})
}

func readAll(t *testing.T, c *h.Cluster, topic string, reader client, written []*kgo.Record) {
	member := reader.consume(t, c, subscription{topic, h.Name(t), "eager"})
	h.Until(t, "every record", func() bool { return len(member.Lines()) >= len(written) })
	require.NoError(t, member.Stop())
	requireSameLines(t, lines(written), member.Lines())
}

// writeEveryCodec returns the records that a client wrote, with the offsets they must have.
func writeEveryCodec(t *testing.T, c *h.Cluster, topic string, writer client) []*kgo.Record {
	ends, err := c.Admin(t).ListEndOffsets(h.Context(t), topic)
	require.NoError(t, err)
	var records []*kgo.Record
	for partition := range int32(len(writer.lacks.codecs())) {
		for i, record := range awkwardRecords(writer, partition) {
			record.Offset = ends[topic][partition].Offset + int64(i)
			records = append(records, record)
		}
	}
	copies := make([]*kgo.Record, len(records))
	for i, record := range records {
		copies[i] = new(*record)
	}
	writer.produce(t, c, topic, copies)

	for partition, codec := range writer.lacks.codecs() {
		sent := inPartition(records, partition)
		var times []time.Time
		for _, batch := range storedFrom(t, c, topic, sent[0]) {
			require.Equal(t, codec, batch.Codec())
			stored, err := batch.Decode()
			require.NoError(t, err)
			for _, record := range stored {
				times = append(times, time.UnixMilli(batch.FirstTimestamp+record.TimestampDelta64))
			}
		}
		require.Len(t, times, len(sent))
		if writer.lacks.timestamps {
			for i := range sent {
				sent[i].Timestamp = times[i]
			}
		}
	}
	return records
}

func storedFrom(t *testing.T, c *h.Cluster, topic string, first *kgo.Record) []h.Batch {
	_, addr := c.Leader(t, topic, first.Partition)
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = first.Partition, first.Offset, 1<<20
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	return h.SplitBatches(t, h.Do(t, h.Connect(t, addr), 12, request).Topics[0].Partitions[0].RecordBatches)
}

// requireSameLines compares in any order. Each line holds its offset, so order is checked too.
func requireSameLines(t *testing.T, want, got []string) {
	t.Helper()
	require.Equal(t, len(want), len(got), "number of records")
	want, got = slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))
	for i := range want {
		require.True(t, want[i] == got[i], "want %.200s\ngot  %.200s", want[i], got[i])
	}
}

const groupPartitions = 4

// groupRun is one client's consumer group, with all it has been sent.
type groupRun struct {
	subscription
	t       *testing.T
	cluster *h.Cluster
	admin   *kadm.Client
	client  client
	members []consumer
	sent    []*kgo.Record
}

func TestGroupRebalancesCommitsAndResumes(t *testing.T) {
	h.OnOneAndThree(t, func(t *testing.T, nodes int) {
		for _, client := range clients {
			t.Run(client.name, func(t *testing.T) {
				t.Parallel()
				g := newGroupRun(t, nodes, client)
				second := g.handOver()

				g.restartBrokers((*h.Process).Stop)
				g.sendRound()
				require.NoError(t, second.Stop())

				g.restartBrokers((*h.Process).Kill)
				last := g.join(1)
				g.sendRound()
				require.Len(t, last.Lines(), groupPartitions, "a new member starts at the committed offsets")
			})
		}
	})
}

func newGroupRun(t *testing.T, nodes int, client client) *groupRun {
	g := &groupRun{t: t, client: client}
	if h.ExternalBootstrap() != "" {
		g.cluster = h.Shared(t, nodes)
	} else {
		g.cluster = h.Start(t, h.Options{Nodes: nodes})
	}
	g.admin = kadm.NewClient(g.cluster.Client(t, kgo.MetadataMinAge(100*time.Millisecond)))
	g.subscription = subscription{g.cluster.CreateTopic(t, groupPartitions), h.Name(t), "eager"}
	if nodes > 1 {
		g.rebalancing = "cooperative"
	}
	return g
}

// handOver has a second member share the partitions with a first, and then take them all. It returns the second.
func (g *groupRun) handOver() consumer {
	first := g.join(1)
	g.sendRound()
	second := g.join(2)
	g.sendRound()
	require.Len(g.t, second.Lines(), groupPartitions/2)
	require.NoError(g.t, first.Stop())
	g.awaitBalance(1)
	g.sendRound()
	return second
}

// join starts a member and waits for the group to have the given size.
func (g *groupRun) join(size int) consumer {
	member := g.client.consume(g.t, g.cluster, g.subscription)
	g.members = append(g.members, member)
	g.awaitBalance(size)
	return member
}

func (g *groupRun) awaitBalance(size int) {
	g.t.Helper()
	h.Eventually(g.t, fmt.Sprintf("%d members to share the partitions", size), func() error {
		groups, err := g.admin.DescribeGroups(h.Context(g.t), g.group)
		if err != nil {
			return err
		}
		group := groups[g.group]
		balanced := group.State == "Stable" && len(group.Members) == size
		for _, member := range group.Members {
			assigned, _ := member.Assigned.AsConsumer()
			balanced = balanced && assigned != nil && len(assigned.Topics) == 1 && len(assigned.Topics[0].Partitions) == groupPartitions/size
		}
		if !balanced {
			return errors.Join(fmt.Errorf("the group is %s with %d members", group.State, len(group.Members)), group.Err)
		}
		return nil
	})
}

// sendRound writes to each partition, waits for the commits, and checks that the members have
// between them read everything so far exactly once.
func (g *groupRun) sendRound() {
	g.t.Helper()
	producer := g.cluster.Client(g.t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(100*time.Millisecond))
	for partition := range int32(groupPartitions) {
		record := &kgo.Record{Topic: g.topic, Partition: partition, Value: fmt.Append(nil, len(g.sent))}
		require.NoError(g.t, producer.ProduceSync(h.Context(g.t), record).FirstErr())
		g.sent = append(g.sent, record)
	}
	var read []string
	h.Eventually(g.t, "the round to be read and committed", func() error {
		offsets, err := g.admin.FetchOffsets(h.Context(g.t), g.group)
		if err != nil {
			return err
		}
		committed := 0
		offsets.Each(func(o kadm.OffsetResponse) { committed += int(o.At) })
		read = nil
		for _, member := range g.members {
			read = append(read, member.Lines()...)
		}
		if committed != len(g.sent) || len(read) < len(g.sent) {
			return fmt.Errorf("of %d records, %d are read and %d committed", len(g.sent), len(read), committed)
		}
		return nil
	})
	requireSameLines(g.t, lines(g.sent), read)
}

// restartBrokers restarts each node in turn. Someone else's cluster has none that we may stop.
func (g *groupRun) restartBrokers(stop func(*h.Process) error) {
	for _, node := range g.cluster.Nodes {
		require.NoError(g.t, stop(node.Process))
		require.NoError(g.t, g.cluster.Start(node))
	}
}
