// Package membership forms, changes, breaks and recovers clusters with the commands of docs/operations.md.
package membership

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/compat-tests/harness"
)

func start(t *testing.T, options harness.Options) *harness.Cluster {
	t.Helper()
	harness.WeirOnly(t, "runs weir's own commands")
	t.Parallel()
	return harness.Start(t, options)
}

// try runs `weir cluster ARGS server.properties` with a node's configuration.
func try(n *harness.Node, args ...string) (string, error) {
	return harness.Output(harness.WeirCommand(append(append([]string{"cluster"}, args...), n.PropertiesFile())...))
}

func run(t *testing.T, n *harness.Node, args ...string) string {
	t.Helper()
	out, err := try(n, args...)
	require.NoError(t, err)
	return out
}

func refused(t *testing.T, n *harness.Node, reason string, args ...string) {
	t.Helper()
	_, err := try(n, args...)
	require.ErrorContains(t, err, reason)
}

// awaitVoters waits until exactly these nodes vote, and returns each one's raft ID and the leader.
func awaitVoters(t *testing.T, n *harness.Node, want ...int32) (raftIDs map[int32]string, leader int32) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint("voters ", want), func() error {
		out, err := try(n, "members", "list")
		if err != nil {
			return err
		}
		rows := strings.Split(strings.TrimSpace(out), "\n")[1:]
		if len(rows) != len(want) || !strings.Contains(out, "leader") {
			return errors.New(out)
		}
		raftIDs = map[int32]string{}
		for i, row := range rows {
			fields := strings.Fields(row)
			if fields[0] != fmt.Sprint(want[i]) || fields[1] != "leader" && fields[1] != "follower" {
				return errors.New(out)
			}
			if raftIDs[want[i]] = fields[2]; fields[1] == "leader" {
				leader = want[i]
			}
		}
		return nil
	})
	return raftIDs, leader
}

// requireRefusal starts a node that must exit with a message.
func requireRefusal(t *testing.T, n *harness.Node, message string) {
	t.Helper()
	require.NoError(t, n.Spawn())
	require.ErrorContains(t, n.Wait(harness.Patience), "exit status 1")
	require.Contains(t, n.Log(), message)
}

func awaitLog(t *testing.T, n *harness.Node, message string) {
	t.Helper()
	harness.Until(t, fmt.Sprintf("node %d to log %q", n.ID, message), func() bool { return strings.Contains(n.Log(), message) })
}

// ledger writes numbered records to every partition of a topic, and checks that all are still there.
type ledger struct {
	cluster    *harness.Cluster
	topic      string
	partitions int32
	written    int // to each partition
}

func newLedger(t *testing.T, c *harness.Cluster, partitions int32) *ledger {
	t.Helper()
	l := &ledger{cluster: c, topic: c.CreateTopic(t, partitions), partitions: partitions}
	l.write(t)
	return l
}

func (l *ledger) producer(t *testing.T) *kgo.Client {
	return l.cluster.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(100*time.Millisecond))
}

func (l *ledger) write(t *testing.T) {
	t.Helper()
	producer := l.producer(t)
	defer producer.Close()
	l.writeWith(t, producer)
}

func (l *ledger) writeWith(t *testing.T, producer *kgo.Client) {
	t.Helper()
	var records []*kgo.Record
	for range 10 {
		for p := range l.partitions {
			records = append(records, &kgo.Record{Topic: l.topic, Partition: p, Value: []byte(strconv.Itoa(l.written))})
		}
		l.written++
	}
	require.NoError(t, producer.ProduceSync(harness.Context(t), records...).FirstErr())
}

// check writes once more, so that it also proves that each partition is writable and has nothing extra.
func (l *ledger) check(t *testing.T) {
	t.Helper()
	l.write(t)
	consumer := l.cluster.Client(t, kgo.ConsumeTopics(l.topic), kgo.MetadataMinAge(100*time.Millisecond))
	defer consumer.Close()
	ctx, next := harness.Context(t), make([]int, l.partitions)
	for left := l.written * int(l.partitions); left > 0; {
		fetches := consumer.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "read %v of %d", next, l.written)
		for _, r := range fetches.Records() {
			require.Equal(t, strconv.Itoa(next[r.Partition]), string(r.Value), "partition %d, offset %d", r.Partition, r.Offset)
			next[r.Partition]++
			left--
		}
	}
}

// leaderships returns each partition's leader and leader epoch.
func (l *ledger) leaderships(t *testing.T) map[int32][2]int32 {
	t.Helper()
	all := map[int32][2]int32{}
	for _, p := range l.cluster.Metadata(t, l.topic).Topics[0].Partitions {
		all[p.Partition] = [2]int32{p.Leader, p.LeaderEpoch}
	}
	require.Len(t, all, int(l.partitions))
	return all
}
