package durability

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// storedPayments returns a topic of the records payment-0 to payment-4, each in a batch of its own.
func storedPayments(t *testing.T, c *h.Cluster) string {
	topic, client := c.CreateTopic(t, 1), c.Client(t)
	for i := range 5 {
		require.NoError(t, client.ProduceSync(h.Context(t), &kgo.Record{Topic: topic, Value: fmt.Append(nil, "payment-", i)}).FirstErr())
	}
	for _, node := range c.Nodes {
		h.Until(t, "the records to reach the segment", func() bool { return bytes.Contains(segmentOf(node, topic), []byte("payment-4")) })
	}
	return topic
}

// segmentOf returns nil while the file is missing.
func segmentOf(node *h.Node, topic string) []byte {
	data, _ := os.ReadFile(node.FirstSegment(topic))
	return data
}

func rot(t *testing.T, node *h.Node, topic, value string) {
	file, err := os.OpenFile(node.FirstSegment(topic), os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = file.WriteAt([]byte("P"), int64(bytes.Index(segmentOf(node, topic), []byte(value))))
	require.NoError(t, err)
	require.NoError(t, file.Close())
}

func consumeAll(t *testing.T, c *h.Cluster, topic string, args ...string) []string {
	return strings.Fields(h.Run(t, h.Kcat(append([]string{"-C", "-e", "-b", c.Bootstrap(), "-t", topic}, args...)...)))
}

func TestScrubMendsEachReplicaFromTheOthers(t *testing.T) {
	h.WeirOnly(t, "Kafka does not repair a replica")
	c := h.Start(t, h.Options{Nodes: 3, Props: h.Props{"log.scrub.interval.ms": "200"}})
	topic := storedPayments(t, c)
	intact := segmentOf(c.Node(1), topic)
	for i, node := range c.Nodes {
		rot(t, node, topic, fmt.Sprint("payment-", i))
	}
	for _, node := range c.Nodes {
		h.Until(t, "the segment to be restored", func() bool { return bytes.Equal(segmentOf(node, topic), intact) })
	}
}

// librdkafka checks no checksum unless it is told to.
func TestConsumerWaitsForARepairAndNeverSeesTheDamage(t *testing.T) {
	h.WeirOnly(t, "Kafka serves damaged records")
	c := h.Start(t, h.Options{Layout: []h.NodeOptions{{}, {Roles: h.BrokerOnly}}})
	topic := storedPayments(t, c)
	require.NoError(t, c.Node(2).Restart()) // so that it reads from its files
	rot(t, c.Node(2), topic, "payment-2")
	makeSecondNodeLead(t, c, topic)
	require.Equal(t, []string{"payment-0", "payment-1", "payment-2", "payment-3", "payment-4"}, consumeAll(t, c, topic))
	require.Contains(t, c.Node(2).Log(), "found damaged records")
}

func TestLastCopyNamesItsDamageAndCanBeSalvaged(t *testing.T) {
	h.WeirOnly(t, "Kafka has no such commands")
	c := h.Start(t, h.Options{Props: h.Props{"log.scrub.interval.ms": "200"}})
	node, topic := c.Node(1), storedPayments(t, c)
	log := func(input string, args ...string) (string, error) {
		return h.Output(h.WithInput(h.WeirCommand(append([]string{"log", args[0], node.PropertiesFile()}, args[1:]...)...), input))
	}
	rot(t, node, topic, "payment-2")
	h.Until(t, "the node to say what is damaged", func() bool {
		return strings.Contains(node.Log(), "cannot repair damaged records") && strings.Contains(node.Log(), "offsets 2 to 2")
	})
	h.Run(t, h.WithInput(h.Kcat("-P", "-b", c.Bootstrap(), "-t", topic), "payment-5\n"))
	require.Equal(t, []string{"payment-3", "payment-4", "payment-5"}, consumeAll(t, c, topic, "-o", "3"))
	_, err := log("", "inspect")
	require.ErrorContains(t, err, "locked by another process")

	require.NoError(t, node.Kill())
	_, err = log("", "inspect")
	require.ErrorContains(t, err, topic+"-0: offsets 2 to 2")
	_, err = log("", "salvage", "--partition", topic+"-0")
	require.ErrorContains(t, err, "--yes")
	_, err = log("", "salvage", "--yes", "--partition", topic+"-0")
	require.NoError(t, err)
	_, err = log("", "inspect")
	require.NoError(t, err)

	require.NoError(t, node.Start())
	require.Equal(t, []string{"payment-0", "payment-1", "payment-3", "payment-4", "payment-5"}, consumeAll(t, c, topic))
}

func TestLastCopyThatLostItsSegmentCanBeSalvaged(t *testing.T) {
	h.WeirOnly(t, "Kafka has no such commands")
	c := h.Start(t, h.Options{})
	node, topic := c.Node(1), storedPayments(t, c)
	require.NoError(t, node.Stop())
	require.NoError(t, os.Remove(node.FirstSegment(topic)))
	require.NoError(t, node.Restart())
	require.NoError(t, node.Stop())
	require.Contains(t, h.Run(t, h.WeirCommand("log", "salvage", node.PropertiesFile(), "--yes", "--partition", topic+"-0")), "offsets 0 to 4")

	require.NoError(t, node.Start())
	h.Run(t, h.WithInput(h.Kcat("-P", "-b", c.Bootstrap(), "-t", topic), "payment-5\n"))
	require.Equal(t, []string{"5:payment-5"}, consumeAll(t, c, topic, "-f", "%o:%s\n"))
}
