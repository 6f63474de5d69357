package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// update is the one way a partition changes. It applies change (which may be nil) to a copy, brings
// the copy in line with the state of the brokers, raises the epochs, and returns the result.
// With nothing to change it is a no-op, so a new controller can run it over everything.
func (m *machine) update(id protocol.PartitionID, change func(*metadata.Partition)) *metadata.Partition {
	topic := m.draft.TopicByID(id.Topic)
	old := topic.Partitions[id.Index]
	p := new(*old)
	if change != nil {
		change(p)
	}
	m.completeReassignment(topic, p)
	p.MinISR = m.minISR(topic, without(p.Replicas, p.Adding...))
	m.shrinkISR(p)
	m.shedSlow(p)
	if !m.leads(p) {
		m.elect(topic, id, p)
	}
	if p.Leader != none {
		delete(m.recoveries, id)
		if len(p.ISR) >= int(p.MinISR) {
			p.ELR, p.LastEligible = nil, nil // The high watermark may move again, and leave them behind.
		}
	}
	if p.Equal(old) {
		return old
	}
	// A new epoch also makes the leader forget the progress of a replica whose log is deleted or replaced.
	logGone := len(without(old.Replicas, p.Replicas...))+len(without(old.Offline, p.Offline...)) > 0
	if p.Leader != old.Leader || p.LeaderBrokerEpoch != old.LeaderBrokerEpoch || logGone {
		p.LeaderEpoch++
	}
	p.PartitionEpoch = old.PartitionEpoch + 1
	m.draft.SetPartition(id, p)
	return p
}

func (m *machine) settleAll() {
	m.eachPartition(func(id protocol.PartitionID, _ *metadata.Partition) { m.update(id, nil) })
}

// settleBroker updates the partitions that a change in the broker's state can affect.
func (m *machine) settleBroker(broker int32, change func(protocol.PartitionID, *metadata.Partition)) {
	m.eachPartition(func(id protocol.PartitionID, p *metadata.Partition) {
		switch hosted := slices.Contains(p.Replicas, broker); {
		case hosted && change != nil:
			m.update(id, func(p *metadata.Partition) { change(id, p) })
		case hosted || p.Restored:
			m.update(id, nil)
		}
	})
}

// available returns those of ids that could lead p now.
func (m *machine) available(p *metadata.Partition, ids []int32) []int32 {
	return filter(ids, func(id int32) bool { return m.draft.Brokers[id].Active() && !slices.Contains(p.Offline, id) })
}

// setISR moves the members that leave to the ELR. update empties it unless the watermark is held.
func setISR(p *metadata.Partition, isr []int32) {
	p.ELR = without(with(p.ELR, without(p.ISR, isr...)...), isr...)
	p.ISR = isr
}

// shrinkISR drops the members that are unavailable, but never the last one.
func (m *machine) shrinkISR(p *metadata.Partition) {
	isr := m.available(p, p.ISR)
	switch {
	case len(isr) == len(p.ISR):
	case len(isr) > 0:
		setISR(p, isr)
	case slices.Contains(p.ISR, p.Leader):
		setISR(p, []int32{p.Leader})
	default:
		setISR(p, p.ISR[:1])
	}
}

// shedSlow drops the members with a slow disk, if writes can go on without them. So when most disks
// are slow, as under a load that all of them share, nothing changes.
func (m *machine) shedSlow(p *metadata.Partition) {
	slow := func(id int32) bool { return m.draft.Brokers[id] != nil && m.draft.Brokers[id].Slow }
	if !slices.ContainsFunc(p.ISR, slow) {
		return
	}
	if prompt := slices.DeleteFunc(slices.Clone(p.ISR), slow); len(prompt) >= max(int(p.MinISR), 1) {
		setISR(p, prompt)
	}
}

// leads reports whether p's leader can stay. One that is shutting down or stalled stays only while
// nobody else is eligible, since it may still serve.
func (m *machine) leads(p *metadata.Partition) bool {
	broker := m.draft.Brokers[p.Leader]
	if broker == nil || broker.Fenced || broker.Epoch != p.LeaderBrokerEpoch ||
		!slices.Contains(p.ISR, p.Leader) || slices.Contains(p.Offline, p.Leader) {
		return false
	}
	return broker.Active() || len(m.available(p, p.ELR)) == 0
}

