package failover_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestKafkaReassignPartitions(t *testing.T) {
	c := h.Start(t, h.Options{Nodes: 3, LogDirs: 2, Props: h.Props{"replica.fetch.max.bytes": "70000"}})
	topic := createAssigned(t, c, []int32{1, 2})
	fill(t, c, topic)
	plan := filepath.Join(t.TempDir(), "plan.json")
	tool := func(args ...string) string {
		return h.Run(t, h.Tool("kafka-reassign-partitions", append(args, "--bootstrap-server", c.Bootstrap())...))
	}
	writePlan := func(dirs string) {
		text := fmt.Sprintf(`{"version":1,"partitions":[{"topic":%q,"partition":0,"replicas":[3,2],"log_dirs":%s}]}`, topic, dirs)
		require.NoError(t, os.WriteFile(plan, []byte(text), 0o600))
	}
	hasReplicas := func(replicas ...int32) func(partitionState) bool {
		return func(p partitionState) bool { return slices.Equal(p.Replicas, replicas) && len(p.ISR) == len(replicas) }
	}

	writePlan(`["any","any"]`)
	require.Contains(t, tool("--execute", "--reassignment-json-file", plan, "--throttle", "1"), "Successfully started partition reassignment")
	require.Contains(t, tool("--list"), topic+"-0: replicas: 3,2,1. adding: 3. removing: 1.")
	require.Contains(t, tool("--cancel", "--reassignment-json-file", plan), "Successfully cancelled partition reassignment")
	restored := hasReplicas(1, 2)
	if c.Broker == h.Kafka {
		restored = hasReplicas(2, 1) // It keeps the order of the cancelled plan, and so changes the preferred leader.
	}
	awaitPartitions(t, c, topic, "the old replicas", restored)

	dirs := map[int32]string{3: c.Node(3).LogDirs[1], 2: otherDir(c.Node(2), dirOf(t, c.Node(2), topic))}
	writePlan(fmt.Sprintf("[%q,%q]", dirs[3], dirs[2]))
	require.Contains(t, tool("--execute", "--reassignment-json-file", plan, "--throttle", "100000000"), "Successfully started moving log directory")
	awaitPartitions(t, c, topic, "the new replicas", hasReplicas(3, 2))
	for id, dir := range dirs {
		h.Until(t, "the move between directories", func() bool { return dirOf(t, c.Node(id), topic) == dir })
	}
	verified := tool("--verify", "--reassignment-json-file", plan)
	require.Contains(t, verified, "Reassignment of partition "+topic+"-0 is completed.")
	require.Contains(t, verified, "Clearing broker-level throttles")
	h.Until(t, "the old replica to be deleted", func() bool { return dirOf(t, c.Node(1), topic) == "" })
	require.Equal(t, readReplica(t, c.Node(2), topic, 0, 32), readReplica(t, c.Node(3), topic, 0, 32))
}

func TestKafkaLeaderElection(t *testing.T) {
	c := withBrokers(t, 2, nil)
	topic := createAssigned(t, c, []int32{2, 3})
	elect := func(args ...string) string {
		return h.Run(t, h.Tool("kafka-leader-election", append(args, "--bootstrap-server", c.Node(1).Addr)...))
	}

	require.NoError(t, c.Node(2).Restart())
	awaitInSync(t, c, topic)
	awaitPartitions(t, c, topic, "the second replica to lead", ledBy(3))
	require.Contains(t, elect("--election-type", "preferred", "--all-topic-partitions"), "Successfully completed leader election (PREFERRED) for partitions "+topic+"-0")
	awaitPartitions(t, c, topic, "the preferred leader", ledBy(2))

	// Broker 3 misses writes, so nothing but an unclean election can make it the leader.
	require.NoError(t, c.Node(3).Stop())
	fill(t, c, topic)
	require.NoError(t, c.Node(2).Stop())
	require.NoError(t, c.Node(3).Start())
	awaitPartitions(t, c, topic, "no leader", ledBy(-1))
	require.Contains(t, elect("--election-type", "unclean", "--topic", topic, "--partition", "0"), "Successfully completed leader election (UNCLEAN)")
	awaitPartitions(t, c, topic, "the lagging replica to lead", ledBy(3))
	require.NoError(t, c.Node(2).Start())
	awaitInSync(t, c, topic)
}
