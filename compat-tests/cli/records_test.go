package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func numbers(from, to int) string {
	var lines strings.Builder
	for n := from; n < to; n++ {
		fmt.Fprintf(&lines, "%d\n", n)
	}
	return lines.String()
}

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

func TestALargeInputComesBackWhole(t *testing.T) {
	w, c := shared(t)
	// Batches must follow the topic's limit, which is far below the usual one.
	topic := c.CreateTopic(t, 1, "max.message.bytes=50000")
	input := numbers(0, 100_000) + "\n" + strings.Repeat("x", 40_000) + "\n"
	w.reading(input).ok("produce", topic)
	require.True(t, input == w.ok("consume", topic, "--exit"))
	require.True(t, input == h.Run(t, h.Kcat("-C", "-e", "-q", "-b", c.Bootstrap(), "-t", topic)))

	require.Equal(t, "7\n8\n", w.ok("consume", topic, "--from", "7", "--until", "9"))
	require.Equal(t, "99999@99999\n", w.ok("consume", topic, "--from", "-3", "-n", "1", "--format", `%v@%o\n`))
	require.Equal(t, "0\n", w.ok("consume", topic, "--from", "-1d", "-n", "1"))
	require.Empty(t, w.ok("consume", topic, "--from", "2200-01-01T00:00:00Z", "--exit"))

	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, reader.Close())
	cmd := w.command("consume", topic)
	cmd.Stdout = writer
	unread := h.Background(t, cmd)
	requireStatus(t, unread, 141)
	require.Empty(t, unread.Stderr())
	require.NoError(t, writer.Close())
}

func TestJSONCarriesEveryPartOfARecord(t *testing.T) {
	w, c := shared(t)
	from, to := c.CreateTopic(t, 2, "retention.ms=-1"), c.CreateTopic(t, 2, "retention.ms=-1")
	lines := `{"topic":"T","partition":1,"offset":0,"timestamp":1000,"key":null,"value":""}
{"topic":"T","partition":1,"offset":1,"timestamp":2000,"key":"","value":null}
{"topic":"T","partition":1,"offset":2,"timestamp":3000,"keyBase64":"/w==","value":"<é>\n","headers":[{"key":"h","value":null},{"key":"h","valueBase64":"gA=="}]}
`
	w.reading(lines).ok("produce", from, "--json", "--keep-partition", "-z", "zstd")
	w.reading(w.ok("consume", from, "-e", "--json")).ok("produce", to, "--json", "--keep-partition")
	require.Equal(t, strings.ReplaceAll(lines, `"T"`, `"`+to+`"`), w.ok("consume", to, "-e", "--json"))
	require.Equal(t, "-1 0 1000\n0 -1 2000\n1 5 3000\n", h.Run(t, h.Kcat("-C", "-e", "-q", "-b", c.Bootstrap(), "-t", to, "-f", `%K %S %T\n`)))
}

func TestKeysGoWhereJavaSendsThem(t *testing.T) {
	w, c := shared(t)
	ours, theirs := c.CreateTopic(t, 5), c.CreateTopic(t, 5)
	input := strings.ReplaceAll(numbers(0, 50), "\n", "\tv\n")
	w.reading(input).ok("produce", ours, "-K", `\t`)
	h.Run(t, h.WithInput(h.Kcat("-P", "-b", c.Bootstrap(), "-t", theirs, "-K", "\t", "-X", "partitioner=murmur2"), input))
	placed := func(topic string) []string { return sortedLines(w.ok("consume", topic, "-e", "-f", `%k %v %p\n`)) }
	require.Len(t, placed(ours), 50)
	require.Equal(t, placed(theirs), placed(ours))
}

func TestProduceStopsAtTheFirstBadRecord(t *testing.T) {
	w, c := shared(t)
	topic := c.CreateTopic(t, 1, "max.message.bytes=1000")
	message := w.reading("1\n"+strings.Repeat("x", 2000)+"\nlater\n").fails(failed, "produce", topic)
	require.Contains(t, message, "line 2 was not written")
	require.Contains(t, message, "max.message.bytes")
	require.Contains(t, message, "records written: 1,")
	require.Contains(t, w.reading("k:2\nbare\nk:later\n").fails(failed, "produce", topic, "-K", ":"), "line 2")
	require.Contains(t, w.reading(`{"id":7}`).fails(failed, "produce", topic, "--json"), `unknown field "id"`)
	require.Equal(t, "1\n2\n", w.ok("consume", topic, "-e"))

	compacted := c.CreateTopic(t, 1, "cleanup.policy=compact")
	require.Contains(t, w.reading("no key\n").fails(failed, "produce", compacted), "INVALID_RECORD")
}

// typed starts a command whose standard input stays open.
func typed(w weir, args ...string) (*h.Process, io.Writer) {
	reader, writer, err := os.Pipe()
	require.NoError(w, err)
	cmd := w.command(args...)
	cmd.Stdin = reader
	p := h.Background(w, cmd)
	require.NoError(w, reader.Close())
	w.Cleanup(func() { require.NoError(w, writer.Close()) })
	return p, writer
}

func TestFollowingSeesEachLineAndNewPartitions(t *testing.T) {
	w, c := shared(t)
	topic := c.CreateTopic(t, 1)
	follower := h.Background(t, w.command("consume", topic))
	producer, input := typed(w, "produce", topic)
	fmt.Fprint(input, "a\n")
	h.Until(t, "the first line is printed", func() bool { return follower.Stdout() == "a\n" })
	require.NoError(t, producer.Signal(os.Interrupt))
	requireStatus(t, producer, interrupted)

	w.ok("topic", "alter", topic, "-p", "2", "-y")
	c.Leader(t, topic, 1)
	w.reading("b\n").ok("produce", topic, "-p", "1")
	h.Until(t, "the new partition is printed", func() bool { return follower.Stdout() == "a\nb\n" })
	require.NoError(t, follower.Stop())
}

// The last offset before the end is aborted and its marker lies beyond, so no record shows that the end has come.
func TestExitFindsAnEndThatNoRecordMarks(t *testing.T) {
	w, c := shared(t)
	topic, ctx := c.CreateTopic(t, 1), h.Context(t)
	w.reading("plain\n").ok("produce", topic)
	begin := func(value string) *kgo.Client {
		cl := c.Client(t, kgo.TransactionalID(h.Name(t)), kgo.TransactionTimeout(10*h.Patience))
		require.NoError(t, cl.BeginTransaction())
		require.NoError(t, cl.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
		return cl
	}
	aborted, open := begin("aborted"), begin("open")
	require.NoError(t, aborted.EndTransaction(ctx, kgo.TryAbort))
	w.eventually(" 0 4\n", "topic", "describe", topic)
	require.Equal(t, "plain\n", w.ok("consume", topic, "-e"))
	require.Equal(t, "plain\naborted\nopen\n", w.ok("consume", topic, "-e", "--uncommitted"))
	require.NoError(t, open.EndTransaction(ctx, kgo.TryCommit))
	w.eventually("plain\nopen\n", "consume", topic, "-e")
}
