package config

import (
	"slices"
	"strconv"
	"time"
)

// Which of a topic's partitions the balancer may move.
const (
	BalanceAutomatic = "automatic"
	BalanceAll       = "all"
	BalanceNone      = "none"
)

// Balancing configures the moves that the controller makes by itself.
type Balancing struct {
	Enable    bool          `setting:"balancer.enable"`
	Interval  time.Duration `setting:"balancer.interval.ms"`
	DeadAfter time.Duration `setting:"balancer.dead.broker.timeout.ms"`
	Drained   []int32
}

func balancerSettings() []*setting {
	return []*setting{
		row("balancer.enable", boolean, "true", "Moves replicas and leaders to keep brokers even, and replaces the replicas of a dead broker. Turning it off cancels those moves.").live(),
		row("balancer.interval.ms", long, "30000", "Time between brokers' reports of their load, and between searches for an imbalance.").atLeast(100).live(),
		row("balancer.dead.broker.timeout.ms", long, "900000", "How long a broker must stay down before its replicas are copied to others.").atLeast(1).live(),
		row("balancer.bytes.per.second", long, "52428800", "Limit on the stored records that each broker copies for the balancer's moves. Records written during a move do not count.").atLeast(1).live(),
		row("balancer.drained.brokers", list, "", "Brokers that are emptied and get no new replicas.").
			where("a list of node IDs", func(value string) bool { _, ok := parseNodeIDs(value); return ok }).live(),
	}
}

func parseNodeIDs(value string) (ids []int32, ok bool) {
	for _, item := range splitList(value) {
		id, err := strconv.ParseUint(item, 10, 31)
		if err != nil {
			return nil, false
		}
		ids = append(ids, int32(id))
	}
	return ids, true
}

// Balancing returns the balancer's settings.
func (b *Broker) Balancing() (settings Balancing) {
	v := b.view()
	v.fill(&settings)
	settings.Drained, _ = parseNodeIDs(v.get("balancer.drained.brokers")) // It has been validated.
	return settings
}

// BelongsToCluster reports whether the controller decides by a broker setting, so that one broker cannot have its own value.
func BelongsToCluster(name string) bool {
	return slices.Contains([]string{
		"min.insync.replicas", "unclean.leader.election.enable",
		"balancer.enable", "balancer.interval.ms", "balancer.dead.broker.timeout.ms", "balancer.drained.brokers", "balancer.partitions",
	}, name)
}
