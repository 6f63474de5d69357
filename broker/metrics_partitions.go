package broker

import (
	"cmp"
	"context"
	"slices"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/metrics"
	"github.com/weirmq/weir/replication"
)

// partitionCensus counts partitions by condition. It counts again only when the metadata has changed.
type partitionCensus struct {
	revision                              int64
	offline, replicas, offlineReplicas    int
	led, underReplicated, underMin, atMin int
	reassigning, notPreferred             int
}

func takeCensus(image *metadata.Image, self int32) partitionCensus {
	c := partitionCensus{revision: image.Revision}
	count := func(tally *int, holds bool) {
		if holds {
			*tally++
		}
	}
	for _, p := range allPartitions(image) {
		count(&c.offline, p.Leader == metadata.None)
		count(&c.replicas, slices.Contains(p.Replicas, self))
		count(&c.offlineReplicas, slices.Contains(p.Offline, self))
		if p.Leader == self {
			c.led++
			count(&c.underReplicated, len(p.ISR) < len(p.Replicas)-len(p.Adding))
			count(&c.underMin, len(p.ISR) < int(p.MinISR))
			count(&c.atMin, len(p.ISR) == int(p.MinISR))
			count(&c.reassigning, p.Reassigning())
			count(&c.notPreferred, p.Replicas[0] != self)
		}
	}
	return c
}

func (c *partitionCensus) collector(n *Node) metrics.Collector {
	return func(_ context.Context, s *metrics.Scrape) {
		image := n.cluster.Image()
		if image.Revision != c.revision {
			*c = takeCensus(image, n.id)
		}
		active := countActive(image)
		s.Gauge("weir_cluster_active_brokers", "Brokers that can lead partitions.", float64(active))
		s.Gauge("weir_cluster_inactive_brokers", "Registered brokers that are fenced, stopping or stalled.", float64(len(image.Brokers)-active))
		s.Gauge("weir_cluster_topics", "Topics in the cluster.", float64(image.TopicCount()))
		s.Gauge("weir_cluster_partitions", "Partitions in the cluster.", float64(image.PartitionCount()))
		s.Gauge("weir_cluster_offline_partitions", "Partitions in the cluster that have no leader.", float64(c.offline))
		s.Gauge("weir_metadata_revision", "The etcd revision of the metadata that this node acts on.", float64(image.Revision))
		if !n.static.IsBroker {
			return
		}
		s.Gauge("weir_replicas", "Replicas assigned to this broker.", float64(c.replicas))
		s.Gauge("weir_offline_replicas", "This broker's replicas whose storage has failed.", float64(c.offlineReplicas))
		s.Gauge("weir_leader_partitions", "Partitions that this broker leads.", float64(c.led))
		s.Gauge("weir_under_replicated_partitions", "Partitions led here with a replica out of sync.", float64(c.underReplicated))
		s.Gauge("weir_under_min_isr_partitions", "Partitions led here that refuse acks=all writes.", float64(c.underMin))
		s.Gauge("weir_at_min_isr_partitions", "Partitions led here with exactly min.insync.replicas in sync.", float64(c.atMin))
		s.Gauge("weir_reassigning_partitions", "Partitions led here that are being moved.", float64(c.reassigning))
		s.Gauge("weir_non_preferred_leader_partitions", "Partitions led here whose first replica is another broker.", float64(c.notPreferred))
	}
}

func (n *Node) collectReplicas(_ context.Context, s *metrics.Scrape) {
	stats := n.replicas.Stats()
	reportTraffic(s, "weir_", stats.Traffic, stats.SizeBytes)
	s.Counter("weir_replication_bytes_in_total", "Bytes copied from leaders.", float64(stats.ReplicationBytesIn))
	s.Counter("weir_replication_bytes_out_total", "Bytes sent to followers.", float64(stats.ReplicationBytesOut))
	s.Gauge("weir_follower_lag_max_records", "Records by which the slowest follower of a partition led here is behind.", float64(stats.MaxFollowerLag))
	s.Gauge("weir_last_stable_offset_lag_max_records", "Most records that open transactions hide from read_committed consumers in a partition led here.", float64(stats.MaxUnstable))
	slices.SortFunc(stats.Topics, func(a, b replication.TopicStats) int { return cmp.Compare(a.Name, b.Name) })
	for _, topic := range metrics.Top(s, "topic", stats.Topics, func(t replication.TopicStats) int64 { return t.BytesIn + t.BytesOut + t.SizeBytes }) {
		reportTraffic(s.Named(), "weir_topic_", topic.Traffic, topic.SizeBytes, "topic", topic.Name)
	}
}

func reportTraffic(s *metrics.Scrape, prefix string, traffic replication.Traffic, sizeBytes int64, labels ...string) {
	s.Counter(prefix+"messages_in_total", "Records appended as the leader.", float64(traffic.MessagesIn), labels...)
	s.Counter(prefix+"bytes_in_total", "Bytes appended as the leader.", float64(traffic.BytesIn), labels...)
	s.Counter(prefix+"bytes_out_total", "Record bytes sent to consumers.", float64(traffic.BytesOut), labels...)
	s.Gauge(prefix+"log_size_bytes", "Bytes in this broker's replicas.", float64(sizeBytes), labels...)
}
