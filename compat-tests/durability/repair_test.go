package durability

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestReplicaWithAShortFileIsSetAsideAndRefilled(t *testing.T) {
	h.WeirOnly(t, "Kafka does not repair a replica")
	c := h.Start(t, h.Options{Layout: []h.NodeOptions{{}, {Roles: h.BrokerOnly}}})
	// The damaged replica stays an eligible leader, since the other alone is too few.
	topic := c.CreateTopic(t, 1, "min.insync.replicas=2")
	require.NoError(t, c.Client(t).ProduceSync(h.Context(t), &kgo.Record{Topic: topic, Value: []byte("payment")}).FirstErr())
	node := c.Node(2)
	awaitInSync := func() {
		h.Until(t, "both replicas to be in sync", func() bool { return len(c.Metadata(t, topic).Topics[0].Partitions[0].ISR) == 2 })
	}
	require.NoError(t, node.Stop())
	segment := node.FirstSegment(topic)
	intact := h.ReadFile(t, segment)
	require.NoError(t, os.WriteFile(segment, []byte(intact[:10]), 0o600))

	require.NoError(t, node.Start())
	awaitInSync()
	makeSecondNodeLead(t, c, topic)
	require.Equal(t, "payment\n", h.Run(t, h.Kcat("-C", "-c", "1", "-o", "0", "-p", "0", "-b", c.Bootstrap(), "-t", topic)))

	awaitInSync()
	require.NoError(t, node.Stop())
	refilled := h.ReadFile(t, segment)
	require.Equal(t, intact, refilled)
	kept, err := filepath.Glob(filepath.Join(node.LogDirs[0], topic+"-0.*-stray", filepath.Base(segment)))
	require.NoError(t, err)
	require.Len(t, kept, 1)
}

func makeSecondNodeLead(t *testing.T, c *h.Cluster, topic string) {
	var preferred kadm.AlterPartitionAssignmentsReq
	preferred.Assign(topic, 0, []int32{2, 1})
	admin := c.Admin(t)
	_, err := admin.AlterPartitionAssignments(h.Context(t), preferred)
	require.NoError(t, err)
	h.Until(t, "the second node to lead", func() bool {
		_, err := admin.ElectLeaders(h.Context(t), kadm.ElectPreferredReplica, kadm.TopicsSet{topic: {0: {}}})
		return err == nil && c.Metadata(t, topic).Topics[0].Partitions[0].Leader == 2
	})
}
