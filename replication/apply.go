package replication

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage"
)

// Apply gives every replica the role that the image assigns it. brokerEpoch is this process's
// registration, or -1 while it has none.
func (m *Manager) Apply(image *metadata.Image, brokerEpoch int64) {
	m.applying.Lock()
	defer m.applying.Unlock()
	prev := m.view.Load()
	next := &view{image: image, brokerEpoch: brokerEpoch, config: prev.config}
	shared, own := image.BrokerConfigs(-1), image.BrokerConfigs(m.self)
	if old := cmp.Or(prev.image, metadata.Empty()); !maps.Equal(shared, old.BrokerConfigs(-1)) || !maps.Equal(own, old.BrokerConfigs(m.self)) {
		next.config = m.options.Config.WithDynamic(shared, own)
		m.options.Store.SetConfig(next.config)
	}
	m.view.Store(next)

	fx := m.newEffects()
	var changed []*metadata.Topic
	for before, after := range image.ChangedTopics(prev.image) {
		if after != nil {
			changed = append(changed, after)
			continue
		}
		removed := m.topicByID(before.ID)
		m.topics.remove(removed)
		m.dropReplicas(removed, 0, image.Deleted(before.ID), fx)
	}
	if prev.image == nil {
		m.noteUnreadable(image)
		m.discardStrays(image)
	}
	everything := prev.image == nil || next.config != prev.config || brokerEpoch != prev.brokerEpoch ||
		!maps.Equal(image.Brokers, prev.image.Brokers)
	if everything {
		changed = slices.Collect(image.Topics())
	}
	for _, topic := range changed {
		m.applyTopic(topic, next, next.config != prev.config, everything, fx)
	}
	fx.run()
}

func (m *Manager) applyTopic(meta *metadata.Topic, v *view, reconfigured, everything bool, fx *effects) {
	before := m.topicByID(meta.ID)
	topic := &Topic{Topic: meta, replicas: make([]*Partition, len(meta.Partitions)), meter: m.meterFor(before)}
	if before != nil && !reconfigured && maps.Equal(before.Configs, meta.Configs) && mirrorStateOf(before.Mirror) == mirrorStateOf(meta.Mirror) {
		topic.configs = before.configs
	} else {
		topic.configs, everything = map[int]*config.Topic{}, true
	}
	for i, state := range meta.Partitions {
		index := int32(i)
		var p *Partition
		if before.Has(index) {
			p = before.replicas[i]
			if before.Partitions[i] == state && !everything {
				topic.replicas[i] = p
				continue
			}
		}
		if !slices.Contains(state.Replicas, m.self) {
			m.unclaim(p, kerr.NotLeaderForPartition, fx)
			if !m.mayHold(state) {
				m.discardUnclaimed(protocol.PartitionID{Topic: meta.ID, Index: index}, true)
			}
			continue
		}
		factor := len(state.Replicas) - len(state.Adding)
		if topic.configs[factor] == nil {
			topic.configs[factor] = withMirror(v.config.Topic(meta.Configs, factor), meta.Mirror)
		}
		if p == nil {
			p = m.openReplica(topic, index, state, topic.configs[factor], v)
		}
		if p != nil && p.log.Damaged() && m.repair(p, state, v, fx) {
			p = m.openReplica(topic, index, state, topic.configs[factor], v)
		}
		if p != nil {
			p.apply(state, topic.configs[factor], v, fx)
		}
		topic.replicas[i] = p
	}
	if before != nil {
		m.dropReplicas(before, len(topic.replicas), false, fx) // Only restored metadata has fewer partitions.
	}
	m.topics.put(topic)
}

// openReplica returns nil while the replica has no log and no role. Creating an empty log any
// sooner would make a lost replica look present when the controller asks.
func (m *Manager) openReplica(meta *Topic, index int32, state *metadata.Partition, cfg *config.Topic, v *view) *Partition {
	id := protocol.PartitionID{Topic: meta.ID, Index: index}
	log := m.unclaimed[id]
	delete(m.unclaimed, id)
	if log == nil {
		if m.unreadable[id] {
			m.offline.Store(id, reported)
		}
		if _, offline := m.offline.Load(id); offline || m.roleIn(state, v) == roleIdle {
			return nil
		}
		var err error
		if log, err = m.options.Store.Create(id, meta.Name, cfg); err != nil {
			m.log.Error("cannot create a replica", zap.String("topic", meta.Name), zap.Int32("partition", index), zap.Error(err))
			m.offline.Store(id, reported)
			return nil
		}
	}
	p := &Partition{manager: m, log: log, id: id, name: log.Name(), observer: m.observers[meta.Name], meter: meta.meter}
	p.config.Store(cfg)
	log.SetConfig(cfg)
	log.SetOwner(p)
	if err := log.Err(); err != nil {
		p.closed = errStorage(p.name, err)
	}
	return p
}

// dropReplicas removes the topic's replicas from the given index on.
func (m *Manager) dropReplicas(topic *Topic, from int, erase bool, fx *effects) {
	for i := from; i < len(topic.replicas); i++ {
		m.unclaim(topic.replicas[i], kerr.UnknownTopicOrPartition, fx)
		m.discardUnclaimed(protocol.PartitionID{Topic: topic.ID, Index: int32(i)}, erase)
	}
}

func (m *Manager) unclaim(p *Partition, reason error, fx *effects) {
	if p != nil {
		p.close(reason, fx)
		m.unclaimed[p.id] = p.log
	}
}

// discardStrays deals with the logs found at start-up that are no longer assigned to this node.
func (m *Manager) discardStrays(image *metadata.Image) {
	for _, id := range slices.SortedFunc(maps.Keys(m.unclaimed), protocol.PartitionID.Compare) {
		state := image.Partition(id)
		if state == nil || !m.mayHold(state) {
			m.discardUnclaimed(id, state != nil || image.Deleted(id.Topic))
		}
	}
}

// noteUnreadable keeps a second log from being made for any partition that may have one in a failed
// directory, even one assigned elsewhere for now: the first would pass for it if the two swapped health.
func (m *Manager) noteUnreadable(image *metadata.Image) {
	if !slices.ContainsFunc(m.options.Store.Dirs(), func(dir storage.DirInfo) bool { return dir.Err != nil }) {
		return
	}
	m.unreadable = map[protocol.PartitionID]bool{}
	for topic := range image.Topics() {
		for i := range topic.Partitions {
			id := protocol.PartitionID{Topic: topic.ID, Index: int32(i)}
			if log := m.unclaimed[id]; log == nil || log.Err() != nil && !log.Damaged() {
				m.unreadable[id] = true
			}
		}
	}
}

// mayHold reports whether a log of the partition belongs here. Restored metadata may predate the
// move that brought the only current copy to this node.
func (m *Manager) mayHold(state *metadata.Partition) bool {
	return state.Restored || slices.Contains(state.Replicas, m.self)
}

// discardUnclaimed erases a log only when the metadata says what became of its records. Otherwise
// it keeps the files.
func (m *Manager) discardUnclaimed(id protocol.PartitionID, erase bool) {
	m.offline.Delete(id)
	log := m.unclaimed[id]
	if log == nil {
		return
	}
	delete(m.unclaimed, id)
	remove := m.options.Store.Delete
	if !erase {
		m.log.Warn("setting aside a log that the cluster's metadata does not account for", zap.Stringer("partition", log.Name()))
		remove = m.options.Store.SetAside
	}
	if err := remove(log); err != nil {
		m.log.Error("cannot remove a replica", zap.Stringer("partition", log.Name()), zap.Error(err))
	}
}
