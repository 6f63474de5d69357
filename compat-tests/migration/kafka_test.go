package migration

import (
	"cmp"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// pair is a source, and the cluster that copies from it.
type pair struct {
	kafka, weir *h.Cluster
	migrate     command
}

// mirror returns a topic of one partition, with the values, that is fully copied.
func (p pair) mirror(t *testing.T, values ...string) string {
	topic := p.kafka.CreateTopic(t, 1)
	send(t, p.kafka.Client(t), topic, values...)
	p.migrate.run(t, "start", "--from", p.kafka.Bootstrap(), topic)
	p.migrate.await(t, "caught-up", "", topic)
	return topic
}

func TestFromKafka(t *testing.T) {
	h.WeirOnly(t, "only weir migrates")
	p := pair{kafka: h.Start(t, h.Options{Broker: h.Kafka, Props: eagerCleaner}), weir: h.Start(t, h.Options{Nodes: 3, Props: eagerCleaner})}
	p.migrate = command{"-b", p.weir.Bootstrap()}
	t.Run("bad input", p.badInput)
	t.Run("cut-over", func(t *testing.T) {
		kills := 2
		if h.Full() {
			kills = 8
		}
		cutOver(t, p.kafka, p.weir, kills)
	})
	t.Run("changes at the source", p.changes)
	t.Run("groups in use", p.groupsInUse)
	t.Run("a group that is ahead", p.groupAhead)
	t.Run("truncation", p.truncation)
}

func (p pair) badInput(t *testing.T) {
	from, taken := p.kafka.Bootstrap(), p.kafka.CreateTopic(t, 1)
	_, err := p.weir.Admin(t).CreateTopic(h.Context(t), 1, -1, nil, taken)
	require.NoError(t, err)
	nobody := h.ReserveAddr(t)
	p.migrate.fails(t, 1, "already has a topic of that name", "start", "--from", from, taken)
	p.migrate.fails(t, 1, "not a mirror", "promote", taken)
	p.migrate.fails(t, 5, "the source has no such topic", "start", "--from", from, "absent")
	p.migrate.fails(t, 1, "the brokers' own", "start", "--from", from, "__consumer_offsets")
	p.migrate.fails(t, 3, "the source, as broker", "start", "--from", nobody, taken)
	p.migrate.fails(t, 2, "name the topics", "start", "--from", from)
	command{"-b", from}.fails(t, 1, "it is Kafka", "status")

	topic := p.mirror(t, "a")
	p.migrate.run(t, "promote", "--quiet", "0s", topic)
	listed, err := p.kafka.Admin(t).ListTopicsWithInternal(h.Context(t))
	require.NoError(t, err)
	require.ElementsMatch(t, []string{taken, topic}, listed.Names(), "the source was written to")
}

func (p pair) changes(t *testing.T) {
	topic, group, source, ctx := p.mirror(t, "a", "b", "c"), h.Name(t), p.kafka.Admin(t), h.Context(t)
	err := p.weir.Client(t).ProduceSync(ctx, &kgo.Record{Topic: topic}).FirstErr()
	require.ErrorContains(t, err, "POLICY_VIOLATION")
	_, err = h.Output(h.WithInput(h.WeirCommand("produce", topic, "-b", p.weir.Bootstrap()), "d\n"))
	require.ErrorContains(t, err, "until `weir migrate promote "+topic)
	for _, offset := range []int64{3, 1} {
		commit(t, source, group, topic, offset)
		awaitOffset(t, p.weir.Admin(t), group, topic, offset)
	}
	grown, err := source.UpdatePartitions(ctx, 2, topic)
	require.NoError(t, cmp.Or(err, grown.Error()))
	altered, err := source.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("20000000")}}, topic)
	require.NoError(t, cmp.Or(err, altered[0].Err))
	trimmed, err := source.DeleteRecords(ctx, kadm.Offsets{topic: {0: {Topic: topic, At: 1}}})
	require.NoError(t, cmp.Or(err, trimmed.Error()))
	p.kafka.Leader(t, topic, 1)
	large := p.kafka.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(16<<20), kgo.ProducerBatchCompression(kgo.NoCompression()))
	h.Eventually(t, "a batch larger than a fetch", func() error {
		return large.ProduceSync(ctx, &kgo.Record{Topic: topic, Partition: 1, Value: make([]byte, 10<<20)}).FirstErr()
	})
	h.Until(t, "the changes", func() bool {
		ends, err := p.weir.Admin(t).ListEndOffsets(ctx, topic)
		return err == nil && ends[topic][1].Offset == 1 && p.weir.TopicSetting(t, topic, "max.message.bytes") == "20000000"
	})
	p.migrate.await(t, "caught-up", "", topic)
	requireSameLog(t, p.kafka.Client, p.weir.Client, topic)

	_, err = source.DeleteTopic(ctx, topic)
	require.NoError(t, err)
	p.migrate.await(t, "stalled", "", topic)
	_, err = source.CreateTopic(ctx, 2, 1, nil, topic)
	require.NoError(t, err)
	p.migrate.await(t, "stopped", "created another of its name", topic)
	_, err = p.weir.Admin(t).DeleteTopic(ctx, topic)
	require.NoError(t, err)
	p.migrate.run(t, "start", "--from", p.kafka.Bootstrap(), topic)
	p.migrate.await(t, "caught-up", "", topic)
}

