package clients

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// other is an older or less common client, behind a program that has these commands:
//
//	produce BOOTSTRAP TOPIC          writes the lines on standard input
//	consume BOOTSTRAP TOPIC GROUP eager
//	                                 prints and commits records until SIGTERM, at read_committed if it has transactions
//	replace BOOTSTRAP OLD NEW        creates NEW with two partitions, a replica on each broker and OLD's retention.ms, and deletes OLD
//	transact BOOTSTRAP TOPIC ID      commits "first" with offset 1 for group ID, aborts "aborted" with offset 2, leaves "fenced"
//	                                 open, prints "fenced" once a successor has made its commit fail, and commits "last"
type other struct {
	name           string
	command        func(args ...string) *exec.Cmd
	lacks          lacks
	noTransactions bool
	noAdmin        bool // it knows only versions of DescribeConfigs that Kafka 4 removed
}

var others = []other{
	{name: "java-0.11", command: oldJava("0.11.0.3"), lacks: lacks{codecsFrom: "zstd"}, noAdmin: true},
	{name: "java-1.1", command: oldJava("1.1.1"), lacks: lacks{codecsFrom: "zstd"}},
	{name: "java-2.8", command: oldJava("2.8.2")},
	{name: "java-3.9", command: oldJava("3.9.1")},
	{name: "sarama", command: goClient("sarama")},
	{name: "sarama-newest", command: goClient("sarama-newest")},
	{name: "kafka-go", command: goClient("kafka-go"), noTransactions: true, lacks: lacks{empty: true, header: "empty"}},
	{name: "kafkajs", lacks: lacks{codecsFrom: "snappy", header: "absent"}, command: func(args ...string) *exec.Cmd {
		return h.JavaScript(append([]string{"kafkajs_client.js"}, args...)...)
	}},
	{name: "kafka-python", lacks: lacks{header: "absent"}, command: func(args ...string) *exec.Cmd {
		return h.PythonWith("kafka-python.txt", "kafka_python_client.py", args...)
	}},
}

func javaClient(version string) h.Jars { return h.Jars{"org.apache.kafka:kafka-clients:" + version} }

func oldJava(version string) func(args ...string) *exec.Cmd {
	oldClient := func() (string, error) { return javaClient("0.11.0.3").Compile("old-java/OldClient.java") }
	return func(args ...string) *exec.Cmd {
		if args[0] == "produce" || args[0] == "consume" {
			return javaClient(version).Java(h.JavaClasses, append([]string{"-Disolation.level=read_committed", "PlainClient"}, args...)...)
		}
		return javaClient(version).Java(oldClient, append([]string{"OldClient"}, args...)...)
	}
}

func goClient(name string) func(args ...string) *exec.Cmd {
	return func(args ...string) *exec.Cmd { return h.Go(append([]string{name}, args...)...) }
}

func (o other) client() client {
	c := program(o.name, o.command)
	c.lacks = o.lacks
	return c
}

func TestOtherClients(t *testing.T) {
	h.FullOnly(t)
	h.OnOneAndThree(t, func(t *testing.T, nodes int) {
		c := h.Shared(t, nodes)
		for _, o := range others {
			t.Run(o.name, func(t *testing.T) {
				t.Parallel()
				t.Run("exchanges records with franz-go", func(t *testing.T) { o.exchangesRecords(t, c) })
				t.Run("rebalances, commits and resumes", func(t *testing.T) { o.resumes(t, c) })
				if !o.noAdmin {
					t.Run("replaces a topic", func(t *testing.T) { o.replacesTopic(t, c) })
				}
				if !o.noTransactions {
					t.Run("commits, aborts and is fenced", func(t *testing.T) { o.transacts(t, c) })
				}
			})
		}
	})
}

func (o other) exchangesRecords(t *testing.T, c *h.Cluster) {
	topic := c.CreateTopic(t, int32(len(o.lacks.codecs())))
	pair := []client{o.client(), {name: "franz-go", lacks: o.lacks, produce: franzProduce, consume: franzConsume}}
	written := append(writeEveryCodec(t, c, topic, pair[0]), writeEveryCodec(t, c, topic, pair[1])...)
	for _, reader := range pair {
		readAll(t, c, topic, reader, written)
	}
}

func (o other) resumes(t *testing.T, c *h.Cluster) {
	g := &groupRun{t: t, cluster: c, admin: c.Admin(t), client: o.client()}
	g.subscription = subscription{c.CreateTopic(t, groupPartitions), h.Name(t), "eager"}
	second := g.handOver()
	require.Len(t, second.Lines(), groupPartitions/2+groupPartitions, "partitions change hands at the committed offsets")
	require.NoError(t, second.Stop())
}

func (o other) replacesTopic(t *testing.T, c *h.Cluster) {
	const retention = "123456789"
	oldTopic, newTopic := c.CreateTopic(t, 1, "retention.ms="+retention), h.Name(t)
	h.Run(t, o.command("replace", c.Bootstrap(), oldTopic, newTopic))
	h.Eventually(t, "the new topic to take the old one's place", func() error {
		topics, err := c.Admin(t).ListTopics(h.Context(t))
		if err != nil {
			return err
		}
		if topics.Has(oldTopic) || !topics.Has(newTopic) {
			return fmt.Errorf("the topics are %v", topics.Names())
		}
		require.Len(t, topics[newTopic].Partitions, 2)
		require.Len(t, topics[newTopic].Partitions[0].Replicas, len(c.Metadata(t).Brokers))
		return nil
	})
	h.Until(t, "the new topic to have the old one's retention", func() bool {
		return c.TopicSetting(t, newTopic, "retention.ms") == retention
	})
}

func (o other) transacts(t *testing.T, c *h.Cluster) {
	topic, id := c.CreateTopic(t, 1), h.Name(t)
	c.Coordinator(t, id)
	require.Equal(t, "fenced\n", h.Run(t, o.command("transact", c.Bootstrap(), topic, id)))

	reader := o.client().consume(t, c, subscription{topic, h.Name(t), "eager"})
	h.Until(t, "the last record", func() bool { return strings.Contains(strings.Join(reader.Lines(), ""), encode([]byte("last"))) })
	require.Len(t, reader.Lines(), 2)
	require.Contains(t, reader.Lines()[0], encode([]byte("first")))

	offsets, err := c.Admin(t).FetchOffsets(kadm.RequireStable(h.Context(t)), id)
	require.NoError(t, err)
	require.EqualValues(t, 1, offsets[topic][0].At)
}
