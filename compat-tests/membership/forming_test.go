package membership

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

func TestNodesStartInAnyOrderAndFoundOnlyTogether(t *testing.T) {
	c := start(t, harness.Options{Layout: []harness.NodeOptions{{}, {}, {}, {Roles: harness.BrokerOnly}}, NoStart: true})
	for _, id := range []int32{4, 3, 1} {
		require.NoError(t, c.Node(id).Spawn())
	}
	awaitLog(t, c.Node(1), "no answer from voters: "+c.Node(2).ControllerAddr)
	require.NoError(t, c.Start(c.Node(2)))
	awaitVoters(t, c.Node(4), 1, 2, 3)
	records := newLedger(t, c, 4)

	// Once founded, a majority is enough.
	require.NoError(t, c.Kill())
	require.NoError(t, c.Start(c.Node(4), c.Node(3), c.Node(2)))
	require.NoError(t, c.Start(c.Node(1)))
	records.check(t)
}

func TestIsolatedControllersFromBootstrapServers(t *testing.T) {
	controller, broker := harness.NodeOptions{Roles: harness.ControllerOnly}, harness.NodeOptions{Roles: harness.BrokerOnly}
	c := start(t, harness.Options{Layout: []harness.NodeOptions{controller, controller, controller, broker, broker, broker}, NoStart: true})
	servers := strings.Join([]string{c.Node(3).ControllerAddr, c.Node(2).ControllerAddr, c.Node(1).ControllerAddr}, ",")
	for _, n := range c.Nodes {
		n.Props["controller.quorum.voters"], n.Props["controller.quorum.bootstrap.servers"] = "", servers
	}
	require.NoError(t, c.Start())
	_, leader := awaitVoters(t, c.Node(4), 1, 2, 3)
	harness.AwaitHealthy(t, c.Node(2))
	records := newLedger(t, c, 3)
	require.Len(t, c.Metadata(t).Brokers, 3)

	// Brokers must leave a frozen member, or they would never hear of the broker that dies next.
	require.NoError(t, c.Node(leader).Freeze())
	newLedger(t, c, 1)
	require.NoError(t, c.Node(6).Kill())
	records.check(t)
	refused(t, c.Node(4), "without a quorum", "safe-to-stop", fmt.Sprint(leader%3+1))
	refused(t, c.Node(4), "min.insync.replicas", "safe-to-stop", "5")
}

func TestOneNodeGrowsIntoThree(t *testing.T) {
	c := start(t, harness.Options{Nodes: 3, NoStart: true, Props: harness.Props{
		"default.replication.factor": "", "offsets.topic.replication.factor": "",
		"transaction.state.log.replication.factor": "", "transaction.state.log.min.isr": "",
	}})
	first := c.Node(3) // not the voter that would found a new cluster
	clustered := first.Props
	first.Props = harness.Props{"node.id": "3", "log.dirs": clustered["log.dirs"], "listeners": "PLAINTEXT://" + first.Addr}
	require.NoError(t, first.Start())
	records := newLedger(t, c, 2)
	id := *c.Metadata(t).ClusterID
	require.Equal(t, "healthy\n", run(t, first, "health"))

	require.NoError(t, first.Stop())
	first.Props = clustered
	require.NoError(t, c.Start())
	awaitVoters(t, first, 1, 2, 3)
	require.Equal(t, id, *c.Metadata(t).ClusterID)
	records.check(t)

	replicated := newLedger(t, c, 3)
	require.NoError(t, first.Kill())
	replicated.check(t)
}

func TestWipedVoterRejoinsUnderANewIdentity(t *testing.T) {
	c := start(t, harness.Options{Nodes: 3})
	records := newLedger(t, c, 3)
	before, leader := awaitVoters(t, c.Node(1), 1, 2, 3)
	wiped, other := c.Node(leader), c.Node(leader%3+1)
	require.NoError(t, wiped.Kill())
	require.NoError(t, wiped.Wipe())
	require.NoError(t, wiped.Start())
	after, _ := awaitVoters(t, wiped, 1, 2, 3)
	require.NotEqual(t, before[wiped.ID], after[wiped.ID])
	require.Equal(t, before[other.ID], after[other.ID])

	harness.AwaitHealthy(t, wiped)
	run(t, wiped, "safe-to-stop", fmt.Sprint(other.ID))
	require.NoError(t, other.Kill())
	records.check(t)
	require.Contains(t, run(t, wiped, "members", "list"), "down")
}

