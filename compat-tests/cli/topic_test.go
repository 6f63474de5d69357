package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestATopicsLife(t *testing.T) {
	w, _ := shared(t)
	topic := h.Name(t)
	require.Contains(t, w.ok("topic", "create", topic, "-p", "2", "-r", "1", "-c", "retention.ms=86400000"), "created with 2 partitions and 1 replica")
	require.Contains(t, w.fails(failed, "topic", "create", topic), "already exists")
	w.ok("topic", "create", topic, "--if-not-exists")
	w.eventually(topic+" 2 1 0 0\n", "topic", "list")

	w.reading("a\nb\nc\n").ok("produce", topic, "-p", "1")
	require.Contains(t, w.fails(misused, "topic", "trim", topic, "--before", "end"), "--yes")
	require.Contains(t, w.fails(failed, "topic", "trim", topic, "--before", "2", "--yes"), "ends at offset 0")
	w.ok("topic", "trim", topic, "-p", "1", "--before", "2", "--yes")
	type partition struct{ Partition, Start, End int }
	require.Equal(t, []partition{{0, 0, 0}, {1, 2, 3}}, decoded[struct{ Partitions []partition }](w, "topic", "describe", topic).Partitions)

	// Half of this is refused, so none of it is done.
	require.Contains(t, w.fails(failed, "topic", "alter", topic, "-c", "retention.ms=7200000", "-p", "1", "--yes"), "INVALID_PARTITIONS")
	w.fails(misused, "topic", "alter", topic, "-c", "retention.ms=1")
	w.eventually("retention.ms topic 86400000\n", "topic", "describe", topic)
	w.ok("topic", "alter", topic, "--reset", "retention.ms", "-p", "3", "--yes")
	w.eventually(topic+" 3 1 0 0\n", "topic", "list")
	w.eventually("retention.ms default 604800000\n", "topic", "describe", topic, "--all")

	w.fails(misused, "topic", "delete", topic)
	w.fails(notFound, "topic", "delete", topic, topic+"-typo", "--yes")
	require.Equal(t, "c\n", w.ok("consume", topic, "--exit"))
	w.ok("topic", "delete", topic, "--yes")
	w.ok("topic", "delete", topic, "--yes", "--if-exists")
}

func TestCompletionOffersTopicsAndGroups(t *testing.T) {
	w, c := shared(t)
	topic, group := c.CreateTopic(t, 1), h.Name(t)
	for _, name := range []string{group, group + "$(reboot)"} {
		w.ok("group", "reset", name, "--topic", topic, "--to", "start", "--yes")
	}
	complete := func(words ...string) string { return weir{T: t}.ok(append([]string{"__complete"}, words...)...) }
	require.Equal(t, topic+"\n:4\n", complete("topic", "describe", "-b", c.Bootstrap(), topic))
	require.Equal(t, group+"\n:4\n", complete("consume", "-b", c.Bootstrap(), topic, "--group", group))
	require.Contains(t, weir{T: t}.ok("completion", "bash"), "__start_weir")
}

func TestMistakesAreNamed(t *testing.T) {
	w, c := shared(t)
	topic := c.CreateTopic(t, 1)
	for _, mistake := range []struct {
		status int
		args   string
		want   string
	}{
		{notFound, "topic describe missing-topic", `topic "missing-topic" does not exist`},
		{notFound, "produce missing-topic", "does not exist"},
		{notFound, "consume missing-topic", "does not exist"},
		{notFound, "consume -p 1 " + topic, "the last is 0"},
		{notFound, "produce -p 1 " + topic, "the last is 0"},
		{notFound, "group describe missing-group", `group "missing-group" does not exist`},
		{misused, "topic describe", "weir topic describe TOPIC"},
		{misused, "consume --from 2026-05-01T12:00:00 " + topic, "is not a position"},
		{misused, "consume --format %z " + topic, "--format"},
		{misused, "group reset g", "to shift"},
		{misused, "topic list -X ssl.truststore.location=ca.pem", "security.protocol is not"},
		{misused, "topic list -X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=GSSAPI", "SCRAM-SHA-512"},
		{misused, "topic list --command-config missing.properties", "missing.properties"},
		{misused, "acl add --allow a --producer --topic orders-*", "--prefixed"},
		{failed, "topic create x -c retention.mss=1", "retention.mss"},
	} {
		require.Contains(t, w.fails(mistake.status, strings.Fields(mistake.args)...), mistake.want)
	}
	require.NotContains(t, w.ok("topic", "list"), "missing-topic")

	closed := h.ReserveAddr(t)
	require.Contains(t, weir{T: t}.fails(unreachable, "topic", "list", "-b", closed), closed)
	require.Contains(t, weir{T: t}.fails(misused, "topic", "lst"), `"list"`)
}

func TestConfigCheck(t *testing.T) {
	t.Parallel()
	w, dir := weir{T: t}, t.TempDir()
	file := h.TempFile(t, "log.dirs="+dir+"/data\r\nnum.partitons=3\r\nmetrics.token=hunter2-hunter2-hunter2\r\n")
	report := w.ok("config", "check", file)
	require.Contains(t, report, "num.partitons; the nearest is num.partitions")
	require.NotContains(t, report+w.ok("config", "check", file, "--json"), "hunter2")
	require.NoDirExists(t, dir+"/data")
	w.fails(failed, "config", "check", file, "--strict")
	require.Contains(t, w.fails(failed, "config", "check", file,
		"--override", "listeners=SSL://127.0.0.1:0", "--override", "ssl.keystore.location="+dir+"/missing.p12"), "missing.p12")
	require.Contains(t, w.fails(failed, "config", "check", file, "--override", "num.partitions=many"), "num.partitions")
}
