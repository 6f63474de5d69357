package broker

import (
	"cmp"
	"context"
	"slices"

	"github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/metrics"
)

func (n *Node) collectCoordinators(_ context.Context, s *metrics.Scrape) {
	groups, txns := n.groups.Stats(), n.txns.Stats()
	for _, state := range group.States {
		s.Gauge("weir_groups", "Groups coordinated here, by state.", float64(groups.ByState[state]), "state", state)
	}
	s.Gauge("weir_group_members", "Members of those groups.", float64(groups.Members))
	s.Counter("weir_group_rebalances_total", "Rebalances begun. The log gives each one's reason.", float64(groups.Rebalances))
	s.Gauge("weir_group_coordinator_memory_bytes", "What groups count against group.coordinator.max.bytes.", float64(groups.MemoryBytes))
	s.Gauge("weir_transactional_ids", "Transactional IDs coordinated here.", float64(txns.IDs))
	s.Gauge("weir_open_transactions", "Transactions coordinated here that have not finished.", float64(txns.Open))
	s.Gauge("weir_oldest_open_transaction_seconds", "Age of the oldest of them, or 0.", txns.OldestOpen.Seconds())
	for name, count := range map[string]int{"group": groups.UnavailableShards, "transaction": txns.UnavailableShards} {
		s.Gauge("weir_coordinator_unavailable_partitions", "Partitions of an internal topic that are led here but still load, or failed to.",
			float64(count), "coordinator", name)
	}
}

// groupLag is how far a group is behind in one topic.
type groupLag struct {
	group, topic string
	records      int64
}

func (n *Node) collectLag(ctx context.Context, s *metrics.Scrape) {
	ends := n.endsOfConsumedTopics(ctx)
	var lags []groupLag
	var total, worst, unknown int64
	n.groups.EachCommitted(func(c group.Committed) {
		lag, known := groupLag{group: c.Group, topic: c.Topic}, ends[c.Topic]
		complete := true
		for partition, offset := range c.Offsets {
			if int(partition) < len(known) && known[partition] >= 0 {
				lag.records += max(known[partition]-offset, 0)
			} else {
				unknown, complete = unknown+1, false
			}
		}
		if total += lag.records; c.Active {
			worst = max(worst, lag.records)
		}
		if complete || lag.records > 0 { // Otherwise its series would claim that it has caught up.
			lags = append(lags, lag)
		}
	})
	s.Gauge("weir_lag_records", "Records past the committed offsets of all groups coordinated here.", float64(total))
	s.Gauge("weir_lag_max_records", "The largest lag in one topic among those groups that have members.", float64(worst))
	s.Gauge("weir_lag_unknown_offsets", "Committed offsets left out of the lag because their partition's leader did not answer.", float64(unknown))
	slices.SortFunc(lags, func(a, b groupLag) int { return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.topic, b.topic)) })
	for _, lag := range metrics.Top(s, "group", lags, func(l groupLag) int64 { return l.records }) {
		s.Named().Gauge("weir_group_lag_records", "Records past a group's committed offsets in a topic.", float64(lag.records), "group", lag.group, "topic", lag.topic)
	}
}

// endsOfConsumedTopics covers every topic that a group here has committed in.
func (n *Node) endsOfConsumedTopics(ctx context.Context) map[string][]int64 {
	ends := map[string][]int64{}
	n.groups.EachCommitted(func(c group.Committed) { ends[c.Topic] = nil })
	n.askForEnds(ctx, ends)
	return ends
}
