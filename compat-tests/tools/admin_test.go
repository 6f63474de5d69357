package tools

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestTopics(t *testing.T) {
	onClusters(t, func(t *testing.T, sh shell) {
		topic := h.Name(t)
		require.Contains(t, sh.run("kafka-topics", "@ --create --partitions 2 --config retention.ms=7654321 --topic "+topic), "Created topic")
		sh.run("kafka-topics", "@ --alter --partitions 3 --topic "+topic)
		sh.Leader(t, topic, 2)
		described := sh.run("kafka-topics", "@ --describe --topic "+topic)
		require.Contains(t, described, "PartitionCount: 3")
		require.Contains(t, described, "retention.ms=7654321")
		require.Equal(t, 3, strings.Count(described, "Isr:"))
		sh.run("kafka-topics", "@ --delete --topic "+topic)
		require.NotContains(t, sh.run("kafka-topics", "@ --list"), topic)
	})
}

func TestConfigs(t *testing.T) {
	onClusters(t, func(t *testing.T, sh shell) {
		topic := "@ --topic " + sh.CreateTopic(t, 1, "retention.ms=7654321")
		sh.run("kafka-configs", topic+" --alter --add-config cleanup.policy=[compact,delete] --delete-config retention.ms")
		described := sh.run("kafka-configs", topic+" --describe")
		require.Contains(t, described, "cleanup.policy=compact,delete sensitive=false")
		require.NotContains(t, described, "retention.ms")
		broker := sh.run("kafka-configs", fmt.Sprint("@ --describe --all --broker ", sh.Metadata(t).Brokers[0].NodeID))
		require.Contains(t, broker, "message.max.bytes=")
	})
}

func TestConsumerGroups(t *testing.T) {
	onClusters(t, func(t *testing.T, sh shell) {
		topic, group := sh.topicHolding("a", "b", "c"), h.Name(t)
		member := sh.Client(t, kgo.ConsumeTopics(topic), kgo.ConsumerGroup(group), kgo.DisableAutoCommit(), kgo.ClientID("reader"))
		require.NoError(t, member.CommitRecords(h.Context(t), member.PollRecords(h.Context(t), 1).Records()...))
		groups := func(line string) string { return sh.run("kafka-consumer-groups", "@ "+line) }

		require.Contains(t, groups("--list --state"), group+" Stable")
		require.Contains(t, groups("--describe --group "+group), topic+" 0 1 3 2 reader-", "offset, end, lag and member")
		member.Close()
		require.Contains(t, groups("--reset-offsets --shift-by 1 --execute --all-topics --group "+group), topic+" 0 2")
		require.Contains(t, groups("--describe --group "+group), topic+" 0 2 3 1")
		require.Contains(t, groups("--delete-offsets --topic "+topic+" --group "+group), "Successful")
		require.Contains(t, groups("--delete --group "+group), "was successful")
	})
}

func TestLogDirs(t *testing.T) {
	onClusters(t, func(t *testing.T, sh shell) {
		topic := sh.topicHolding("a")
		require.Regexp(t, `"partition":"`+topic+`-0","size":[1-9]`, sh.run("kafka-log-dirs", "@ --describe --topic-list "+topic))
	})
}

func TestCluster(t *testing.T) {
	onClusters(t, func(t *testing.T, sh shell) {
		metadata := sh.Metadata(t)
		require.Equal(t, "Cluster ID: "+*metadata.ClusterID, sh.run("kafka-cluster", "cluster-id @"))
		endpoints := sh.run("kafka-cluster", "list-endpoints @")
		for _, broker := range metadata.Brokers {
			require.Contains(t, endpoints, fmt.Sprint(broker.NodeID, " ", broker.Host, " ", broker.Port))
		}
	})
}

func TestFeatures(t *testing.T) {
	onClusters(t, func(t *testing.T, sh shell) {
		features := sh.run("kafka-features", "@ describe")
		require.Regexp(t, `metadata.version \S+ \S+ \S+ \S+ FinalizedVersionLevel: 4\.4-IV`, features)
		require.Regexp(t, `transaction.version \S+ \S+ \S+ \S+ FinalizedVersionLevel: 2`, features)
		require.Regexp(t, `group.version \S+ \S+ \S+ \S+ FinalizedVersionLevel: 1`, features)
	})
}

func TestMetadataQuorum(t *testing.T) {
	onClusters(t, func(t *testing.T, sh shell) {
		require.Regexp(t, `ClusterId: `+*sh.Metadata(t).ClusterID+` LeaderId: \d+`, sh.run("kafka-metadata-quorum", "@ describe --status"))
		require.Regexp(t, `\d Leader( |$)`, sh.run("kafka-metadata-quorum", "@ describe --replication"))
	})
}

func TestBrokerAPIVersions(t *testing.T) {
	onClusters(t, func(t *testing.T, sh shell) {
		require.Equal(t, len(sh.Metadata(t).Brokers), strings.Count(sh.run("kafka-broker-api-versions", "@"), "Produce(0): 0 to 13 [usable: 13]"))
	})
}

func TestTransactions(t *testing.T) {
	onClusters(t, func(t *testing.T, sh shell) {
		topic, id := sh.CreateTopic(t, 1), h.Name(t)
		producer := sh.Client(t, kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute))
		require.NoError(t, producer.BeginTransaction())
		record, err := producer.ProduceSync(h.Context(t), &kgo.Record{Topic: topic}).First()
		require.NoError(t, err)

		require.Regexp(t, fmt.Sprintf(`%s \d+ %d Ongoing`, id, record.ProducerID), sh.run("kafka-transactions", "@ list"))
		require.Contains(t, sh.run("kafka-transactions", "@ describe --transactional-id "+id), topic+"-0")
		require.Contains(t, sh.run("kafka-transactions", "@ describe-producers --partition 0 --topic "+topic), fmt.Sprint(record.ProducerID, " ", record.ProducerEpoch))
		sh.run("kafka-transactions", "@ forceTerminateTransaction --transactionalId "+id)
		require.Error(t, producer.EndTransaction(h.Context(t), kgo.TryCommit))
	})
}
