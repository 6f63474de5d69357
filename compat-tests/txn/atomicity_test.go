package txn_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/weirmq/weir/compat-tests/harness"
)

const ledgerPartitions = 4

// teller makes transfers, each a transaction with one record in every partition of the ledger.
type teller struct {
	id      string
	options []kgo.Opt
	commits atomic.Int64
	// committed and doubtful name the transfers whose commit was acknowledged, or asked for and failed.
	committed, doubtful []string
}

// run replaces its client after any failure, as an application that restarts would.
func (w *teller) run(ctx context.Context, stop *atomic.Bool) error {
	for n := 0; !stop.Load(); {
		client, err := kgo.NewClient(w.options...)
		if err != nil {
			return err
		}
		for ; err == nil && !stop.Load(); n++ {
			err = w.transfer(ctx, client, fmt.Sprint(w.id, "/", n), n%3 != 0)
		}
		client.Close()
	}
	return nil
}

func (w *teller) transfer(ctx context.Context, client *kgo.Client, name string, commit bool) error {
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	records := make([]*kgo.Record, ledgerPartitions)
	for i := range records {
		records[i] = &kgo.Record{Partition: int32(i), Key: fmt.Append(nil, i), Value: []byte(name)}
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	err := client.EndTransaction(ctx, kgo.TransactionEndTry(commit))
	switch {
	case commit && err == nil:
		w.committed = append(w.committed, name)
		w.commits.Add(1)
	case commit:
		w.doubtful = append(w.doubtful, name)
	}
	return err
}

func TestConcurrentTransactionsStayAtomicThroughKillsAndFreezes(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 3})
	topic := c.CreateTopic(t, ledgerPartitions)
	var stop atomic.Bool
	var running sync.WaitGroup
	t.Cleanup(func() { stop.Store(true); running.Wait() })
	tellers, failures := make([]teller, 8), make([]error, 8)
	for i := range tellers {
		w := &tellers[i]
		w.id = harness.Name(t)
		w.options = append(slices.Clone(quickRecovery), kgo.SeedBrokers(c.Addrs()...), kgo.TransactionalID(w.id),
			kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		if i%2 == 0 {
			w.options = append(w.options, kgo.MaxVersions(kversion.V3_6_0()))
		}
		running.Go(func() { failures[i] = w.run(t.Context(), &stop) })
	}
	progress := func() {
		for i := range tellers {
			// Two more commits include one that began after now.
			goal := tellers[i].commits.Load() + 2
			harness.Until(t, "every producer to commit more", func() bool { return tellers[i].commits.Load() >= goal })
		}
	}
	rounds := 1
	if harness.Full() {
		rounds = 6
	}
	for round := range rounds {
		progress()
		awaitInSync(t, c)
		killed, frozen := c.Nodes[round%3], c.Nodes[(round+1)%3]
		require.NoError(t, killed.Kill())
		progress()
		require.NoError(t, c.Start(killed))
		awaitInSync(t, c)
		// The frozen node wakes believing that it still coordinates and leads.
		require.NoError(t, frozen.Freeze())
		harness.Until(t, "the frozen node to be fenced", func() bool {
			reply, err := harness.Ask(killed.Addr, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{}})
			return err == nil && len(reply.(*kmsg.MetadataResponse).Brokers) == 2
		})
		require.NoError(t, frozen.Thaw())
		progress()
		require.NoError(t, c.Kill())
		require.NoError(t, c.Start())
	}
	progress()
	stop.Store(true)
	running.Wait()
	require.NoError(t, errors.Join(failures...))
	checkLedger(t, c, topic, tellers)
}

func checkLedger(t *testing.T, c *harness.Cluster, topic string, tellers []teller) {
	// Ending whatever a teller left open, then writing once more, marks the end of every partition.
	last := &tellers[0]
	for i := range tellers {
		(&session{t: t, cluster: c, id: tellers[i].id}).init(time.Minute)
	}
	require.NoError(t, last.transfer(harness.Context(t), c.Client(t, last.options...), "end", true))
	ledger := follow(t, c, topic)
	var seen map[string][]string
	harness.Until(t, "the end of every partition", func() bool {
		seen = map[string][]string{}
		for _, record := range ledger.sofar() {
			seen[record.value] = append(seen[record.value], record.key)
		}
		return len(seen["end"]) == ledgerPartitions
	})
	for name, partitions := range seen {
		require.ElementsMatch(t, []string{"0", "1", "2", "3"}, partitions, "partitions that hold transfer %s", name)
	}
	for i := range tellers {
		for _, name := range tellers[i].committed {
			require.NotNil(t, seen[name], "transfer %s was acknowledged and is lost", name)
		}
		for _, name := range slices.Concat(tellers[i].committed, tellers[i].doubtful) {
			delete(seen, name)
		}
	}
	require.Empty(t, seen, "transfers that were never committed are visible")
}
