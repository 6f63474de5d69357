package groups

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

const migrationPartitions = 6

// client is a running consumer. Its lines are "owns PARTITIONS" and "record VALUE".
type client interface {
	Lines() []string
	Stop() error
}

// migration is a group with one member from each client library.
type migration struct {
	t            *testing.T
	cluster      *h.Cluster
	topic, group string
	producer     *kgo.Client
	running      map[string]client
	all          []client
	produced     []string
}

func (m *migration) start(library, protocol string) {
	program := func(cmd *exec.Cmd) client { return h.Background(m.t, cmd) }
	args := []string{m.cluster.Bootstrap(), m.topic, m.group, protocol}
	switch library {
	case "java":
		m.running[library] = program(h.Java("MigratingMember", args...))
	case "librdkafka":
		m.running[library] = program(h.Python("migrating_member.py", args...))
	default:
		m.running[library] = m.startFranz(protocol)
	}
	m.all = append(m.all, m.running[library])
}

// check waits until the members share the partitions, then has them consume and commit a record from each.
func (m *migration) check(groupType string) {
	m.t.Helper()
	h.Eventually(m.t, "an even assignment", func() error {
		var owned []string
		for library, c := range m.running {
			last := append([]string{""}, printed(c, "owns")...)
			own := strings.Fields(last[len(last)-1])
			if owned = append(owned, own...); len(own) != migrationPartitions/len(m.running) {
				return fmt.Errorf("%s owns %v", library, own)
			}
		}
		if slices.Sort(owned); len(slices.Compact(owned)) != migrationPartitions {
			return fmt.Errorf("only %v are owned", owned)
		}
		return nil
	})
	for partition := range int32(migrationPartitions) {
		value := fmt.Sprint(len(m.produced))
		m.produced = append(m.produced, value)
		require.NoError(m.t, m.producer.ProduceSync(h.Context(m.t), &kgo.Record{Topic: m.topic, Partition: partition, Value: []byte(value)}).FirstErr())
	}
	_, addr := m.cluster.Coordinator(m.t, m.group)
	conn := h.Connect(m.t, addr)
	h.Until(m.t, "every record to be committed", func() bool {
		var committed int64
		for _, topic := range h.Do(m.t, conn, 7, &kmsg.OffsetFetchRequest{Group: m.group}).Topics {
			for _, p := range topic.Partitions {
				committed += p.Offset
			}
		}
		return committed == int64(len(m.produced))
	})
	require.Equal(m.t, groupType, h.Do(m.t, conn, 5, &kmsg.ListGroupsRequest{}).Groups[0].GroupType)
}

func printed(c client, word string) (rests []string) {
	for _, line := range c.Lines() {
		if rest, ok := strings.CutPrefix(line, word); ok {
			rests = append(rests, strings.TrimSpace(rest))
		}
	}
	return rests
}

func TestThreeLibrariesMigrateToTheConsumerProtocolAndBackWithoutStopping(t *testing.T) {
	t.Parallel()
	cluster := h.Start(t, h.Options{Props: h.Props{
		"group.consumer.heartbeat.interval.ms": "200", "group.consumer.min.heartbeat.interval.ms": "200",
		"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "1",
	}})
	m := &migration{
		t: t, cluster: cluster, topic: cluster.CreateTopic(t, migrationPartitions), group: h.Name(t),
		producer: cluster.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner())), running: map[string]client{},
	}
	libraries := []string{"java", "librdkafka", "franz-go"}
	for _, library := range libraries {
		m.start(library, "classic")
	}
	m.check("classic")
	roll := func(library, protocol, groupType string) {
		t.Log("moving", library, "to", protocol)
		require.NoError(t, m.running[library].Stop())
		m.start(library, protocol)
		m.check(groupType)
	}
	for _, library := range libraries {
		roll(library, "consumer", "consumer")
	}
	require.NoError(t, cluster.Node(1).Restart())
	m.check("consumer")
	roll("java", "classic", "consumer")
	roll("librdkafka", "classic", "consumer")
	roll("franz-go", "classic", "classic")

	var consumed []string
	for _, c := range m.running {
		require.NoError(t, c.Stop())
	}
	for _, c := range m.all {
		consumed = append(consumed, printed(c, "record")...)
	}
	require.ElementsMatch(t, m.produced, consumed)
	requireKafkaDecodesTheOffsetsTopic(t, cluster.Node(1))
}

func requireKafkaDecodesTheOffsetsTopic(t *testing.T, node *h.Node) {
	require.NoError(t, node.Stop())
	segments := node.Segments(t, "__consumer_offsets")
	dump := h.Run(t, h.Tool("kafka-dump-log", "--offsets-decoder", "--files", strings.Join(segments, ",")))
	require.NotContains(t, dump, "Error")
	for _, field := range []string{
		`"commitTimestamp"`, `"protocolType":"consumer"`, `"metadataHash"`, `"subscribedTopicNames"`, `"supportedProtocols"`,
		`"assignmentEpoch"`, `"topicPartitions"`, `"assignmentEpochs"`,
	} {
		require.Contains(t, dump, field)
	}
}

type franzClient struct {
	stop func()

	mu    sync.Mutex
	owned map[int32]bool
	lines []string
}

func (m *migration) startFranz(protocol string) client {
	c := &franzClient{owned: map[int32]bool{}}
	track := func(owned bool) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			c.track(partitions[m.topic], owned)
		}
	}
	options := []kgo.Opt{
		kgo.ConsumerGroup(m.group), kgo.ConsumeTopics(m.topic), kgo.Balancers(kgo.RangeBalancer()), kgo.HeartbeatInterval(200 * time.Millisecond),
		kgo.AutoCommitInterval(100 * time.Millisecond), kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.OnPartitionsAssigned(track(true)), kgo.OnPartitionsRevoked(track(false)), kgo.OnPartitionsLost(track(false)),
	}
	if protocol == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	consumer := m.cluster.Client(m.t, options...)
	var polling sync.WaitGroup
	polling.Go(func() {
		for fetches := kgo.Fetches(nil); !fetches.IsClientClosed(); fetches = consumer.PollFetches(context.Background()) {
			c.mu.Lock()
			fetches.EachRecord(func(r *kgo.Record) { c.lines = append(c.lines, "record "+string(r.Value)) })
			c.mu.Unlock()
		}
	})
	c.stop = func() {
		consumer.Close()
		polling.Wait()
	}
	return c
}

func (c *franzClient) track(partitions []int32, owned bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, partition := range partitions {
		if delete(c.owned, partition); owned {
			c.owned[partition] = true
		}
	}
	c.lines = append(c.lines, "owns "+strings.Trim(fmt.Sprint(slices.Sorted(maps.Keys(c.owned))), "[]"))
}

func (c *franzClient) Lines() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.lines)
}

func (c *franzClient) Stop() error {
	c.stop()
	return nil
}
