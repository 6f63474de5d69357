package metadata

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/weirmq/weir/protocol"
)

// Image is the cluster's metadata at one revision. Nothing reachable from it ever changes, and an
// unchanged Broker, Topic or Partition keeps its pointer from one image to the next.
type Image struct {
	Revision int64
	Cluster
	Controller int32 // Election.Node
	Election   Election
	Nodes      map[int32]*Node
	Brokers    map[int32]*Broker

	topics     shardedMap[protocol.TopicID, *Topic]
	names      shardedMap[string, protocol.TopicID]
	byName     *nameOrder
	tombstones shardedMap[protocol.TopicID, int64]   // to the value of Deletions that each took
	configs    shardedMap[string, map[string]string] // by key in the store
	records    map[string]*recordTable               // by kind
	partitions int
}

// Cluster holds the facts that there is one of.
type Cluster struct {
	ClusterID string `json:"id"` // empty until the cluster is founded
	FoundedMs int64  `json:"foundedMs"`
	// Features gives the active level of each format.
	Features map[string]int16 `json:"features"`
	// EpochBase plus the store's revision is the next broker epoch. Restoring a backup raises it.
	EpochBase      int64 `json:"epochBase"`
	NextProducerID int64 `json:"nextProducerID"`
	Deletions      int64 `json:"deletions"` // how many topics were ever deleted
}

// nameOrder is sorted on first use, and shared by images with the same topics.
type nameOrder struct {
	once  sync.Once
	names []string
	ids   []protocol.TopicID
}

// Empty returns the image of a store that holds nothing.
func Empty() *Image {
	return &Image{Controller: None, Election: Election{Node: None}, byName: new(nameOrder)}
}

// Topic returns the topic with that name, or nil.
func (m *Image) Topic(name string) *Topic {
	id, ok := m.names.get(name)
	if !ok {
		return nil
	}
	return m.TopicByID(id)
}

// TopicByID returns the topic with that ID, or nil.
func (m *Image) TopicByID(id protocol.TopicID) *Topic {
	topic, _ := m.topics.get(id)
	return topic
}

// Partition returns the partition with that ID, or nil.
func (m *Image) Partition(id protocol.PartitionID) *Partition {
	return m.TopicByID(id.Topic).Partition(id.Index)
}

// TopicCount returns the number of topics.
func (m *Image) TopicCount() int { return m.topics.size }

// PartitionCount returns the number of partitions in all topics.
func (m *Image) PartitionCount() int { return m.partitions }

// Topics yields every topic in order of name.
func (m *Image) Topics() iter.Seq[*Topic] { return m.TopicsFrom("") }

// TopicsFrom is Topics without those whose names sort before first.
func (m *Image) TopicsFrom(first string) iter.Seq[*Topic] {
	order := m.byName
	order.once.Do(func() {
		order.names = slices.Sorted(m.names.keys())
		for _, name := range order.names {
			id, _ := m.names.get(name)
			order.ids = append(order.ids, id)
		}
	})
	start, _ := slices.BinarySearch(order.names, first)
	return func(yield func(*Topic) bool) {
		for _, id := range order.ids[start:] {
			if topic := m.TopicByID(id); topic != nil && !yield(topic) {
				return
			}
		}
	}
}

// BrokerIDs returns the IDs of the registered brokers in rising order.
func (m *Image) BrokerIDs() []int32 { return slices.Sorted(maps.Keys(m.Brokers)) }

// Deleted reports whether the topic has a tombstone. Nothing else permits deleting its logs.
func (m *Image) Deleted(id protocol.TopicID) bool {
	_, ok := m.tombstones.get(id)
	return ok
}

// BrokerConfigs returns the dynamic settings of one broker, or with None those of all brokers.
func (m *Image) BrokerConfigs(node int32) map[string]string {
	configs, _ := m.configs.get(brokerConfigKey(node))
	return configs
}

// GroupConfigs returns the settings of a group.
func (m *Image) GroupConfigs(group string) map[string]string {
	configs, _ := m.configs.get(groupConfigPrefix + group)
	return configs
}

// ConfiguredGroups returns the groups that have settings of their own, in order of name.
func (m *Image) ConfiguredGroups() []string {
	var groups []string
	for key := range m.configs.keys() {
		if group, ok := strings.CutPrefix(key, groupConfigPrefix); ok {
			groups = append(groups, group)
		}
	}
	slices.Sort(groups)
	return groups
}

// ConfigCount returns how many brokers and groups have settings of their own.
func (m *Image) ConfigCount() int { return m.configs.size }

func brokerConfigKey(node int32) string { return brokerConfigPrefix + strconv.Itoa(int(node)) }

// ChangedTopics yields the old and new state of each topic that differs from prev, which may be
// nil. A created topic has no old state and a removed one no new state. Removed topics come first,
// so that a name is free before it is used again; then the order is by name.
func (m *Image) ChangedTopics(prev *Image) iter.Seq2[*Topic, *Topic] {
	if prev == nil {
		prev = Empty()
	}
	return func(yield func(before, after *Topic) bool) {
		var removed, present []*Topic
		for _, id := range m.topics.changedKeys(&prev.topics, identical) {
			if topic := m.TopicByID(id); topic != nil {
				present = append(present, topic)
			} else {
				removed = append(removed, prev.TopicByID(id))
			}
		}
		for _, topics := range [][]*Topic{removed, present} {
			slices.SortFunc(topics, func(a, b *Topic) int { return cmp.Compare(a.Name, b.Name) })
			for _, topic := range topics {
				if !yield(prev.TopicByID(topic.ID), m.TopicByID(topic.ID)) {
					return
				}
			}
		}
	}
}
