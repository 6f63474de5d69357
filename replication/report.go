package replication

import (
	"slices"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/protocol"
)

// LogEnds tells the controller how much of each partition this node holds durably.
func (m *Manager) LogEnds(ids []protocol.PartitionID) []controller.LogEnd {
	m.applying.Lock()
	defer m.applying.Unlock()
	ends := make([]controller.LogEnd, len(ids))
	for i, id := range ids {
		ends[i] = controller.LogEnd{Partition: id, LeaderEpoch: -1}
		log := m.unclaimed[id]
		if p := m.Partition(id); p != nil {
			log = p.log
		}
		if log != nil && log.Err() == nil {
			offsets := log.Offsets()
			ends[i].Present, ends[i].LeaderEpoch, ends[i].End, ends[i].Committed = true, log.LastEpoch(), offsets.Synced, offsets.HighWatermark
		}
	}
	return ends
}

// Offline lists the replicas whose storage has failed.
func (m *Manager) Offline() []protocol.PartitionID {
	var ids []protocol.PartitionID
	for id, stage := range m.offline.Range {
		if stage == reported {
			ids = append(ids, id.(protocol.PartitionID))
		}
	}
	slices.SortFunc(ids, protocol.PartitionID.Compare)
	return ids
}

// Stalled reports whether a disk has hung, so that others should take over this node's work.
func (m *Manager) Stalled() bool {
	return m.options.Store.StalledFor() > m.Config().LogDirFailureTimeout
}

// Slow reports whether a disk holds writes up, so that others should take over what work they can.
func (m *Manager) Slow() bool { return m.options.Store.Slow() }

// Full reports whether a disk refuses records for want of room.
func (m *Manager) Full() bool { return m.options.Store.Full() }
