package replication

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weirmq/weir/cluster/balancer"
)

// maxReportedLoads bounds a report. The partitions left out are the lightest, and count as empty.
const maxReportedLoads = 10_000

// Load reports this node's disks and the partitions that it leads, for the balancer.
func (m *Manager) Load() *balancer.Report {
	report := &balancer.Report{Broker: m.self}
	for _, dir := range m.options.Store.Dirs() {
		if dir.Err == nil {
			report.TotalBytes, report.FreeBytes = report.TotalBytes+dir.TotalBytes, report.FreeBytes+dir.UsableBytes
		}
	}
	m.topics.mu.RLock()
	topics := slices.Collect(maps.Values(m.topics.byID))
	m.topics.mu.RUnlock()
	for _, topic := range topics {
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

// chargeMove holds a replica that the balancer is adding to balancer.bytes.per.second, for the records
// that were there when it began. Later ones go free, or a busy partition's move might never end. It
// returns when the follower may ask again.
func (f *following) chargeMove(bytes int, from, leaderEnd int64, now time.Time) (resumeAt time.Time) {
	p, m := f.partition, f.partition.manager
	if !p.state.Balancing || !slices.Contains(p.state.Adding, m.self) {
		return time.Time{}
	}
	if f.backlogEnd == 0 {
		f.backlogEnd = leaderEnd
	}
	if from >= f.backlogEnd {
		return time.Time{}
	}
	f.heldBy = (*Manager).moveResumeAt
	m.moveThrottle.charge(bytes, m.Config().BalancerBytesPerSecond, now)
	return m.moveResumeAt(now)
}

func (m *Manager) moveResumeAt(now time.Time) time.Time {
	return m.moveThrottle.resumeAt(m.Config().BalancerBytesPerSecond, now)
}
