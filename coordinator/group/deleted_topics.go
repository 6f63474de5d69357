package group

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// topicLife tells the offsets of a topic's present life from those of earlier ones.
type topicLife struct {
	catalog *view
	current *metadata.Topic // nil if no topic has the name
}

func (v *view) lifeOf(topic string) topicLife { return topicLife{v, v.Topic(topic)} }

// ended reports whether an offset with this ID belongs to a topic that was deleted.
func (l topicLife) ended(id protocol.TopicID) bool {
	if l.current != nil {
		return l.current.ID != id && id != protocol.TopicID{}
	}
	return l.catalog.Deleted(id)
}

// addReader notes that a group has offsets of a topic. topic must not alias a buffer.
func (s *Shard) addReader(g *group, topic string) {
	if s.readers[topic] == nil {
		s.readers[topic] = groupSet{}
	}
	s.readers[topic][g] = struct{}{}
}

// reviewReader follows the removal of some of a group's offsets of a topic.
func (s *Shard) reviewReader(g *group, topic string) {
	for table := range g.tables() {
		if table[topic] != nil {
			return
		}
	}
	if delete(s.readers[topic], g); len(s.readers[topic]) == 0 {
		delete(s.readers, topic)
	}
}

type groupSet map[*group]struct{}

func (set groupSet) sorted() []*group {
	return slices.SortedFunc(maps.Keys(set), func(a, b *group) int { return cmp.Compare(a.id, b.id) })
}

// purgeDeletedTopics erases what groups keep of any deleted topic.
func (s *Shard) purgeDeletedTopics() error { return s.purge(sortedKeys(s.readers)) }

// purge erases the offsets of the named topics' earlier lives, and share groups' progress in deleted topics.
func (s *Shard) purge(topics []string) error {
	catalog, doomed := s.catalog(), map[*group][]protocol.TopicPartition{}
	affected := maps.Clone(s.sharing)
	for _, topic := range topics {
		life := catalog.lifeOf(topic)
		for g := range s.readers[topic] {
			if ended := g.endedOffsets(topic, life); len(ended) > 0 {
				doomed[g], affected[g] = append(doomed[g], ended...), struct{}{}
			}
		}
	}
	for _, g := range affected.sorted() {
		if err := s.eraseOffsets(g, doomed[g]); err != nil {
			return err
		}
		if err := s.eraseProgress(g, func(topic protocol.TopicID) bool { return catalog.TopicByID(topic) == nil }); err != nil {
			return err
		}
	}
	return nil
}

// endedOffsets lists the partitions whose offsets all belong to a deleted topic. A tombstone erases committed
// and pending offsets alike, and one may be the new topic's.
func (g *group) endedOffsets(topic string, life topicLife) (ended []protocol.TopicPartition) {
	for table := range g.tables() {
		for _, offset := range table[topic].all() {
			if life.ended(offset.topicID) {
				ended = append(ended, protocol.TopicPartition{Topic: topic, Index: offset.partition})
			}
		}
	}
	return slices.DeleteFunc(ended, func(p protocol.TopicPartition) bool {
		for table := range g.tables() {
			if offset := table.get(topic, p.Index); offset != nil && !life.ended(offset.topicID) {
				return true
			}
		}
		return false
	})
}
