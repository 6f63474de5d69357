package replication

import (
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

// Topic is a topic of the cluster with this node's replicas of it. It is immutable.
type Topic struct {
	*metadata.Topic
	replicas []*Partition          // by index; nil where this node holds none
	configs  map[int]*config.Topic // by replication factor
	meter    *meter
}

// Locate returns this node's replica of a partition, or Kafka's error. t is what ref matched, and
// may be nil. If the node is unsure that its metadata is current, it calls nothing unknown.
func (t *Topic) Locate(ref TopicRef, index int32, unsure bool) (*Partition, error) {
	switch {
	case t.Has(index) && t.replicas[index] != nil:
		return t.replicas[index], nil
	case t.Has(index) || unsure:
		return nil, kerr.NotLeaderForPartition
	case t == nil && ref.ByID:
		return nil, kerr.UnknownTopicID
	default:
		return nil, kerr.UnknownTopicOrPartition
	}
}

// Has reports whether the partition exists anywhere in the cluster. A nil topic has none.
func (t *Topic) Has(index int32) bool {
	return t != nil && index >= 0 && int(index) < len(t.Partitions)
}

// TopicRef names a topic as a request does: by ID in newer versions, by name in older ones.
type TopicRef struct {
	Name string
	ID   protocol.TopicID
	ByID bool
}

type catalog struct {
	mu      sync.RWMutex
	byName  map[string]*Topic
	byID    map[protocol.TopicID]*Topic
	retired Traffic // of removed topics
}

// Topic returns the topic, or nil if this node has not heard of it.
func (m *Manager) Topic(ref TopicRef) *Topic {
	m.topics.mu.RLock()
	defer m.topics.mu.RUnlock()
	if ref.ByID {
		return m.topics.byID[ref.ID]
	}
	return m.topics.byName[ref.Name]
}

// Partition returns this node's replica of the partition, or nil.
func (m *Manager) Partition(id protocol.PartitionID) *Partition {
	if topic := m.topicByID(id.Topic); topic.Has(id.Index) {
		return topic.replicas[id.Index]
	}
	return nil
}

func (m *Manager) topicByID(id protocol.TopicID) *Topic { return m.Topic(TopicRef{ID: id, ByID: true}) }

// list returns the topics in no order.
func (c *catalog) list() []*Topic {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.byID))
}

func (c *catalog) put(t *Topic) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byID == nil {
		c.byName, c.byID = map[string]*Topic{}, map[protocol.TopicID]*Topic{}
	}
	c.byName[t.Name], c.byID[t.ID] = t, t
}

func (c *catalog) remove(t *Topic) {
	t.publishAppends()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retired.add(t.meter.read())
	delete(c.byName, t.Name)
	delete(c.byID, t.ID)
}
