package access

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// The nodes have no ACLs, so this also shows that replication, verification and markers need none.
func TestTheToolsUsualGrantsAreEnoughForTransactionsOnThreeNodes(t *testing.T) {
	t.Parallel()
	s := h.StartSecured(t, h.Options{Nodes: 3})
	login := func(user string) h.Login {
		return h.Login{Listener: h.SASLListener, Mechanism: "SCRAM-SHA-512", User: user}
	}
	acls := func(line string) string {
		common := []string{"--bootstrap-server", s.Addrs(h.SASLListener)[0], "--command-config", s.JavaProperties(login(h.Admin))}
		return h.Run(t, h.Tool("kafka-acls", append(common, strings.Fields(line)...)...))
	}
	const topic, partitions = "pay.in", 3
	_, err := kadm.NewClient(s.Client(t, login(h.Admin))).CreateTopic(h.Context(t), partitions, 3, map[string]*string{"min.insync.replicas": new("3")}, topic)
	require.NoError(t, err)
	producer := func(user string) *kgo.Client {
		return s.Client(t, login(user), kgo.TransactionalID("pay.writer"), kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	require.ErrorIs(t, producer("alice").BeginTransaction(), kerr.TransactionalIDAuthorizationFailed)

	acls("--add --allow-principal User:alice --producer --topic pay. --transactional-id pay. --resource-pattern-type prefixed")
	acls("--add --allow-principal User:bob --consumer --topic pay.in --group ledger")
	listed := acls("--list --principal User:bob")
	require.Contains(t, listed, "name=ledger")
	require.NotContains(t, listed, "User:alice")

	alice := producer("alice")
	for _, commit := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		require.NoError(t, alice.BeginTransaction())
		for i := range int32(partitions) {
			require.NoError(t, alice.ProduceSync(h.Context(t), &kgo.Record{Partition: i, Value: fmt.Append(nil, commit)}).FirstErr())
		}
		require.NoError(t, alice.EndTransaction(h.Context(t), commit))
	}
	consumer := func(user string) *kgo.Client {
		return s.Client(t, login(user), kgo.ConsumerGroup("ledger"), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	bob, ctx := consumer("bob"), h.Context(t)
	require.Equal(t, []string{"true", "true", "true"}, h.Consume(ctx, t, bob, partitions))
	require.NoError(t, bob.CommitUncommittedOffsets(ctx))

	require.ErrorIs(t, consumer("alice").PollFetches(ctx).Err(), kerr.GroupAuthorizationFailed)
	require.ErrorIs(t, producer("bob").BeginTransaction(), kerr.TransactionalIDAuthorizationFailed)

	acls("--remove --force --allow-principal User:bob --operation Read --topic pay.in")
	require.ErrorIs(t, bob.PollFetches(ctx).Err(), kerr.TopicAuthorizationFailed)
}
