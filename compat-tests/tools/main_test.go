// Package tools runs Kafka's own command-line tools, unchanged.
package tools

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// shell runs tools against one cluster.
type shell struct {
	t *testing.T
	*h.Cluster
}

// onClusters runs a test on one node and on three.
func onClusters(t *testing.T, test func(t *testing.T, sh shell)) {
	t.Parallel()
	h.OnOneAndThree(t, func(t *testing.T, nodes int) { test(t, shell{t, h.Shared(t, nodes)}) })
}

// args splits a command line at spaces and puts --bootstrap-server in place of "@".
func (sh shell) args(line string) []string {
	return strings.Fields(strings.Replace(line, "@", "--bootstrap-server "+sh.Bootstrap(), 1))
}

// run returns a tool's output with each run of blanks squeezed to one. Several tools report a
// failure only in their output, so it must hold no exception.
func (sh shell) run(tool, line string) string {
	sh.t.Helper()
	output := h.Run(sh.t, h.Tool(tool, sh.args(line)...))
	require.NotContains(sh.t, output, "Exception")
	return strings.Join(strings.Fields(output), " ")
}

// topicHolding makes a topic of one partition.
func (sh shell) topicHolding(values ...string) string {
	topic := sh.CreateTopic(sh.t, 1)
	client := sh.Client(sh.t, kgo.DefaultProduceTopic(topic))
	for _, value := range values {
		require.NoError(sh.t, client.ProduceSync(h.Context(sh.t), kgo.StringRecord(value)).FirstErr())
	}
	return topic
}
