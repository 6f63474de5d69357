package membership

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weirmq/weir/compat-tests/harness"
)

func TestSecondNodeWithAnIDIsRefused(t *testing.T) {
	c := start(t, harness.Options{Nodes: 3})
	records := newLedger(t, c, 3)
	before, _ := awaitVoters(t, c.Node(1), 1, 2, 3)

	voter, err := c.NewNode(harness.NodeOptions{Roles: harness.Combined, Props: harness.Props{"node.id": "2"}})
	require.NoError(t, err)
	requireRefusal(t, voter, "node.id 2 is already in use")

	broker, err := c.AddNode(harness.NodeOptions{})
	require.NoError(t, err)
	twin, err := c.NewNode(harness.NodeOptions{Props: harness.Props{"node.id": broker.Props["node.id"]}})
	require.NoError(t, err)
	requireRefusal(t, twin, "node.id 5")

	after, _ := awaitVoters(t, c.Node(1), 1, 2, 3)
	require.Equal(t, before, after)
	require.True(t, broker.Running())
	records.check(t)
}

func TestNodeOfAnotherClusterIsRefused(t *testing.T) {
	c := start(t, harness.Options{Nodes: 3})
	other := harness.Start(t, harness.Options{Layout: []harness.NodeOptions{{}, {Roles: harness.BrokerOnly}}})
	ours, theirs := *c.Metadata(t).ClusterID, *other.Metadata(t).ClusterID
	records := newLedger(t, other, 2)
	require.NoError(t, other.Kill())

	require.NoError(t, c.Node(1).Stop())
	c.Node(1).Props["log.dirs"] = other.Node(1).Props["log.dirs"]
	requireRefusal(t, c.Node(1), `node 1 belongs to cluster "`+theirs+`"`)
	require.Contains(t, c.Node(1).Log(), ours)

	broker := other.Node(2)
	own := broker.Props["controller.quorum.voters"]
	broker.Props["controller.quorum.voters"] = "3@" + c.Node(3).ControllerAddr
	requireRefusal(t, broker, `belongs to cluster "`+theirs+`", but the metadata is of cluster "`+ours+`"`)

	broker.Props["controller.quorum.voters"] = own
	require.NoError(t, other.Start())
	records.check(t)
}

func TestUnreachableEtcdIsNamedAndAwaited(t *testing.T) {
	etcd := harness.StartEtcd(t)
	c := start(t, harness.Options{Etcd: etcd, NoStart: true})
	require.NoError(t, etcd.Kill())
	n := c.Node(1)
	require.NoError(t, n.Spawn())
	awaitLog(t, n, "etcd cannot be reached: "+etcd.Endpoint)
	require.Contains(t, n.Log(), "connection refused")
	require.NoError(t, etcd.Start())
	require.NoError(t, n.WaitReady())
	records := newLedger(t, c, 1)

	require.NoError(t, n.Stop())
	n.Props["etcd.prefix"] = "/mistyped/"
	requireRefusal(t, n, "will not start an empty cluster")
	n.Props["etcd.prefix"] = ""
	require.NoError(t, n.Start())
	records.check(t)
}

func TestLostMetadataNeverStartsAnEmptyCluster(t *testing.T) {
	c := start(t, harness.Options{NoStart: true})
	n := c.Node(1)
	n.Props = harness.Props{"log.dirs": n.Props["log.dirs"], "listeners": "PLAINTEXT://" + n.Addr}
	require.NoError(t, n.Start())
	records := newLedger(t, c, 2)
	backup := filepath.Join(t.TempDir(), "backup.json")
	refused(t, n, "in use by another weir process", "backup", backup)
	require.NoError(t, n.Stop())
	run(t, n, "backup", backup)

	require.NoError(t, os.RemoveAll(filepath.Join(n.LogDirs[0], "cluster-metadata")))
	requireRefusal(t, n, "will not start an empty cluster")
	run(t, n, "restore", backup)
	require.NoError(t, n.Start())
	records.check(t)
}

func TestBrokerRefusesControllersFoundedAgainUnderTheSameID(t *testing.T) {
	c := start(t, harness.Options{
		Layout: []harness.NodeOptions{{Roles: harness.ControllerOnly}, {Roles: harness.BrokerOnly}},
		Env:    []string{"CLUSTER_ID=5L6g3nShT-eMCtK--X86sw"},
	})
	topic := newLedger(t, c, 1).topic
	require.NoError(t, c.Node(2).Stop())
	require.NoError(t, c.Kill())
	require.NoError(t, c.Node(1).Wipe())
	require.NoError(t, c.Node(1).Start())
	requireRefusal(t, c.Node(2), "another cluster founded under that ID")
	require.DirExists(t, filepath.Join(c.Node(2).LogDirs[0], topic+"-0"))
}
