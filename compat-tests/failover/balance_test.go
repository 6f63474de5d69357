package failover_test

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	h "github.com/weirmq/weir/compat-tests/harness"
)

type brokerBalance struct {
	ID                                   int32
	Replicas, Leaders, Arriving, Leaving int
}

func weirCluster(c *h.Cluster, args ...string) (string, error) {
	return h.Output(h.WeirCommand(slices.Concat([]string{"cluster"}, args, []string{"-b", c.Node(1).Addr})...))
}

func balanceOf(t *testing.T, c *h.Cluster) []brokerBalance {
	output, err := weirCluster(c, "balance", "status", "--json")
	require.NoError(t, err)
	var status struct{ Brokers []brokerBalance }
	require.NoError(t, json.Unmarshal([]byte(output), &status))
	return status.Brokers
}

// awaitEven waits until nothing moves, and the given brokers share the topics' replicas and leaders within a tenth.
func awaitEven(t *testing.T, c *h.Cluster, topics []string, brokers ...int32) {
	h.Eventually(t, "the brokers to be even", func() error {
		if slices.ContainsFunc(balanceOf(t, c), func(b brokerBalance) bool { return b.Arriving > 0 }) {
			return fmt.Errorf("replicas are moving: %+v", balanceOf(t, c))
		}
		replicas, leaders, count := map[int32]float64{}, map[int32]float64{}, 0.0
		for _, topic := range c.Metadata(t, topics...).Topics {
			for _, p := range topic.Partitions {
				leaders[p.Leader]++
				count++
				for _, id := range p.ISR {
					replicas[id]++
				}
			}
		}
		mean := count / float64(len(brokers))
		for _, id := range brokers {
			if math.Abs(replicas[id]-3*mean) > 0.3*mean || math.Abs(leaders[id]-mean) > 0.1*mean {
				return fmt.Errorf("the brokers have in-sync replicas %v and lead %v", replicas, leaders)
			}
		}
		return nil
	})
}

func movesLogged(c *h.Cluster) (moves int) {
	for _, n := range c.Nodes {
		moves += strings.Count(n.Log(), "the balancer moves partitions")
	}
	return moves
}

var eagerBalancer = h.Props{"balancer.interval.ms": "200", "leader.imbalance.check.interval.seconds": "1"}

func TestGrowingAndDrainingUnderLoadEndEven(t *testing.T) {
	h.WeirOnly(t, "Kafka does not balance itself")
	c := h.Start(t, h.Options{Nodes: 3, Props: eagerBalancer})
	l := startLoad(t, c)
	topics := []string{l.topic, c.CreateTopic(t, 42)}
	_, err := c.AddNode(h.NodeOptions{})
	require.NoError(t, err)
	awaitEven(t, c, topics, 1, 2, 3, 4)
	l.awaitProgress("growing")

	output, err := weirCluster(c, "drain", "2")
	require.NoError(t, err)
	require.Contains(t, output, "broker 2 is empty")
	shared, err := liveAdmin(t, c).DescribeBrokerConfigs(h.Context(t))
	require.NoError(t, err)
	require.True(t, slices.ContainsFunc(shared[0].Configs, func(s kadm.Config) bool {
		return s.Key == "balancer.drained.brokers" && s.MaybeValue() == "2"
	}), "the drain is not recorded in %v", shared)
	awaitEven(t, c, topics, 1, 3, 4)

	// Each round of acknowledgements takes some milliseconds, so the balancer looks many times meanwhile.
	// Traffic is evened out too, and the last of those moves may come some rounds after the counts are even.
	for spell := 1; ; spell++ {
		settled := movesLogged(c)
		if l.awaitAcks("draining", 1000); movesLogged(c) == settled {
			break
		}
		require.Less(t, spell, 4, "the balancer went on moving partitions")
	}
	l.verify()
}

func TestDeadBrokersReplicasAreCopiedToTheOthers(t *testing.T) {
	h.WeirOnly(t, "Kafka does not balance itself")
	c := h.Start(t, h.Options{Layout: []h.NodeOptions{{}, {}, {}, {Roles: h.BrokerOnly}}, Props: h.Props{
		"balancer.interval.ms": "200", "leader.imbalance.check.interval.seconds": "1", "balancer.dead.broker.timeout.ms": "500",
	}})
	l := startLoad(t, c)
	require.NoError(t, c.Node(4).Kill())
	awaitPartitions(t, c, l.topic, "three replicas on live brokers", func(p partitionState) bool {
		return len(p.ISR) == 3 && !slices.Contains(p.Replicas, 4)
	})
	l.verify()
}

func TestDrainIsThrottledAndLeavesAUsersPlacementUnlessTold(t *testing.T) {
	h.WeirOnly(t, "Kafka does not balance itself")
	c := withBrokers(t, 2, h.Props{"balancer.enable": "false", "balancer.bytes.per.second": "1", "replica.fetch.max.bytes": "70000"})
	topic := createAssigned(t, c, []int32{2})
	fill(t, c, topic)
	_, err := weirCluster(c, "drain", "2")
	require.ErrorContains(t, err, "placed by a user")

	draining := h.Background(t, h.WeirCommand("cluster", "drain", "2", "--unpin", "--yes", "-b", c.Node(1).Addr))
	awaitPartitions(t, c, topic, "the move to start", func(p partitionState) bool { return len(p.Replicas) == 2 })
	h.Run(t, h.WithInput(h.Kcat("-P", "-b", c.Bootstrap(), "-t", topic), "written during the move\n"))
	require.True(t, draining.Running(), "a move finished at one byte a second")
	h.Run(t, h.Tool("kafka-configs", "--bootstrap-server", c.Node(1).Addr, "--alter", "--entity-type", "brokers", "--entity-default",
		"--add-config", "balancer.bytes.per.second=100000000"))
	h.Until(t, "the drain to end", func() bool { return !draining.Running() })
	require.Contains(t, draining.Stdout(), "broker 2 is empty")
	require.Regexp(t, `balancer.partitions +topic +all`, h.Run(t, h.WeirCommand("topic", "describe", topic, "-b", c.Node(1).Addr)))
	for _, p := range c.Metadata(t, c.CreateTopic(t, 4)).Topics[0].Partitions {
		require.True(t, len(p.Replicas) == 3 || !slices.Contains(p.Replicas, 2), "a drained broker was given a replica that others could hold")
	}
}
