package tools

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestConsoleProducerAndConsumer(t *testing.T) {
	onClusters(t, func(t *testing.T, sh shell) {
		topic := h.Name(t)
		h.Run(t, h.WithInput(h.Tool("kafka-console-producer", sh.args("@ --topic "+topic)...), "one\ntwo\nthree\n"))
		for _, protocol := range []string{"classic", "consumer"} {
			read := sh.run("kafka-console-consumer", "@ --from-beginning --max-messages 3 --topic "+topic+" --command-property group.protocol="+protocol)
			require.ElementsMatch(t, []string{"one", "two", "three"}, strings.Fields(read), protocol)
		}
	})
}

func TestPerfTests(t *testing.T) {
	onClusters(t, func(t *testing.T, sh shell) {
		topic := sh.CreateTopic(t, 4)
		require.Contains(t, sh.run("kafka-producer-perf-test", "@ --num-records 20000 --record-size 500 --throughput -1 --topic "+topic), "20000 records sent")
		require.Contains(t, sh.run("kafka-consumer-perf-test", "@ --num-records 20000 --timeout 60000 --topic "+topic), ", 20000,")
	})
}

func TestGetOffsetsAndDeleteRecords(t *testing.T) {
	onClusters(t, func(t *testing.T, sh shell) {
		topic := sh.topicHolding("a", "b", "c")
		require.Equal(t, topic+":0:3", sh.run("kafka-get-offsets", "@ --topic "+topic))
		plan := h.TempFile(t, fmt.Sprintf(`{"version": 1, "partitions": [{"topic": %q, "partition": 0, "offset": 2}]}`, topic))
		require.Contains(t, sh.run("kafka-delete-records", "@ --offset-json-file "+plan), "low_watermark: 2")
		require.Equal(t, topic+":0:2", sh.run("kafka-get-offsets", "@ --time earliest --topic "+topic))
	})
}

func TestDumpLogReadsTheSegments(t *testing.T) {
	t.Parallel()
	c := h.Start(t, h.Options{Props: h.Props{"offsets.topic.num.partitions": "1"}})
	sh, topic, group := shell{t, c}, c.CreateTopic(t, 1, "segment.bytes=1048576"), h.Name(t)
	write := func(value string, options ...kgo.Opt) {
		require.NoError(t, c.Client(t, options...).ProduceSync(h.Context(t), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	}
	for i, codec := range h.ClientCodecs {
		write(strings.Repeat(h.Codecs[i], 50), kgo.ProducerBatchCompression(codec))
	}
	for range 2 {
		write(strings.Repeat("x", 600_000), kgo.ProducerBatchCompression(kgo.NoCompression()))
	}
	h.Commit(t, c.Admin(t), group, topic, 4242)
	require.NoError(t, c.Nodes[0].Stop())

	require.Len(t, c.Nodes[0].Segments(t, topic), 2)
	dump := sh.run("kafka-dump-log", "--print-data-log --files "+strings.Join(c.Nodes[0].Segments(t, topic), ","))
	require.Equal(t, 7, strings.Count(dump, "isvalid: true"))
	require.NotContains(t, dump, "invalid bytes")
	for _, codec := range h.Codecs {
		require.Contains(t, dump, "compresscodec: "+codec)
		require.Contains(t, dump, "payload: "+strings.Repeat(codec, 50))
	}
	commits := sh.run("kafka-dump-log", "--offsets-decoder --files "+strings.Join(c.Nodes[0].Segments(t, "__consumer_offsets"), ","))
	require.Contains(t, commits, fmt.Sprintf(`"group":%q`, group))
	require.Contains(t, commits, `"offset":4242`)
}
