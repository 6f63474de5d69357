package group

import "slices"

// assignShared spreads the partitions as assignUniformly does. If that leaves members idle, each partition goes to
// as many members as it takes to occupy them all.
func assignShared(p *assignmentProblem) []partitionSet {
	targets := assignUniformly(p)
	sharing := make([]int, len(p.topics)) // members for each of the topic's partitions
	for member := range p.members {
		m, partitions := &p.members[member], 0
		if len(targets[member]) > 0 {
			continue
		}
		rivals := 0
		for other := range p.members {
			if slices.Equal(p.members[other].topics, m.topics) || slices.ContainsFunc(m.topics, p.members[other].subscribes) {
				rivals++
			}
		}
		for _, topic := range m.topics {
			partitions += p.topics[topic].partitions
		}
		for _, topic := range m.topics {
			sharing[topic] = max(sharing[topic], (rivals+partitions-1)/partitions)
		}
	}
	for round := 1; slices.ContainsFunc(sharing, func(members int) bool { return members > round }); round++ {
		for topic, t := range p.topics {
			for partition := 0; partition < t.partitions && round < sharing[topic]; partition++ {
				p.addSharer(targets, topic, partition)
			}
		}
	}
	return targets
}

// addSharer gives a partition to the idlest subscriber that lacks it, for choice one that had it before.
func (p *assignmentProblem) addSharer(targets []partitionSet, topic, partition int) {
	s, best, bestCost := p.slot(topic, partition), -1, 0
	for member := range p.members {
		m, cost := &p.members[member], 2*len(targets[member])
		if !m.previous.holds(s) {
			cost++
		}
		if (best < 0 || cost < bestCost) && m.subscribes(topic) && !targets[member].holds(s) {
			best, bestCost = member, cost
		}
	}
	if best >= 0 {
		targets[best] = newPartitionSet(append(targets[best], s))
	}
}
