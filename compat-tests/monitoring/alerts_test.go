package monitoring

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// keepWriting sends a record at each tick, whatever became of the last, until the test ends.
func keepWriting(t *testing.T, c *h.Cluster, topic string, every time.Duration, value []byte) {
	client := c.Client(t, kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0), kgo.MaxBufferedRecords(16), kgo.MetadataMinAge(100*time.Millisecond))
	var writer sync.WaitGroup
	t.Cleanup(writer.Wait)
	writer.Go(func() {
		for ticks := time.Tick(every); t.Context().Err() == nil; <-ticks {
			client.Produce(t.Context(), &kgo.Record{Key: []byte("key"), Value: value}, nil)
		}
	})
}

func TestAlertsOfFailingNodes(t *testing.T) {
	t.Parallel()
	w := watch(t, h.Options{Nodes: 3})
	placeTopic(t, w.Cluster, []int32{3})
	keepWriting(t, w.Cluster, placeTopic(t, w.Cluster, []int32{1, 3}, "min.insync.replicas=2"), 100*time.Millisecond, nil)
	lasting := []string{"WeirNodeDown", "WeirBrokerInactive", "WeirOfflinePartitions", "WeirUnderMinISR", "WeirUnderReplicated"}
	w.raises(func() { require.NoError(t, w.Node(3).Kill()) }, append(lasting, "WeirWritesFailing")...)
	w.raises(func() { require.NoError(t, w.Node(2).Kill()) }, "WeirEtcdUnavailable", "WeirNoController")
	require.NoError(t, w.Start())
	w.clears(append(lasting, "WeirEtcdUnavailable", "WeirNoController")...)
}

func TestAlertsOfAFrozenFollowerAndAnUncleanElection(t *testing.T) {
	h.FullOnly(t)
	t.Parallel()
	w := watch(t, h.Options{Layout: isolatedController, Props: h.Props{"broker.session.timeout.ms": "4000"}})
	topic := placeTopic(t, w.Cluster, []int32{2, 3}, "unclean.leader.election.enable=true")
	client := w.Client(t, kgo.SeedBrokers(w.Node(2).Addr))
	w.raises(func() {
		write := func() {
			require.NoError(t, client.ProduceSync(h.Context(t), &kgo.Record{Topic: topic}).FirstErr())
		}
		write()
		require.NoError(t, w.Node(3).Freeze())
		write()
	}, "WeirSlowWrites", "WeirReplicasDropped")
	w.raises(func() {
		require.NoError(t, w.Node(2).Kill())
		require.NoError(t, w.Node(3).Thaw())
	}, "WeirUncleanElection")
	awaitLine(t, w.Node(1), "elected new leaders", "no available replica was known to hold", topic)
}

func TestAlertsOfOneNode(t *testing.T) {
	h.FullOnly(t)
	t.Parallel()
	w := watch(t, h.Options{LogDirs: 2, Props: h.Props{
		"max.connections": "50", "etcd.quota.bytes": "1048576", "log.cleaner.io.max.bytes.per.second": "1", "log.cleaner.backoff.ms": "100",
	}})
	n, admin := w.Node(1), w.Admin(t)
	topic, compacted := w.CreateTopic(t, 2), w.CreateTopic(t, 2, "cleanup.policy=compact", "segment.ms=1")
	w.raises(func() {
		keepWriting(t, w.Cluster, compacted, 100*time.Millisecond, make([]byte, 100))

		// A member that has its partitions and commits nothing more.
		h.Commit(t, admin, "stuck", topic, 0, 0)
		w.Client(t, kgo.ConsumerGroup("stuck"), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit())
		produce(t, w.Cluster, topic, 2, 50_001)
	}, "WeirCompactionBehind", "WeirConsumerFallingBehind")

	w.raises(func() {
		for attempt := 0; scrape(t, n)["weir_etcd_size_bytes"] < 0.85*(1<<20) && scrape(t, n)["weir_etcd_full"] == 0; attempt++ {
			require.Less(t, attempt, 2000, "etcd never filled up")
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			replicas := strings.Repeat("0:1,", 4000) + fmt.Sprint("0:", attempt)
			_, _ = admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "leader.replication.throttled.replicas", Value: &replicas}}, topic) // A full etcd refuses it.
			cancel()
		}
		for open := scrape(t, n)["weir_connections"]; open < 45; open++ {
			h.Connect(t, n.Addr)
		}
		// With a file in its place, the directory fails when the next segment is opened.
		require.NoError(t, os.Rename(n.LogDirs[1], n.LogDirs[1]+".failed"))
		require.NoError(t, os.WriteFile(n.LogDirs[1], nil, 0o600))
	}, "WeirEtcdAlmostFull", "WeirConnectionsNearLimit", "WeirLogDirOffline")
}

