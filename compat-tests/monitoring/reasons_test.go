package monitoring

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// awaitLine waits for a log line that holds these texts, in order.
func awaitLine(t *testing.T, n *h.Node, texts ...string) {
	t.Helper()
	pattern := ""
	for _, text := range texts {
		pattern += regexp.QuoteMeta(text) + ".*"
	}
	h.Until(t, "a line with "+pattern, func() bool { return regexp.MustCompile(pattern).MatchString(n.Log()) })
}

var isolatedController = []h.NodeOptions{{Roles: h.ControllerOnly}, {Roles: h.BrokerOnly}, {Roles: h.BrokerOnly}}

// placeTopic makes a topic of one partition on the given brokers, which the first leads.
func placeTopic(t *testing.T, c *h.Cluster, replicas []int32, settings ...string) string {
	t.Helper()
	topic := h.PlaceTopic(t, c.Node(replicas[0]).Addr, [][]int32{replicas}, settings...)
	c.Leader(t, topic, 0)
	return topic
}

func TestLogExplainsElectionsAndISRChanges(t *testing.T) {
	t.Parallel()
	c := start(t, h.Options{Layout: isolatedController})
	controller, topic := c.Node(1), placeTopic(t, c, []int32{2, 3})
	partition := topic + "-0"
	awaitLine(t, controller, "this node is now the controller", "there was no controller")

	require.NoError(t, c.Node(2).Restart())
	awaitLine(t, controller, "elected new leaders", "the broker is shutting down", `"broker": 2`, partition)
	awaitLine(t, controller, "a replica left in-sync sets", "the broker is shutting down", `"broker": 2`, partition)
	awaitLine(t, controller, "a replica joined in-sync sets", "caught up", `"broker": 2`, partition)

	_, err := c.Admin(t).ElectLeaders(h.Context(t), kadm.ElectPreferredReplica, kadm.TopicsSet{topic: {0: {}}})
	require.NoError(t, err)
	awaitLine(t, controller, "elected new leaders", "the preferred leader is in sync", `"broker": 3`, partition)

	require.NoError(t, c.Node(2).Kill())
	awaitLine(t, controller, "elected new leaders", "sends no heartbeats", `"broker": 2`, partition)
	require.NoError(t, c.Node(3).Stop())
	awaitLine(t, controller, "partitions have no leader", `"broker": 3`, partition)
	require.NoError(t, c.Node(3).Start())
	awaitLine(t, controller, "elected new leaders", "holds every acknowledged record became available", partition)
	awaitSeries(t, c.Nodes[:1], map[string]float64{
		`weir_leader_elections_total{reason="shutdown"}`: 1, `weir_leader_elections_total{reason="preferred"}`: 1,
		`weir_leader_elections_total{reason="unclean"}`: 0, `weir_isr_shrinks_total{reason="shutdown"}`: 1,
	})
}

func TestLogExplainsRebalances(t *testing.T) {
	t.Parallel()
	c := start(t, h.Options{})
	n, topic := c.Node(1), c.CreateTopic(t, 1)
	for group, options := range map[string][]kgo.Opt{
		"classic": nil,
		"modern":  {kgo.ServerSideBalancer()},
	} {
		member := c.Client(t, append(options, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic))...)
		awaitLine(t, n, "a group is rebalancing", group, "a member joined")
		h.Until(t, "a stable group", func() bool { return scrape(t, n)[`weir_groups{state="Stable"}`] == 1 })
		member.Close()
		awaitLine(t, n, "a group is rebalancing", group, "a member left")
	}
}

func TestLogLevelChangesLive(t *testing.T) {
	t.Parallel()
	c := start(t, h.Options{})
	n := c.Node(1)
	quiet := c.CreateTopic(t, 1)
	altered := h.Do(t, h.Connect(t, n.Addr), 1, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeBrokerLogger, ResourceName: "1",
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "root", Value: new("DEBUG")}},
	}}})
	h.RequireCode(t, nil, altered.Resources[0].ErrorCode)
	awaitLine(t, n, "DEBUG topic created", c.CreateTopic(t, 1))
	require.NotContains(t, n.Log(), quiet)
}
