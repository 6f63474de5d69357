package durability

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestDamagedReplicaIsSetAsideAndRefilled(t *testing.T) {
	h.WeirOnly(t, "Kafka does not repair a replica")
	c := h.Start(t, h.Options{Layout: []h.NodeOptions{{}, {Roles: h.BrokerOnly}}})
	// The damaged replica stays an eligible leader, since the other alone is too few.
	topic, node := c.CreateTopic(t, 1, "min.insync.replicas=2"), c.Node(2)
	client := c.Client(t, kgo.DefaultProduceTopic(topic))
	require.NoError(t, client.ProduceSync(h.Context(t), kgo.StringRecord("payment")).FirstErr())
	require.NoError(t, node.Stop())
	const name = "00000000000000000000.log"
	segment := filepath.Join(node.LogDirs[0], topic+"-0", name)
	intact, err := os.ReadFile(segment)
	require.NoError(t, err)
	require.NoError(t, os.Truncate(segment, 10))

	require.NoError(t, node.Start())
	h.Until(t, "the replica to be in sync", func() bool { return len(c.Metadata(t, topic).Topics[0].Partitions[0].ISR) == 2 })
	require.NoError(t, node.Stop())
	refilled, err := os.ReadFile(segment)
	require.NoError(t, err)
	require.Equal(t, intact, refilled)
	kept, err := filepath.Glob(filepath.Join(node.LogDirs[0], topic+"-0.*-stray", name))
	require.NoError(t, err)
	require.Len(t, kept, 1)
}
