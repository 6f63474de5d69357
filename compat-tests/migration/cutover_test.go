package migration

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// cutOver follows the manual's procedure under load, and kills weir's nodes on the way.
func cutOver(t *testing.T, kafka, weir *h.Cluster, kills int) {
	migrate, source := command{"-b", weir.Bootstrap()}, kafka.Admin(t)
	l, group := startLoad(t, kafka), h.Name(t)
	withTopics := func(args ...string) []string { return append(args, l.topics()...) }
	before := javaConsumer(t, kafka, l.transactional, group)
	l.advance(t, 6)
	trimmed, err := source.DeleteRecords(h.Context(t), kadm.Offsets{l.plain: {0: {Topic: l.plain, At: 13}}}) // inside a batch
	require.NoError(t, cmp.Or(err, trimmed.Error()))
	h.Until(t, "the source to compact", func() bool {
		fetched := kafka.Client(t, kgo.ConsumeTopics(l.compacted))
		defer fetched.Close()
		records := fetched.PollFetches(h.Context(t)).Records()
		return len(records) > 0 && records[len(records)-1].Offset >= int64(len(records))
	})
	h.Until(t, "the group to commit", func() bool {
		offsets, err := source.FetchOffsets(h.Context(t), group)
		return err == nil && len(offsets[l.transactional]) == 3 && len(before.Lines()) > 0
	})

	require.Equal(t, []string{group}, migrate.run(t, withTopics("plan", "--from", kafka.Bootstrap())...).Groups)
	require.Empty(t, migrate.run(t, "status").Topics)
	migrate.run(t, withTopics("start", "--from", kafka.Bootstrap())...)
	for i := range kills {
		l.advance(t, 3)
		leader, _ := weir.Leader(t, l.transactional, int32(i%3))
		if i%4 == 3 {
			require.NoError(t, weir.Kill())
		} else {
			require.NoError(t, weir.Node(leader).Kill())
			weir.Leader(t, l.transactional, int32(i%3))
		}
		l.advance(t, 3)
		require.NoError(t, weir.Start())
	}
	migrate.fails(t, 1, "the source still takes writes", "promote", "--quiet", "2s", l.plain)

	require.NoError(t, before.Stop())
	l.advance(t, 3)
	require.NoError(t, l.stop())
	awaitMarkers(t, kafka, l.transactional)
	migrate.await(t, "caught-up", "", l.topics()...)
	require.Equal(t, []string{group}, migrate.run(t, withTopics("promote", "--quiet", "500ms")...).Groups)
	for _, topic := range []string{l.plain, l.compressed, l.transactional} {
		requireSameLog(t, kafka.Client, weir.Client, topic)
	}
	requireSameCompactedLog(t, kafka.Client, weir.Client, l.compacted)
	require.Equal(t, "100000000", weir.TopicSetting(t, l.plain, "retention.ms"))

	// weir's first producer IDs are those that Kafka gave the load.
	producer := weir.Client(t, kgo.TransactionalID(h.Name(t)), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for n := range 4 {
		require.NoError(t, transact(h.Context(t), producer, n > 0, records(l.transactional, n%3, n)))
	}
	requireEachReadOnce(t, weir, l.transactional, before, javaConsumer(t, weir, l.transactional, group))
}

func javaConsumer(t *testing.T, c *h.Cluster, topic, group string) *h.Process {
	cmd := h.Java("PlainClient", "consume", c.Bootstrap(), topic, group, "eager")
	cmd.Args = slices.Insert(cmd.Args, 1, "-Disolation.level=read_committed")
	return h.Background(t, cmd)
}

func awaitMarkers(t *testing.T, c *h.Cluster, topic string) {
	h.Until(t, "the last transaction's markers", func() bool {
		stable, err := c.Admin(t).ListCommittedOffsets(h.Context(t), topic)
		require.NoError(t, err)
		ends, err := c.Admin(t).ListEndOffsets(h.Context(t), topic)
		require.NoError(t, err)
		return fmt.Sprint(stable.KOffsets()) == fmt.Sprint(ends.KOffsets())
	})
}

func requireEachReadOnce(t *testing.T, c *h.Cluster, topic string, before, after *h.Process) {
	awaitMarkers(t, c, topic)
	var want []string
	committed, _ := readAll(t, c.Client, topic, kgo.ReadCommitted())
	for _, r := range committed {
		if !r.control {
			want = append(want, fmt.Sprintf("%d %d %d x%x x%x", r.partition, r.offset, r.time.UnixMilli(), r.key, r.value))
		}
	}
	h.Until(t, "the group to read the rest", func() bool { return len(before.Lines())+len(after.Lines()) >= len(want) })
	require.NoError(t, after.Stop())
	var got []string
	for _, line := range slices.Concat(before.Lines(), after.Lines()) {
		got = append(got, strings.Join(strings.Fields(line)[:5], " "))
	}
	slices.Sort(want)
	slices.Sort(got)
	require.Equal(t, want, got)
	require.NotContains(t, strings.ToLower(after.Stderr()), "truncation")
	t.Logf("the group read %d records from the source and %d from weir", len(before.Lines()), len(after.Lines()))
}
