package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestAHealthyCluster(t *testing.T) {
	w, c := shared(t)
	topic := c.CreateTopic(t, 2)
	w.eventually("healthy\n", "cluster", "health", "--strict")
	require.Contains(t, squeeze(w.ok("cluster", "describe")), " up "+c.Addrs()[0])
	require.Contains(t, w.ok("cluster", "members", "list"), "leader")
	require.Equal(t, "nothing is wrong with 2 partitions\n", w.ok("cluster", "explain", topic))
	w.fails(notFound, "cluster", "explain", topic, "2")
}

func TestADeadBrokerIsExplained(t *testing.T) {
	t.Parallel()
	c := h.Start(t, h.Options{Layout: []h.NodeOptions{{Roles: h.Combined}, {Roles: h.BrokerOnly}}})
	w := at(t, c)
	w.ok("topic", "create", "single", "-p", "2", "-r", "1")
	w.ok("topic", "create", "strict", "-r", "2", "-c", "min.insync.replicas=2")
	w.ok("topic", "create", "lenient", "-r", "2", "-c", "min.insync.replicas=1")
	w.eventually("healthy\n", "cluster", "health", "--strict")
	producer, input := typed(w, "produce", "strict", "--timeout", "5s")
	fmt.Fprintln(input, "kept")
	w.eventually("kept\n", "consume", "strict", "-e")
	require.NoError(t, c.Node(2).Kill())

	w.eventually("offline no replica that holds every acknowledged record can lead: broker 2 is down", "cluster", "explain", "single")
	w.eventually("below-min-isr 1 of 2 replicas are in sync: broker 2 is down. Writes with acks=all need 2", "cluster", "explain", "strict", "0")
	w.eventually("lenient 0 under-replicated", "cluster", "explain")
	w.eventually("\n2 down ", "cluster", "describe")
	require.Contains(t, w.fails(failed, "cluster", "health"), "offline partitions: 1, such as single-")
	require.Contains(t, w.fails(failed, "consume", "single", "-e"), "weir cluster explain single")
	require.Equal(t, 1, strings.Count(squeeze(w.ok("topic", "describe", "single")), " - -\n"), "the other partition keeps its offsets")

	fmt.Fprintln(input, "refused")
	requireStatus(t, producer, failed)
	require.Contains(t, producer.Stderr(), "records sent: 2; acknowledged: 1")
}