func TestVotersAreAddedAndRemoved(t *testing.T) {
	c := start(t, harness.Options{Nodes: 3})
	records := newLedger(t, c, 3)
	added, err := c.NewNode(harness.NodeOptions{Roles: harness.ControllerOnly, Props: harness.Props{
		"controller.quorum.voters": "", "controller.quorum.bootstrap.servers": c.Node(2).ControllerAddr,
	}})
	require.NoError(t, err)
	require.NoError(t, added.Spawn())
	run(t, c.Node(1), "members", "add", "4")
	awaitVoters(t, c.Node(1), 1, 2, 3, 4)

	refused(t, c.Node(1), "node 9 is not a voter", "members", "remove", "9")
	run(t, c.Node(1), "members", "remove", "4")
	require.ErrorContains(t, added.Wait(harness.Patience), "exit status 1")
	require.Contains(t, added.Log(), "was removed from the voters")
	require.NoError(t, added.Spawn())
	awaitLog(t, added, "weir cluster members add 4")
	awaitVoters(t, c.Node(1), 1, 2, 3)
	run(t, c.Node(1), "members", "add", "4")
	awaitVoters(t, c.Node(1), 1, 2, 3, 4)

	// Voter 1 goes on as a plain broker.
	retired := c.Node(1)
	require.NoError(t, retired.Stop())
	run(t, c.Node(2), "members", "remove", "1")
	retired.Props["process.roles"], retired.Props["listeners"] = harness.BrokerOnly, "PLAINTEXT://"+retired.Addr
	retired.Props["controller.quorum.voters"], retired.Props["controller.quorum.bootstrap.servers"] = "", c.Node(2).ControllerAddr
	require.NoError(t, retired.Start())
	awaitVoters(t, retired, 2, 3, 4)
	records.check(t)

	require.NoError(t, added.Kill())
	refused(t, c.Node(2), "without a quorum", "members", "remove", "3")
}

func TestKafkasQuorumToolSeesAndRemovesVoters(t *testing.T) {
	c := start(t, harness.Options{Layout: []harness.NodeOptions{{}, {}, {Roles: harness.ControllerOnly}, {Roles: harness.BrokerOnly}}})
	awaitVoters(t, c.Node(1), 1, 2, 3)
	tool := func(args ...string) string {
		return harness.Run(t, harness.Tool("kafka-metadata-quorum", append([]string{"--bootstrap-server", c.Node(4).Addr}, args...)...))
	}
	rows := strings.Split(strings.TrimSpace(tool("describe", "--replication")), "\n")[1:]
	require.Len(t, rows, 4)
	require.Contains(t, rows[3], "Observer")
	for _, row := range rows {
		if fields := strings.Fields(row); fields[0] == "3" {
			require.NoError(t, c.Node(3).Stop())
			tool("remove-controller", "--controller-id", "3", "--controller-directory-id", fields[1])
		}
	}
	awaitVoters(t, c.Node(1), 1, 2)

	conn := harness.Connect(t, c.Node(4).Addr)
	unregister := func(id int32) int16 {
		return harness.Do(t, conn, 0, &kmsg.UnregisterControllerRequest{ControllerID: id}).ErrorCode
	}
	harness.RequireCode(t, kerr.InvalidRequest, unregister(1))
	require.Zero(t, unregister(3))
	harness.RequireCode(t, kerr.ControllerIDNotRegistered, unregister(3))

	require.NoError(t, c.Node(3).Spawn())
	require.Zero(t, harness.Do(t, conn, 1, &kmsg.AddRaftVoterRequest{VoterID: 3, TimeoutMillis: 30_000}).ErrorCode)
	awaitVoters(t, c.Node(1), 1, 2, 3)
}
