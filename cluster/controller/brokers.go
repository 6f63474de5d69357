package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

// register admits a process. predecessorHeard says that the process now registered under the same
// ID is still sending heartbeats.
func (m *machine) register(r *registration, predecessorHeard bool) error {
	id := r.Node.ID
	old := m.draft.Brokers[id]
	if err := checkClusterID(id, r.ClusterID, m.draft.ClusterID); err != nil {
		return err
	}
	if err := checkFeatures(&r.Node, m.draft.Features); err != nil {
		return err
	}
	if old != nil && r.Broker != nil && old.Incarnation == r.Broker.Incarnation {
		return nil
	}
	if old != nil && !old.Fenced && !replaces(r.Broker, old, predecessorHeard) {
		return protocol.Errorf(kerr.DuplicateBrokerRegistration,
			"node.id %d is in use by a running broker at %s; give each node its own node.id", id, describeEndpoint(old))
	}
	m.draft.SetNode(id, new(r.Node))
	m.activateFeatures()
	if r.Broker != nil {
		m.registerBroker(r, old)
	}
	return nil
}

func checkClusterID(node int32, own, cluster string) error {
	if own == "" || cluster == "" || own == cluster {
		return nil
	}
	return protocol.Errorf(kerr.InconsistentClusterID,
		"node %d belongs to cluster %q but reached cluster %q; check cluster.id, log.dirs and the voters or etcd settings", node, own, cluster)
}

// replaces reports whether next proves that old has stopped. Holding the lock on one of its
// directories does, unless the directory is a copy: then old is still heard, from another address.
func replaces(next, old *metadata.Broker, oldHeard bool) bool {
	if next == nil || !slices.ContainsFunc(next.DirIDs, func(dir protocol.UUID) bool { return slices.Contains(old.DirIDs, dir) }) {
		return false
	}
	return !oldHeard || slices.Equal(next.Endpoints, old.Endpoints)
}

// registerBroker takes the broker out of every ISR, so that a restart always starts a new leader
// epoch. It stays eligible where it still has all that it had synced.
func (m *machine) registerBroker(r *registration, old *metadata.Broker) {
	broker := *r.Broker
	broker.Epoch = m.draft.EpochBase + m.draft.Revision + 1
	// Of a broker that was unregistered nothing is known, so any log that it lacks may have been lost.
	dirLost, diskChanged := true, false
	if old != nil {
		broker.Epoch = max(broker.Epoch, old.Epoch+1)
		had := slices.Concat(old.DirIDs, old.AbsentDirIDs)
		dirLost = lacksAny(broker.DirIDs, had)
		// A directory from elsewhere may hold old copies, which only the current ones would reveal.
		diskChanged = (dirLost || r.DirFailed) && lacksAny(had, broker.DirIDs)
		if r.DirFailed {
			broker.AbsentDirIDs = slices.DeleteFunc(had, func(dir protocol.UUID) bool { return slices.Contains(broker.DirIDs, dir) })
		}
	}
	m.draft.SetBroker(broker.ID, &broker)
	m.lastRegistration, m.settings = m.now, settings{}

	missing, offline := setOf(r.Missing), setOf(r.Offline)
	m.settleBroker(broker.ID, func(id protocol.PartitionID, p *metadata.Partition) {
		setISR(p, without(p.ISR, broker.ID))
		gone := missing[id] && !offline[id] // A log on a failed disk is judged when the disk is back.
		switch {
		case gone && dirLost, diskChanged && len(p.Replicas) > 1:
			m.loseLog(id, p, broker.ID)
		case gone, diskChanged, r.LostUnsynced:
			// The log was never created, or is the only one, or lacks only what was never synced.
			if slices.Contains(p.ELR, broker.ID) && !gone {
				p.LastEligible = within(p.Replicas, with(p.LastEligible, broker.ID))
			}
			p.ELR = without(p.ELR, broker.ID)
		}
		setOffline(p, broker.ID, offline[id])
	})
	m.note(zap.InfoLevel, "broker registered", zap.Int32("broker", broker.ID), zap.Int64("epoch", broker.Epoch),
		zap.Bool("diskChanged", diskChanged), zap.Bool("lostUnsynced", r.LostUnsynced))
}

