package failover_test

import (
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// onBothStores runs a test with the embedded etcd and with an external one.
func onBothStores(t *testing.T, test func(*testing.T, *h.Cluster)) {
	h.WeirOnly(t, "Kafka has no etcd, and does not sync before it acknowledges")
	t.Run("embedded etcd", func(t *testing.T) { test(t, h.Start(t, h.Options{Nodes: 3})) })
	t.Run("external etcd", func(t *testing.T) { test(t, h.Start(t, h.Options{Nodes: 3, Etcd: h.StartEtcd(t)})) })
}

// loseEachRole takes out, one after another, a plain leader, the controller and etcd's leader.
func loseEachRole(t *testing.T, c *h.Cluster, fail, mend func(*h.Node) error) {
	roles := map[string]func(*testing.T, *h.Cluster) *h.Node{"a leader": plainLeaderOf, "the controller": controllerOf}
	if c.Node(1).Props["etcd.endpoints"] == "" {
		roles["the etcd leader"] = etcdLeaderOf
	}
	l := startLoad(t, c)
	for _, role := range slices.Sorted(maps.Keys(roles)) {
		victim := roles[role](t, c)
		require.NoError(t, fail(victim))
		awaitHandOver(t, c, l.topic, victim)
		l.awaitProgress("losing " + role)
		require.NoError(t, mend(victim))
		l.awaitProgress("its return")
		electPreferred(t, c, l.topic)
	}
	l.verify()
}

// awaitHandOver logs how long the cluster takes to do without a node. A client can stall for longer,
// while its requests to a frozen broker time out one by one.
func awaitHandOver(t *testing.T, c *h.Cluster, topic string, victim *h.Node) {
	t.Helper()
	began, witness := time.Now(), c.Node(victim.ID%3+1)
	h.Eventually(t, "the lost node's partitions to move", func() error {
		return checkPartitions(witness, topic, func(p partitionState) bool { return p.Leader >= 0 && !slices.Contains(p.ISR, victim.ID) })
	})
	t.Logf("node %d was replaced after %v", victim.ID, time.Since(began).Round(time.Millisecond))
}

func TestKilledNode(t *testing.T) {
	onBothStores(t, func(t *testing.T, c *h.Cluster) {
		loseEachRole(t, c, func(n *h.Node) error { return n.Kill() }, (*h.Node).Start)
	})
}

func TestFrozenNode(t *testing.T) {
	onBothStores(t, func(t *testing.T, c *h.Cluster) {
		loseEachRole(t, c, func(n *h.Node) error { return n.Freeze() }, func(n *h.Node) error { return n.Thaw() })
	})
}

func TestAllNodesKilled(t *testing.T) {
	onBothStores(t, func(t *testing.T, c *h.Cluster) {
		l := startLoad(t, c)
		for range 2 {
			require.NoError(t, c.Kill())
			require.NoError(t, c.Start())
			l.awaitProgress("killing every node")
			awaitInSync(t, c, l.topic)
		}
		l.verify()
	})
}

// Each node loses its disk in turn, so that in the end every copy has been rebuilt.
func TestNodeBackWithAnEmptyDisk(t *testing.T) {
	onBothStores(t, func(t *testing.T, c *h.Cluster) {
		l := startLoad(t, c)
		for _, n := range c.Nodes {
			require.NoError(t, n.Kill())
			require.NoError(t, n.Wipe())
			require.NoError(t, n.Start())
			l.awaitProgress("wiping a node")
			awaitInSync(t, c, l.topic)
			h.AwaitHealthy(t, n)
		}
		l.verify()
	})
}

func TestRollingRestart(t *testing.T) {
	onBothStores(t, func(t *testing.T, c *h.Cluster) {
		l := startLoad(t, c)
		for _, n := range c.Nodes {
			require.NoError(t, n.Restart())
			l.awaitProgress("restarting a node")
			awaitInSync(t, c, l.topic)
		}
		l.verify()
	})
}

func TestOneFailedDisk(t *testing.T) {
	h.WeirOnly(t, "Kafka notices the fault at other moments")
	c := h.Start(t, h.Options{Nodes: 3, LogDirs: 2})
	l := startLoad(t, c, "segment.ms=100")
	n := c.Node(2)
	bad := n.LogDirs[1] // The first holds the metadata too.
	describe := func() kadm.DescribedLogDirs {
		dirs, err := liveAdmin(t, c).DescribeBrokerLogDirs(h.Context(t), n.ID, nil)
		require.NoError(t, err)
		return dirs
	}
	onBadDisk := describe()[bad].Topics[l.topic]
	require.Len(t, onBadDisk, partitions/2)

	// With a file in its place, the directory fails when the next segment is opened.
	require.NoError(t, os.Rename(bad, bad+".failed"))
	require.NoError(t, os.WriteFile(bad, nil, 0o600))
	onlyItsReplicasAreOffline := func(p partitionState) bool {
		_, lost := onBadDisk[p.Partition]
		return slices.Contains(p.OfflineReplicas, n.ID) == lost && slices.Contains(p.ISR, n.ID) != lost && p.Leader >= 0
	}
	awaitPartitions(t, c, l.topic, "the disk's replicas to go offline", onlyItsReplicasAreOffline)
	require.ErrorIs(t, describe()[bad].Err, kerr.KafkaStorageError)
	l.awaitProgress("a disk failed")

	require.NoError(t, n.Restart())
	awaitPartitions(t, c, l.topic, "them to stay offline over a restart", onlyItsReplicasAreOffline)

	require.NoError(t, n.Stop())
	require.NoError(t, os.Remove(bad))
	require.NoError(t, n.Start())
	awaitInSync(t, c, l.topic)
	l.verify()
}

func TestLossOfARack(t *testing.T) {
	h.WeirOnly(t, "Kafka's default min.insync.replicas differs")
	for name, test := range map[string]struct {
		racks          []string
		factor, minISR string
	}{
		"three replicas": {[]string{"a", "b", "c", "a"}, "3", "2"},
		"five replicas":  {[]string{"a", "b", "c", "a", "b"}, "5", "3"},
	} {
		t.Run(name, func(t *testing.T) {
			var layout []h.NodeOptions
			for i, rack := range test.racks {
				if layout = append(layout, h.NodeOptions{Rack: rack}); i >= 3 {
					layout[i].Roles = h.BrokerOnly
				}
			}
			c := h.Start(t, h.Options{Layout: layout, Props: h.Props{"default.replication.factor": test.factor}})
			l := startLoad(t, c, "min.insync.replicas="+test.minISR)
			require.NoError(t, c.Node(1).Kill())
			require.NoError(t, c.Node(4).Kill())
			l.awaitProgress("losing a rack")
			require.NoError(t, c.Start())
			awaitInSync(t, c, l.topic)
			l.verify()
		})
	}
}

// reassign moves every partition of the topic and waits until all have arrived.
func reassign(t *testing.T, c *h.Cluster, topic string, replicasOf func(partition int32) []int32) {
	t.Helper()
	var moves kadm.AlterPartitionAssignmentsReq
	for _, p := range c.Metadata(t, topic).Topics[0].Partitions {
		moves.Assign(topic, p.Partition, replicasOf(p.Partition))
	}
	results, err := liveAdmin(t, c).AlterPartitionAssignments(h.Context(t), moves)
	require.NoError(t, err)
	require.NoError(t, results.Error())
	awaitPartitions(t, c, topic, "the reassignment", func(p partitionState) bool {
		return slices.Equal(p.Replicas, replicasOf(p.Partition)) && len(p.ISR) == len(p.Replicas)
	})
}

func TestReassignmentUnderLoad(t *testing.T) {
	c := h.Start(t, h.Options{Nodes: 3})
	l := startLoad(t, c)
	_, err := c.AddNode(h.NodeOptions{})
	require.NoError(t, err)
	// The factor falls and rises, every leader is removed, and replicas return to where they were.
	for _, offsets := range [][]int32{{1, 2, 3}, {0}, {2, 3}, {0, 1, 2}} {
		reassign(t, c, l.topic, func(partition int32) (replicas []int32) {
			for _, offset := range offsets {
				replicas = append(replicas, 1+(partition+offset)%4)
			}
			return replicas
		})
		l.awaitProgress("a reassignment")
	}
	l.verify()
}

func TestOneNodeGrowsIntoThreeUnderLoad(t *testing.T) {
	h.WeirOnly(t, "Kafka's internal topics keep their factor")
	c := h.Start(t, h.Options{Nodes: 3, NoStart: true, Props: h.Props{"offsets.topic.replication.factor": "", "offsets.topic.num.partitions": "4"}})
	first := c.Node(1)
	clustered := first.Props
	first.Props = h.Props{"node.id": "1", "log.dirs": clustered["log.dirs"], "listeners": "PLAINTEXT://" + first.Addr, "offsets.topic.num.partitions": "4"}
	require.NoError(t, first.Start())
	l := startLoad(t, c)
	c.Coordinator(t, "group")
	h.Commit(t, liveAdmin(t, c), "group", l.topic, 7)

	require.NoError(t, first.Stop())
	first.Props = clustered
	require.NoError(t, c.Start())
	reassign(t, c, l.topic, func(partition int32) []int32 {
		return []int32{1 + partition%3, 1 + (partition+1)%3, 1 + (partition+2)%3}
	})
	awaitPartitions(t, c, "__consumer_offsets", "three copies of the offsets", func(p partitionState) bool { return len(p.ISR) == 3 })
	h.AwaitHealthy(t, first)

	require.NoError(t, first.Kill())
	l.verify()
	c.Coordinator(t, "group")
	committed, err := liveAdmin(t, c).FetchOffsets(h.Context(t), "group")
	require.NoError(t, err)
	require.EqualValues(t, 7, committed[l.topic][0].At)
}
