// Package startup starts weir from the configuration that a Kafka user already has.
package startup

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestStockServerPropertiesRunsTheMainJob(t *testing.T) {
	h.WeirOnly(t, "Kafka needs a format step first")
	c := h.Start(t, h.Options{NoStart: true})
	node := c.Nodes[0]
	stock := h.ReadFile(t, "testdata/server.properties")
	// Only the ports, the interface and the directory change, so that tests can run side by side.
	relocate := strings.NewReplacer(
		"localhost:9092", strings.Replace(node.Addr, "127.0.0.1", "localhost", 1), ":9092", node.Addr,
		"localhost:9093", strings.Replace(node.ControllerAddr, "127.0.0.1", "localhost", 1), ":9093", node.ControllerAddr,
		"/tmp/kraft-combined-logs", node.LogDirs[0])
	node.Props = h.Props{}
	for line := range strings.Lines(relocate.Replace(stock)) {
		if key, value, isSetting := strings.Cut(strings.TrimSpace(line), "="); isSetting {
			node.Props[key] = value
		}
	}
	require.NoError(t, node.Start())

	topic := h.Name(t)
	producer := c.Client(t, kgo.AllowAutoTopicCreation())
	require.NoError(t, producer.ProduceSync(h.Context(t), &kgo.Record{Topic: topic, Value: []byte("hello")}).FirstErr())
	require.NoError(t, node.Restart())
	consumer := c.Client(t, kgo.ConsumeTopics(topic), kgo.ConsumerGroup(h.Name(t)))
	fetches := consumer.PollFetches(h.Context(t))
	require.NoError(t, fetches.Err())
	require.Equal(t, "hello", string(fetches.Records()[0].Value))
	require.NoError(t, consumer.CommitUncommittedOffsets(h.Context(t)))
	consumer.Close()

	require.NoError(t, node.Stop())
	require.NotRegexp(t, `(?i)\b(warn|error)\b`, node.Log())
}