func (p pair) groupsInUse(t *testing.T) {
	topic, group := p.mirror(t, "a", "b", "c"), h.Name(t)
	promote := []string{"promote", "--quiet", "0s", topic}
	join := func(c *h.Cluster) *kgo.Client {
		member := c.Client(t, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit())
		require.EqualValues(t, 1, member.PollFetches(h.Context(t)).Records()[0].Offset)
		return member
	}
	commit(t, p.kafka.Admin(t), group, topic, 1)
	awaitOffset(t, p.weir.Admin(t), group, topic, 1)
	there := join(p.kafka)
	p.migrate.fails(t, 1, "is still in use at the source", promote...)
	there.Close()

	here := join(p.weir)
	commit(t, p.kafka.Admin(t), group, topic, 2)
	p.migrate.fails(t, 1, "has members here", promote...)
	awaitOffset(t, p.weir.Admin(t), group, topic, 1)
	here.Close()

	open := p.kafka.Client(t, kgo.TransactionalID(h.Name(t)), kgo.TransactionTimeout(h.Patience))
	require.NoError(t, open.BeginTransaction())
	send(t, open, topic, "d")
	p.migrate.fails(t, 1, "transaction open in partition 0, from offset 3", promote...)
	require.NoError(t, open.EndTransaction(h.Context(t), kgo.TryAbort))
	h.Until(t, "the promotion", func() bool { return p.migrate.try(t, promote...).status == 0 })
	awaitOffset(t, p.weir.Admin(t), group, topic, 2)
	requireSameLog(t, p.kafka.Client, p.weir.Client, topic)
}

func (p pair) groupAhead(t *testing.T) {
	topic, group := p.mirror(t, "a", "b", "c"), h.Name(t)
	commit(t, p.kafka.Admin(t), group, topic, 1)
	awaitOffset(t, p.weir.Admin(t), group, topic, 1)
	commit(t, p.weir.Admin(t), group, topic, 3)
	p.migrate.fails(t, 1, "keeps offset 3", "promote", "--quiet", "0s", topic)
	require.Contains(t, p.migrate.run(t, "promote", "--quiet", "0s", "--despite-groups", topic).output, "keeps offset 3")
}

// truncation has Kafka lose a log's unsynced tail and grow back past it, all while weir is down.
func (p pair) truncation(t *testing.T) {
	h.FullOnly(t)
	topic, spared := p.mirror(t, "a", "b", "c"), p.mirror(t, "a")
	require.NoError(t, p.kafka.Kill())
	p.migrate.await(t, "stalled", "", spared)
	require.NoError(t, p.weir.Kill())
	segment := p.kafka.Node(1).FirstSegment(topic)
	info, err := os.Stat(segment)
	require.NoError(t, err)
	require.NoError(t, os.Truncate(segment, info.Size()/3))
	require.NoError(t, p.kafka.Start())
	send(t, p.kafka.Client(t), topic, "x", "y", "z")
	send(t, p.kafka.Client(t), spared, "b")
	require.NoError(t, p.weir.Start())
	p.migrate.await(t, "stopped", "the source has truncated its log", topic)
	p.migrate.await(t, "caught-up", "", spared)
	requireSameLog(t, p.kafka.Client, p.weir.Client, spared)
}

func TestFromKafka3(t *testing.T) {
	h.WeirOnly(t, "only weir migrates")
	h.FullOnly(t)
	release := h.Jars{"org.apache.kafka:kafka_2.13:3.6.1"}
	kafka := h.Start(t, h.Options{Broker: h.Kafka, Props: eagerCleaner, NoStart: true})
	file := h.TempFile(t, kafka.Node(1).Props.FileContent())
	h.Run(t, release.Java(nil, "kafka.tools.StorageTool", "format", "-t", "aWQtb2YtdGhlLXNvdXJjZQ", "-c", file))
	kafka.Node(1).Process = h.Background(t, release.Java(nil, "kafka.Kafka", file))
	require.NoError(t, kafka.Node(1).WaitReady())
	cutOver(t, kafka, h.Start(t, h.Options{Nodes: 3, Props: eagerCleaner}), 1)
}
