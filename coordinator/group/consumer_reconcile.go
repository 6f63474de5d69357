package group

import "slices"

// reconcile moves a member one step towards its target. owned is what it says it holds, or nil if it did not
// say. A member first gives up what it must, at its old epoch; only then does it take the target epoch and
// whichever of its new partitions nobody else holds.
func (c *consumerGroup) reconcile(m *consumerMember, owned partitionSet) error {
	stillOwns := func(set partitionSet) bool {
		return len(set) > 0 && (owned == nil || slices.ContainsFunc(set, owned.holds))
	}
	if m.state == memberStable && m.epoch == c.targetEpoch || stillOwns(m.revoking) {
		return nil
	}
	kept, lost := m.assigned.split(m.target)
	if stillOwns(lost) && m.epoch != joinEpoch {
		return c.storeHolding(m, &holding{epoch: m.epoch, previousEpoch: m.epoch, state: memberUnrevoked, assigned: kept, revoking: lost})
	}
	next := holding{epoch: c.targetEpoch, previousEpoch: m.epoch}
	_, wanted := m.target.split(kept)
	for _, s := range wanted {
		if owner := c.owners[s.PartitionID]; owner == nil || owner == m {
			kept = append(kept, slot{s.PartitionID, c.targetEpoch})
		} else {
			next.state = memberUnreleased
		}
	}
	next.assigned = newPartitionSet(kept)
	if next.epoch == m.epoch && next.state == m.state && next.assigned.equal(m.assigned) {
		return nil
	}
	return c.storeHolding(m, &next)
}

func (c *consumerGroup) storeHolding(m *consumerMember, next *holding) error {
	batch := c.shard.host.Begin()
	c.addHolding(batch, m.id, next)
	if err := batch.Append(); err != nil {
		return err
	}
	if m.deadline.Stop(); m.state == memberUnrevoked {
		m.deadline.Reset(millis(m.rebalanceTimeoutMs))
	}
	return nil
}