// loseLog ends the eligibility of a replica that may lack synced records. If no other is eligible,
// any election may drop committed records, and so is for an operator to ask for.
func (m *machine) loseLog(id protocol.PartitionID, p *metadata.Partition, broker int32) {
	p.ISR, p.ELR, p.LastEligible = without(p.ISR, broker), without(p.ELR, broker), without(p.LastEligible, broker)
	if len(p.ISR)+len(p.ELR) == 0 && !p.Restored && !p.Lost {
		p.Lost = true
		m.lost = append(m.lost, protocol.TopicPartition{Topic: m.draft.TopicByID(id.Topic).Name, Index: id.Index}.String())
	}
}

func lacksAny(have, want []protocol.UUID) bool {
	return slices.ContainsFunc(want, func(dir protocol.UUID) bool { return !slices.Contains(have, dir) })
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

func setOffline(p *metadata.Partition, broker int32, offline bool) {
	if offline {
		p.Offline = with(p.Offline, broker)
	} else {
		p.Offline = without(p.Offline, broker)
	}
}

// registered returns a copy of the broker's record, if member is its current registration.
func (m *machine) registered(member Member) (*metadata.Broker, error) {
	broker := m.draft.Brokers[member.ID]
	if broker == nil || broker.Epoch != member.BrokerEpoch {
		return nil, protocol.Errorf(kerr.StaleBrokerEpoch, "broker %d is no longer registered with epoch %d", member.ID, member.BrokerEpoch)
	}
	return new(*broker), nil
}

// setFenced fences or unfences brokers together, so that none is elected in place of another.
func (m *machine) setFenced(ids []int32, fenced bool) {
	for _, id := range ids {
		broker := *m.draft.Brokers[id]
		broker.Fenced = fenced
		m.draft.SetBroker(id, &broker)
		switch {
		case !fenced:
			m.note(zap.InfoLevel, "broker is back", zap.Int32("broker", id))
		case broker.ShuttingDown:
			m.note(zap.InfoLevel, "broker has stopped", zap.Int32("broker", id))
		default:
			m.note(zap.WarnLevel, "fenced a broker that sends no heartbeats", zap.Int32("broker", id))
		}
	}
	for _, id := range ids {
		m.settleBroker(id, nil)
	}
}

func (m *machine) shutDown(member Member) error {
	broker, err := m.registered(member)
	if err != nil || broker.ShuttingDown {
		return err
	}
	broker.ShuttingDown = true
	m.draft.SetBroker(broker.ID, broker)
	m.settleBroker(broker.ID, nil)
	return nil
}

// setHealth records which of a broker's logs have failed, and whether it is slow or has stalled.
func (m *machine) setHealth(h *health) error {
	broker, err := m.registered(h.Member)
	if err != nil || h.Number < broker.HealthReport {
		return err
	}
	broker.Stalled, broker.Slow, broker.Full, broker.HealthReport = h.Stalled, h.Slow, h.Full, h.Number
	m.draft.SetBroker(broker.ID, broker)
	offline := setOf(h.Offline)
	m.settleBroker(broker.ID, func(id protocol.PartitionID, p *metadata.Partition) {
		if slices.Contains(p.Offline, broker.ID) && !offline[id] {
			// A failed log that works again without a restart is a new one.
			m.loseLog(id, p, broker.ID)
		}
		setOffline(p, broker.ID, offline[id])
	})
	m.note(zap.WarnLevel, "broker's health changed", zap.Int32("broker", broker.ID),
		zap.Bool("stalled", h.Stalled), zap.Bool("slow", h.Slow), zap.Bool("full", h.Full), zap.Int("offlineReplicas", len(h.Offline)))
	return nil
}

// unregister forgets a node. Its replicas stay assigned to it until they are reassigned.
func (m *machine) unregister(id int32, retry bool) error {
	if m.draft.Nodes[id] == nil && m.draft.Brokers[id] == nil && !retry {
		return protocol.Errorf(kerr.BrokerIDNotRegistered, "Broker ID %d is not currently registered.", id)
	}
	m.draft.SetNode(id, nil)
	m.draft.SetBroker(id, nil)
	m.settings = settings{}
	m.activateFeatures()
	m.settleBroker(id, nil)
	m.note(zap.InfoLevel, "node unregistered", zap.Int32("node", id))
	return nil
}

func describeEndpoint(broker *metadata.Broker) string {
	if len(broker.Endpoints) == 0 {
		return "an unknown address"
	}
	return config.Listener{Host: broker.Endpoints[0].Host, Port: int(broker.Endpoints[0].Port)}.Address()
}
