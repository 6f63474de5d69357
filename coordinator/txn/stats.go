package txn

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Stats describes the transactional IDs that this node coordinates.
type Stats struct {
	IDs, Open         int // Open includes those that are decided and still lack a marker
	OldestOpen        time.Duration
	UnavailableShards int
}

// Stats visits every transactional ID.
func (c *Coordinator) Stats() (stats Stats) {
	stats.UnavailableShards = c.runtime.Inspect(func(m *machine) {
		stats.IDs += len(m.entries)
		for id, e := range m.entries {
			if e.state != kmsg.TransactionStateOngoing && m.endings[id] == nil {
				continue
			}
			if stats.Open++; e.startMs > 0 {
				stats.OldestOpen = max(stats.OldestOpen, m.host.Now().Sub(time.UnixMilli(e.startMs)))
			}
		}
	})
	return stats
}
