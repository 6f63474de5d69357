package replication

import (
	"slices"

	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/metadata"
)

// outage is where an offline replica stands with the controller.
type outage int8

const (
	reported  outage = iota
	withdrawn        // no longer reported, because it is about to be replaced
)

// repair replaces a damaged replica with an empty one, which the leader then fills. It reports
// whether p is gone. Each step is prompted by the controller's answer to the one before:
//
//  1. The controller lists the replica as offline, and another one leads.
//  2. This node withdraws its report. The controller takes that to mean a new log: it removes the
//     replica from the ISR and the ELR, and has the leader forget its progress.
//  3. Only then are the files set aside, so no crash can leave an empty replica eligible to lead.
func (m *Manager) repair(p *Partition, state *metadata.Partition, v *view, fx *effects) bool {
	stage, _ := m.offline.Load(p.id)
	switch {
	case m.roleIn(state, v) != roleFollower || slices.Contains(state.ISR, m.self):
		m.offline.Store(p.id, reported)
	case slices.Contains(state.Offline, m.self):
		m.offline.Store(p.id, withdrawn)
	case stage == withdrawn && !slices.Contains(state.ELR, m.self):
		m.log.Warn("setting aside a damaged replica and copying it again from its leader",
			zap.Stringer("partition", p.name), zap.Int32("leader", state.Leader), zap.Error(p.log.Err()))
		p.close(errStorage(p.name, p.log.Err()), fx)
		if err := m.options.Store.SetAside(p.log); err != nil {
			m.log.Error("cannot set a replica aside", zap.Stringer("partition", p.name), zap.Error(err))
			m.offline.Store(p.id, reported)
			return false
		}
		m.offline.Delete(p.id)
		return true
	}
	return false
}
