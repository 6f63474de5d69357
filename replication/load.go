package replication

import (
	"cmp"
	"slices"

	"github.com/weirmq/weir/cluster/balancer"
)

// maxReportedLoads bounds a report. The partitions left out are the lightest, and count as empty.
const maxReportedLoads = 10_000

// Load reports this node's disks and the partitions that it leads, for the balancer.
func (m *Manager) Load() *balancer.Report {
	report := &balancer.Report{Broker: m.self}
	for _, dir := range m.options.Store.Dirs() {
		if dir.Err == nil {
			report.TotalBytes, report.FreeBytes = report.TotalBytes+dir.TotalBytes, report.FreeBytes+dir.RoomForRecords()
		}
	}
	for _, topic := range m.topics.list() {
		for _, p := range topic.replicas {
			if load, ok := p.load(); ok {
				report.Led = append(report.Led, load)
			}
		}
	}
	slices.SortFunc(report.Led, func(a, b balancer.PartitionLoad) int {
		return cmp.Or(cmp.Compare(b.Bytes+b.Written+b.Served, a.Bytes+a.Written+a.Served), a.Partition.Compare(b.Partition))
	})
	report.Led = report.Led[:min(len(report.Led), maxReportedLoads)]
	return report
}

func (p *Partition) load() (load balancer.PartitionLoad, ok bool) {
	if p == nil {
		return load, false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leading == nil {
		return load, false
	}
	load = balancer.PartitionLoad{Partition: p.id, LeaderEpoch: p.state.LeaderEpoch, Bytes: p.log.Size(), Written: p.written, Served: p.served.Load()}
	return load, load.Bytes+load.Written > 0
}