func TestAlertOfDamagedRecords(t *testing.T) {
	h.FullOnly(t)
	t.Parallel()
	w := watch(t, h.Options{Props: h.Props{"log.scrub.interval.ms": "200"}})
	n, topic := w.Node(1), w.CreateTopic(t, 1, "compression.type=uncompressed")
	produce(t, w.Cluster, topic, 1, 10)
	w.raises(func() {
		require.NoError(t, n.Stop())
		segment := n.FirstSegment(topic)
		content := h.ReadFile(t, segment)
		require.NoError(t, os.WriteFile(segment, []byte(strings.Replace(content, "value", "valve", 1)), 0o600))
		require.NoError(t, n.Start())
	}, "WeirDamagedRecords")
}

func TestAlertOfALongTransaction(t *testing.T) {
	h.FullOnly(t)
	t.Parallel()
	w := watch(t, h.Options{})
	client := w.Client(t, kgo.TransactionalID("forgotten"), kgo.TransactionTimeout(10*time.Minute), kgo.DefaultProduceTopic(w.CreateTopic(t, 1)))
	w.raises(func() {
		require.NoError(t, client.BeginTransaction())
		require.NoError(t, client.ProduceSync(h.Context(t), kgo.StringRecord("a")).FirstErr())
		awaitSeries(t, w.Nodes, map[string]float64{"weir_open_transactions": 1, "weir_last_stable_offset_lag_max_records": 1})
	}, "WeirLongTransaction")
	require.NoError(t, client.EndTransaction(h.Context(t), kgo.TryCommit))
	w.clears("WeirLongTransaction")
}

func TestAlertOfAFullDisk(t *testing.T) {
	h.FullOnly(t) // It needs user namespaces.
	t.Parallel()
	weir, err := h.WeirBinary()
	require.NoError(t, err)
	w := watch(t, h.Options{}, func(c *h.Cluster) {
		n := c.Node(1)
		require.NoError(t, os.Mkdir(n.LogDirs[0], 0o700))
		n.Command = []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=128m tmpfs "$0" && exec "$@"`, n.LogDirs[0], weir}
	})
	w.raises(func() {
		keepWriting(t, w.Cluster, w.CreateTopic(t, 1, "compression.type=uncompressed"), 10*time.Millisecond, make([]byte, 512<<10))
	}, "WeirDiskAlmostFull")
}

func TestAlertsOfASlowAndAHungDisk(t *testing.T) {
	h.FullOnly(t) // It needs strace, and the right to trace.
	t.Parallel()
	w := watch(t, h.Options{Props: h.Props{"log.dir.failure.timeout.ms": "5000"}})
	n := w.Node(1)
	keepWriting(t, w.Cluster, w.CreateTopic(t, 1), 500*time.Millisecond, nil)
	var tracer *h.Process
	delaySyncs := func(delay string) func() {
		return func() {
			tracer = h.Background(t, exec.Command("strace", "-f", "-p", strconv.Itoa(n.PID()), "-o", os.DevNull,
				"-P", filepath.Join(n.LogDirs[0], "weir.journal"), "-e", "trace=fdatasync,fsync", "-e", "inject=fdatasync,fsync:delay_enter="+delay))
		}
	}
	w.raises(delaySyncs("1s"), "WeirSlowDisk")
	require.NoError(t, tracer.Kill())
	w.raises(delaySyncs("600s"), "WeirDiskHung")
	status, body := get(t, n, "/readyz")
	require.Equal(t, http.StatusServiceUnavailable, status, body)
	require.NoError(t, tracer.Kill())
	w.clears("WeirDiskHung")
}

func TestAlertOfAnOverloadedNode(t *testing.T) {
	h.FullOnly(t)
	w := watch(t, h.Options{Env: []string{"GOMAXPROCS=1"}})
	// The broker compresses what these producers send, which costs it far more than it costs them.
	topic := w.CreateTopic(t, 8, "compression.type=gzip", "compression.gzip.level=9", "retention.bytes=1")
	var value bytes.Buffer
	for i := 0; value.Len() < 400<<10; i++ {
		fmt.Fprintf(&value, "%b", i*i)
	}
	w.raises(func() {
		for range 8 {
			keepWriting(t, w.Cluster, topic, 50*time.Millisecond, value.Bytes())
		}
	}, "WeirOverloaded")
}
