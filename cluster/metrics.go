package cluster

import (
	"context"
	"time"

	"github.com/weirmq/weir/metrics"
)

// CollectEtcd reports on the metadata store. It is a metrics.Collector.
func (m *Member) CollectEtcd(ctx context.Context, s *metrics.Scrape) {
	began := time.Now()
	_, err := m.Sync(ctx)
	s.Flag("weir_etcd_up", "Whether this node could read the latest metadata from a quorum of etcd.", err == nil)
	s.Gauge("weir_etcd_read_seconds", "How long that read took.", time.Since(began).Seconds())
	const fullName, fullHelp = "weir_etcd_full", "Whether etcd has reached its quota and refuses changes."
	server := m.server.Load()
	if server == nil {
		if full, err := m.store.Full(ctx); err == nil { // weir_etcd_up shows the failure.
			s.Flag(fullName, fullHelp, full)
		}
		return
	}
	status := server.Status()
	file, inUse, quota := server.Size()
	s.Flag(fullName, fullHelp, status.Full)
	s.Flag("weir_etcd_leader", "Whether this node's embedded member leads etcd.", status.Leader == status.ID)
	s.Gauge("weir_etcd_term", "Raft's term, which rises with each election in etcd.", float64(status.Term))
	s.Gauge("weir_etcd_size_bytes", "Size of the embedded member's database file.", float64(file))
	s.Gauge("weir_etcd_used_bytes", "The part of that file that holds data.", float64(inUse))
	s.Gauge("weir_etcd_quota_bytes", "Size of that file at which etcd refuses changes.", float64(quota))
}

// CollectController reports on this node's part in controlling the cluster. It is a metrics.Collector.
func (m *Member) CollectController(_ context.Context, s *metrics.Scrape) {
	s.Flag("weir_controller_active", "Whether this node is the controller and can act.", m.node.Ruling() && m.trouble(m.server.Load()) == nil)
	m.node.CollectChanges(s)
}
