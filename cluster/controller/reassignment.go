package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// Reassignment moves a partition to Replicas, or with nil cancels the move in progress.
type Reassignment struct {
	Partition  protocol.TopicPartition
	Replicas   []int32
	KeepFactor bool // refuse to change the number of replicas
}

func targetReplicas(p *metadata.Partition) []int32 { return without(p.Replicas, p.Removing...) }

func (m *machine) reassign(r Reassignment, retry bool) error {
	id, p, err := m.find(r.Partition)
	if err != nil {
		return err
	}
	if r.Replicas == nil {
		return m.cancelReassignment(id, p, retry)
	}
	if err := m.checkAssignment(r.Replicas, none); err != nil {
		return err
	}
	factor := len(targetReplicas(p))
	if r.KeepFactor && len(r.Replicas) != factor {
		return protocol.Errorf(kerr.InvalidReplicationFactor, "The replication factor is changed from %d to %d", factor, len(r.Replicas))
	}
	if len(r.Replicas) < factor {
		m.stopGrowing(id.Topic)
	}
	m.update(id, func(p *metadata.Partition) {
		startReassignment(p, slices.Clone(r.Replicas))
		p.Automatic, p.Balancing = false, false
	})
	return nil
}

// stopGrowing lets an operator's choice of fewer replicas stand.
func (m *machine) stopGrowing(id protocol.TopicID) {
	if topic := *m.draft.TopicByID(id); topic.GrowTo != 0 {
		topic.GrowTo = 0
		m.draft.SetTopic(topic)
	}
}

// startReassignment also redirects one in progress. Of the replicas that it was adding and that are
// no longer wanted, those that might be needed as leader are kept until the move completes.
func startReassignment(p *metadata.Partition, target []int32) {
	if !p.Reassigning() {
		p.Original = p.Replicas
	}
	p.Adding = without(target, p.Original...)
	p.Removing = without(within(p.Replicas, slices.Concat(p.Original, p.ISR, p.ELR, p.LastEligible)), target...)
	setReplicas(p, with(target, p.Removing...))
	if !p.Reassigning() {
		p.Original = nil
	}
}

func setReplicas(p *metadata.Partition, replicas []int32) {
	p.Replicas = replicas
	p.ISR, p.ELR, p.Offline = within(p.ISR, replicas), within(p.ELR, replicas), within(p.Offline, replicas)
	if len(p.LastEligible) > 0 {
		p.LastEligible = within(replicas, p.LastEligible)
	}
}

func endReassignment(p *metadata.Partition, replicas []int32) {
	setReplicas(p, replicas)
	p.Adding, p.Removing, p.Original, p.Balancing = nil, nil, nil, false
}

// completeReassignment drops the old replicas once every new one is in sync, and enough of those
// that stay are in sync for writes to go on. The balancer replaces one at a time, so it needs only
// as many as there were.
func (m *machine) completeReassignment(topic *metadata.Topic, p *metadata.Partition) {
	if !p.Reassigning() {
		return
	}
	target := targetReplicas(p)
	inSync := m.available(p, within(target, p.ISR))
	needed := int(m.minISR(topic, target))
	if p.Balancing {
		needed = len(without(p.ISR, p.Adding...))
	}
	if len(without(p.Adding, inSync...)) == 0 && len(inSync) >= needed {
		endReassignment(p, target)
	}
}

// mayRevert reports whether the original replicas alone would leave enough copies of every committed record.
func mayRevert(p *metadata.Partition) bool {
	complete := with(p.ISR, p.ELR...)
	return len(within(p.Original, complete)) >= max(min(len(complete), int(p.MinISR)), 1)
}

func (m *machine) cancelReassignment(id protocol.PartitionID, p *metadata.Partition, retry bool) error {
	switch {
	case !p.Reassigning() && retry:
		return nil
	case !p.Reassigning():
		return protocol.Errorf(kerr.NoReassignmentInProgress, "No partition reassignment is in progress.")
	case !mayRevert(p) && !m.uncleanAllowed(m.draft.TopicByID(id.Topic)):
		return protocol.Errorf(kerr.InvalidReplicaAssignment, "Unable to revert the partition assignment because too few of the original replicas "+
			"hold every committed record. Reassign it to them instead, which keeps the others until they do.")
	}
	m.update(id, func(p *metadata.Partition) { endReassignment(p, p.Original) })
	return nil
}
