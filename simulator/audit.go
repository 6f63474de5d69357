package simulator

import (
	"fmt"
	"slices"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/simulator/history"
	"github.com/weirmq/weir/storage"
)

// This file looks inside the brokers, as no client could.

// logOn returns the node's working log of the partition, or nil.
func (s *simulation) logOn(node int32, partition *partition) *storage.Log {
	if p := s.processOf(node); p != nil && p.serving {
		if log := p.store.Log(partition.id); log != nil && log.Err() == nil {
			return log
		}
	}
	return nil
}

// checkEligibleReplicas holds that whoever the controller might elect has synced all that was ever
// committed. It finds a fault long before the further ones that would turn it into a loss.
func (s *simulation) checkEligibleReplicas() error {
	image := s.latest()
	for _, partition := range s.partitions {
		for _, n := range s.nodes {
			if log := s.logOn(n.id, partition); log != nil {
				partition.committed = max(partition.committed, log.Offsets().HighWatermark)
			}
		}
		state := image.Partition(partition.id)
		for _, node := range slices.Concat(state.ISR, state.ELR) {
			log := s.logOn(node, partition)
			if log != nil && log.Offsets().Synced < partition.committed && s.processOf(node).registeredIn(image) {
				return fmt.Errorf("node %d could lead %s with %+v, though offsets below %d were committed", node, partition, log.Offsets(), partition.committed)
			}
		}
	}
	return nil
}

func (s *simulation) allServing() error {
	image := s.latest()
	for _, n := range s.nodes {
		if p := n.process; p == nil || !p.serving || p.image != image || !p.registeredIn(image) || !image.Brokers[n.id].Active() {
			return fmt.Errorf("node %d is not in service: %+v", n.id, image.Brokers[n.id])
		}
	}
	return nil
}

// settled returns nil if every replica is in sync, and all that any leader has is committed and stable.
func (s *simulation) settled() error {
	if err := s.allServing(); err != nil {
		return err
	}
	for _, partition := range s.partitions {
		state := s.latest().Partition(partition.id)
		if state.Leader == metadata.None || state.Reassigning() || len(state.ISR) < len(state.Replicas) {
			return fmt.Errorf("%s is %+v", partition, *state)
		}
		for _, node := range state.Replicas {
			log, leader := s.logOn(node, partition), s.logOn(state.Leader, partition)
			if log == nil || leader == nil {
				return fmt.Errorf("%s lacks a log on node %d or %d", partition, node, state.Leader)
			}
			if offsets := log.Offsets(); offsets.LastStable != offsets.End || offsets.End != leader.Offsets().End {
				return fmt.Errorf("%s is %+v on node %d and %+v on its leader, %d", partition, offsets, node, leader.Offsets(), state.Leader)
			}
		}
	}
	for _, n := range s.nodes {
		for _, log := range n.process.store.Logs() {
			if state := s.latest().Partition(log.ID()); state == nil || !slices.Contains(state.Replicas, n.id) {
				return fmt.Errorf("node %d keeps a log of %s that was deleted or moved", n.id, log.Name())
			}
		}
	}
	return nil
}

func (s *simulation) consumersCaughtUp() error {
	if err := s.settled(); err != nil {
		return err
	}
	for _, c := range s.clients.consumers {
		for _, p := range s.writable {
			if log := s.logOn(c.node, p); log != nil && c.assigned(s, p) && max(c.positions[p], log.Offsets().Start) < log.Offsets().End {
				return fmt.Errorf("%s is at offset %d of %s, which is %+v", c.name, c.positions[p], p, log.Offsets())
			}
		}
	}
	return s.mended()
}

// auditReplicas reads every replica whole, as a consumer would if that replica led.
func (s *simulation) auditReplicas() {
	for _, partition := range s.partitions {
		var ends []history.Ends
		for _, node := range s.latest().Partition(partition.id).Replicas {
			log := s.logOn(node, partition)
			offsets := log.Offsets()
			read := history.Read{Reader: fmt.Sprintf("the audit of node %d", node), From: offsets.Start, ReadCommitted: true, Whole: true}
			reading := s.beginReading(partition, read, log.AbortedIn(offsets.Start, offsets.End))
			s.fail(log.Scan(offsets.Start, offsets.End, reading.add))
			s.history.Saw(partition.label, reading.Read)
			ends = append(ends, history.Ends{Replica: read.Reader, LastStable: offsets.LastStable, HighWatermark: offsets.HighWatermark})
		}
		s.history.Settled(partition.label, ends...)
	}
}

func (s *simulation) auditOffsets() {
	for _, r := range s.clients.registers {
		s.startWriter(r.String(), func(w writer) { w.fetchOffset(r) })
	}
}
