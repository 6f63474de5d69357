package txn_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/compat-tests/harness"
)

// Each client commits "first" and "second", aborts a record, is fenced with another, and commits "last".
// It then copies the source to the sink in upper case, aborting and redoing one of its transactions.
func TestClientsCommitAbortFenceAndTransform(t *testing.T) {
	clients := map[string]func(t *testing.T, c *harness.Cluster, source, sink, id string){
		"java": func(t *testing.T, c *harness.Cluster, source, sink, id string) {
			require.Equal(t, "fenced\n", harness.Run(t, harness.Java("Transactions", c.Bootstrap(), source, sink, id)))
		},
		"librdkafka": func(t *testing.T, c *harness.Cluster, source, sink, id string) {
			require.Equal(t, "fenced\n", harness.Run(t, harness.Python("transactions.py", c.Bootstrap(), source, sink, id)))
		},
		"franz-go": func(t *testing.T, c *harness.Cluster, source, sink, id string) {
			writeWithFranzGo(t, c, source, id)
			transformWithFranzGo(t, c, source, sink, id)
		},
	}
	for name, run := range clients {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.Shared(t, 3)
			source, sink, id := c.CreateTopic(t, 1), c.CreateTopic(t, 1), harness.Name(t)
			run(t, c, source, sink, id)
			follow(t, c, source).requireValues("first", "second", "last")
			follow(t, c, sink).requireValues("FIRST", "SECOND", "LAST")
			harness.Until(t, "the group's offset to pass the last record", func() bool {
				offsets, err := c.Admin(t).FetchOffsets(harness.Context(t), id)
				offset, _ := offsets.Lookup(source, 0)
				return err == nil && offset.At == 8 // Five records and three markers precede the final marker.
			})
		})
	}
}

func writeWithFranzGo(t *testing.T, c *harness.Cluster, topic, id string) {
	ctx := harness.Context(t)
	write := func(client *kgo.Client, values ...string) *kgo.Client {
		require.NoError(t, client.BeginTransaction())
		for _, value := range values {
			require.NoError(t, client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
		}
		return client
	}
	zombie := c.Client(t, kgo.TransactionalID(id))
	require.NoError(t, write(zombie, "first", "second").EndTransaction(ctx, kgo.TryCommit))
	require.NoError(t, write(zombie, "aborted").EndTransaction(ctx, kgo.TryAbort))
	write(zombie, "fenced")
	successor := write(c.Client(t, kgo.TransactionalID(id)), "last")
	require.ErrorIs(t, zombie.EndTransaction(ctx, kgo.TryCommit), kerr.ProducerFenced)
	require.NoError(t, successor.EndTransaction(ctx, kgo.TryCommit))
}

func transformWithFranzGo(t *testing.T, c *harness.Cluster, source, sink, id string) {
	ctx := harness.Context(t)
	session, err := kgo.NewGroupTransactSession(kgo.SeedBrokers(c.Addrs()...), kgo.TransactionalID(id),
		kgo.ConsumerGroup(id), kgo.ConsumeTopics(source), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	require.NoError(t, err)
	defer session.Close()
	for transaction := range 4 {
		fetches := session.PollRecords(ctx, 1)
		require.NoError(t, fetches.Err())
		require.NoError(t, session.Begin())
		require.NoError(t, session.ProduceSync(ctx, &kgo.Record{Topic: sink, Value: bytes.ToUpper(fetches.Records()[0].Value)}).FirstErr())
		committed, err := session.End(ctx, transaction != 1)
		require.NoError(t, err)
		require.Equal(t, transaction != 1, committed)
	}
}
