package compaction

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// table is a compacted topic of one partition.
type table struct {
	t       *testing.T
	cluster *h.Cluster
	topic   string
	client  *kgo.Client
}

func newTable(t *testing.T, nodes int, options ...kgo.Opt) *table {
	cluster := h.Start(t, h.Options{Nodes: nodes, Props: h.Props{"log.cleaner.backoff.ms": "50"}})
	topic := cluster.CreateTopic(t, 1, "cleanup.policy=compact", "segment.ms=1", "delete.retention.ms=0", "min.cleanable.dirty.ratio=0.01")
	return &table{t: t, cluster: cluster, topic: topic, client: cluster.Client(t, options...)}
}

// write takes "key=value", or "key" for a tombstone.
func (tb *table) write(records ...string) {
	tb.t.Helper()
	for _, text := range records {
		key, value, hasValue := strings.Cut(text, "=")
		record := &kgo.Record{Topic: tb.topic, Key: []byte(key)}
		if hasValue {
			record.Value = []byte(strings.Repeat(value, 100))
		}
		require.NoError(tb.t, tb.client.ProduceSync(h.Context(tb.t), record).FirstErr())
	}
}

// read writes an end mark, which also rolls the log, and returns the other records that the command prints.
func (tb *table) read() (string, error) {
	tb.write("end=.")
	output, err := h.Output(tb.consumer())
	var records []string
	for line := range strings.Lines(output) {
		if key, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok && len(key) == 1 {
			records = append(records, strings.TrimSuffix(key+"="+value[:min(len(value), 1)], "="))
		}
	}
	return strings.Join(records, " "), err
}

func (tb *table) consumer() *exec.Cmd {
	return h.Kcat("-b", tb.cluster.Bootstrap(), "-C", "-t", tb.topic, "-e", "-q", "-f", "%k=%s\n", "-X", "fetch.wait.max.ms=10")
}

func (tb *table) await(want string) {
	tb.t.Helper()
	h.Eventually(tb.t, "compaction", func() error {
		got, err := tb.read()
		if err == nil && got != want {
			err = fmt.Errorf("read %q, want %q", got, want)
		}
		return err
	})
}

func TestCompactionKeepsEachKeysLastValueInEveryCodec(t *testing.T) {
	for i, codec := range h.ClientCodecs {
		t.Run(h.Codecs[i], func(t *testing.T) {
			tb := newTable(t, 1, kgo.ProducerBatchCompression(codec))
			tb.write("a=1", "b=1", "c=1", "a=2", "b")
			tb.await("c=1 a=2")
			require.NoError(t, tb.cluster.Kill())
			require.NoError(t, tb.cluster.Start())
			tb.await("c=1 a=2")
		})
	}
}

func TestKafkasToolsReadACompactedSegment(t *testing.T) {
	tb := newTable(t, 1)
	tb.write("a=1", "b=1", "a=2")
	tb.await("b=1 a=2")
	require.NoError(t, tb.cluster.Node(1).Stop())
	segments := tb.cluster.Node(1).Segments(t, tb.topic)
	dump := h.Run(t, h.Tool("kafka-dump-log", "--print-data-log", "--files", strings.Join(segments, ",")))
	require.Equal(t, 1, strings.Count(dump, "key: a payload:"), dump)
	require.NotContains(t, dump, "isvalid: false")
}

func TestReplicaThatWasDownRevivesNoDeletedKey(t *testing.T) {
	h.WeirOnly(t, "Kafka drops a tombstone that a stopped replica has not seen")
	tb := newTable(t, 3)
	tb.write("a=1", "b=1")
	leader, _ := tb.cluster.Leader(t, tb.topic, 0)
	absent := tb.cluster.Node(leader%3 + 1)
	require.NoError(t, absent.Stop())
	tb.write("a")
	tb.await("b=1 a")
	// Each of these takes another pass, long after the tombstone's retention has run out.
	for _, value := range []string{"2", "3"} {
		tb.write("b=" + value)
		tb.await("a b=" + value)
	}
	require.NoError(t, absent.Start())
	tb.await("b=3")
	var moves kadm.AlterPartitionAssignmentsReq
	moves.Assign(tb.topic, 0, []int32{absent.ID})
	_, err := tb.cluster.Admin(t).AlterPartitionAssignments(h.Context(t), moves)
	require.NoError(t, err)
	h.Until(t, "the returned replica to lead", func() bool {
		now, _ := tb.cluster.Leader(t, tb.topic, 0)
		return now == absent.ID
	})
	tb.await("b=3")
}
