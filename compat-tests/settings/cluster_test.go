package settings

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func (tp *topic) state() kmsg.MetadataResponseTopicPartition { return tp.partitions(tp.name)[0] }

func (tp *topic) awaitInSync(count int) {
	tp.t.Helper()
	h.Until(tp.t, "the ISR of "+tp.name, func() bool { return len(tp.state().ISR) == count })
}

func TestReplicationSettings(t *testing.T) {
	plain := h.NodeOptions{Roles: h.BrokerOnly}
	b := start(t, `default.replication.factor=2 offsets.topic.replication.factor=3 offsets.topic.num.partitions=1
		transaction.state.log.replication.factor=2 transaction.state.log.min.isr=2 transaction.state.log.num.partitions=1
		min.insync.replicas=1 unclean.leader.election.enable=true replica.fetch.max.bytes=1000
		auto.leader.rebalance.enable=false leader.imbalance.check.interval.seconds=1
		replica.lag.time.max.ms=4000 offsets.commit.timeout.ms=1000 broker.session.timeout.ms=20000`, h.NodeOptions{}, plain, plain)

	b.run("replication factors", func(b broker) {
		require.EqualValues(b.t, 2, b.createByDefault().ReplicationFactor)
		b.initProducer(h.Name(b.t), 60_000)
		require.Len(b.t, b.partitions(transactionsTopic.name)[0].Replicas, 2)
		require.Equal(b.t, "2", b.describe(transactionsTopic, "min.insync.replicas"))
	})
	for side, settings := range map[string][2]string{
		"leader":   {"leader.replication.throttled.rate", "leader.replication.throttled.replicas=0:1"},
		"follower": {"follower.replication.throttled.rate", "follower.replication.throttled.replicas=0:2"},
	} {
		b.run(side+" throttle", func(b broker) { testThrottle(b, settings[0], settings[1]) })
	}
	handedOver := map[int32]*topic{2: b.topic("", 2, 1), 3: b.topic("", 3, 1)}
	b.run("unclean election", testUncleanElection)

	// One frozen follower shows three timers, of which the shortest fires first.
	g := b.group("")
	(&topic{broker: b, name: offsetsTopic.name}).awaitInSync(3)
	frozen, other := int32(2), int32(3)
	if coordinator, _ := b.Coordinator(t, g.id); coordinator == frozen {
		frozen, other = other, frozen
	}
	handedOver[other].awaitInSync(2)
	tp := b.topic("", 1, frozen)
	tp.append(h.Values("replicated"))
	require.NoError(t, b.Node(frozen).Freeze())
	var code int16
	h.Until(t, "a commit to time out before the ISR shrinks", func() bool { code = g.commit(tp, ""); return code != 0 })
	h.RequireCode(t, kerr.CoordinatorNotAvailable, code)
	tp.append(h.Values("acknowledged once the ISR has shrunk"))
	require.Len(t, b.Metadata(t).Brokers, 3, "the frozen broker's session goes on")
	require.EqualValues(t, 1, handedOver[other].state().Leader, "leadership stays where it went")
}

// testThrottle adds a replica to two topics, of which the throttled one has the head start.
func testThrottle(b broker, rate, replicas string) {
	throttled, free := b.topic(replicas), b.topic("")
	setRate := func(value string) {
		for _, node := range b.Nodes[:2] {
			own := broker{b.Cluster, b.t, h.Connect(b.t, node.Addr)}
			h.RequireCode(b.t, nil, own.alter(resource{kmsg.ConfigResourceTypeBroker, fmt.Sprint(node.ID)}, rate+"="+value))
		}
	}
	setRate("1")
	for _, tp := range []*topic{throttled, free} {
		tp.append(slices.Repeat([]h.Batch{aged(0, "", 2000)}, 10)...)
		var moves kadm.AlterPartitionAssignmentsReq
		moves.Assign(tp.name, 0, []int32{1, 2})
		_, err := b.Admin(b.t).AlterPartitionAssignments(h.Context(b.t), moves)
		require.NoError(b.t, err)
	}
	free.awaitInSync(2)
	require.Len(b.t, throttled.state().ISR, 1)
	setRate("1000000000")
	throttled.awaitInSync(2)
}

func testUncleanElection(b broker) {
	allowed, forbidden := b.topic("", 2, 3), b.topic("unclean.leader.election.enable=false", 2, 3)
	require.NoError(b.t, b.Node(3).Stop())
	for _, tp := range []*topic{allowed, forbidden} {
		tp.awaitInSync(1)
		tp.append(h.Values("only on node 2"))
	}
	require.NoError(b.t, b.Node(2).Stop())
	require.NoError(b.t, b.Node(3).Start())
	h.Until(b.t, "the stale replica to lead", func() bool { return allowed.state().Leader == 3 })
	require.EqualValues(b.t, -1, forbidden.state().Leader)
	require.NoError(b.t, b.Node(2).Start())
	forbidden.awaitInSync(2)
}

func TestIdentityAndDirectories(t *testing.T) {
	h.WeirOnly(t, "Kafka takes these from a format step")
	c := h.Start(t, h.Options{NoStart: true, Props: props(`node.id= broker.id=1 log.dirs= cluster.id=payments-cluster-0123w
		logger.level=error cluster.expected.size=3 default.replication.factor=`)})
	node, data, metadata := c.Node(1), t.TempDir(), t.TempDir()
	node.Props["log.dir"], node.Props["metadata.log.dir"] = data, metadata
	require.NoError(t, c.Start())
	b := broker{Cluster: c}.in(t)

	require.Equal(t, new("payments-cluster-0123w"), b.Metadata(t).ClusterID)
	require.Equal(t, data, h.Do(t, b.conn, 4, &kmsg.DescribeLogDirsRequest{}).Dirs[0].Dir)
	require.DirExists(t, filepath.Join(metadata, "cluster-metadata"))
	h.RequireCode(t, kerr.InvalidReplicationFactor, b.createByDefault().ErrorCode, "one broker of an expected three")
	require.NoError(t, node.Stop())
	require.NotContains(t, node.Log(), "INFO")
}

func TestBrokerWithoutAControllerGivesUp(t *testing.T) {
	h.WeirOnly(t, "Kafka has no metadata store apart from its controllers")
	c := h.Start(t, h.Options{NoStart: true, Etcd: h.StartEtcd(t), Props: props("process.roles=broker initial.broker.registration.timeout.ms=200")})
	node := c.Node(1)
	node.Props["listeners"] = "PLAINTEXT://" + node.Addr
	require.NoError(t, node.Spawn())
	const belowTheDefault = h.Patience / 2
	require.EqualError(t, node.Wait(belowTheDefault), "exit status 1")
	require.Contains(t, node.Log(), "initial.broker.registration.timeout.ms")
}