// elect finds p a leader, or leaves it with none. A restart takes a replica out of the ISR, so ISR
// members are as good as each other; anyone else is chosen by comparing logs.
func (m *machine) elect(topic *metadata.Topic, id protocol.PartitionID, p *metadata.Partition) {
	if inSync := m.available(p, within(p.Replicas, p.ISR)); len(inSync) > 0 {
		m.appoint(p, inSync[0])
		return
	}
	p.Leader, p.LeaderBrokerEpoch = none, none
	if eligible := m.available(p, within(p.Replicas, p.ELR)); len(eligible) > 0 {
		if best, ok := m.longestLog(id, p, eligible); ok {
			setISR(p, []int32{best})
			m.appoint(p, best)
		}
		return
	}
	best, ok := m.longestLog(id, p, m.lastResorts(topic, id, p))
	if !ok {
		return
	}
	if len(p.Replicas) > 1 && !p.Restored {
		m.lossy = append(m.lossy, protocol.TopicPartition{Topic: topic.Name, Index: id.Index}.String())
	}
	p.Replicas, p.ISR, p.ELR, p.LastEligible, p.Restored, p.Lost = with(p.Replicas, best), []int32{best}, nil, nil, false, false
	m.appoint(p, best)
}

func (m *machine) appoint(p *metadata.Partition, leader int32) {
	p.Leader, p.LeaderBrokerEpoch = leader, m.draft.Brokers[leader].Epoch
}

// lastResorts returns the brokers to choose among when no eligible replica is available. Unless an
// unclean election is allowed, that is nobody while anyone absent might hold more, or once synced
// records may be lost.
func (m *machine) lastResorts(topic *metadata.Topic, id protocol.PartitionID, p *metadata.Partition) []int32 {
	holders := filter(p.Replicas, func(id int32) bool { return m.draft.Brokers[id] != nil })
	if p.Restored {
		holders = with(holders, m.draft.BrokerIDs()...)
	}
	present := m.available(p, holders)
	if r := m.recoveries[id]; r != nil && r.forced {
		return present
	}
	if p.Restored {
		m.recovery(id) // Being listed makes the controller look again as time passes.
		if len(present) == len(holders) && m.now.Sub(m.lastRegistration) >= restoreQuiet {
			return present
		}
		return nil
	}
	if len(p.ISR)+len(p.ELR) == 0 && !p.Lost && len(present) == len(holders) || m.uncleanAllowed(topic) {
		return present
	}
	return nil
}

// returnToPreferredLeaders gives each partition back to its first replica, if that is in sync.
func (m *machine) returnToPreferredLeaders() {
	m.eachPartition(func(id protocol.PartitionID, p *metadata.Partition) {
		if p.Leader != p.Replicas[0] && !p.Reassigning() {
			m.electPreferred(id, p)
		}
	})
}

func (m *machine) electPreferred(id protocol.PartitionID, p *metadata.Partition) bool {
	if len(m.available(p, within(p.Replicas[:1], p.ISR))) == 0 {
		return false
	}
	m.update(id, func(p *metadata.Partition) { m.appoint(p, p.Replicas[0]) })
	return true
}

// errElectionPending makes the client ask again.
var errElectionPending = protocol.Errorf(kerr.RequestTimedOut, "The replicas have not yet reported their logs.")

// electLeader serves an operator's request for a preferred or an unclean election.
func (m *machine) electLeader(name protocol.TopicPartition, unclean, retry bool) error {
	id, p, err := m.find(name)
	switch {
	case err != nil:
		return err
	case unclean && p.Leader != none, !unclean && p.Leader == p.Replicas[0]:
		if retry {
			return nil
		}
		return protocol.Errorf(kerr.ElectionNotNeeded, "Leader election not needed for topic partition.")
	case !unclean:
		if !m.electPreferred(id, p) {
			return protocol.Errorf(kerr.PreferredLeaderNotAvailable, "Broker %d, the preferred leader of %s, is not in sync.", p.Replicas[0], name)
		}
		return nil
	case len(m.available(p, p.Replicas)) == 0:
		return protocol.Errorf(kerr.EligibleLeadersNotAvailable, "No replica of %s is online.", name)
	}
	m.recovery(id).forced = true
	if m.update(id, nil).Leader == none {
		return errElectionPending
	}
	return nil
}
