package metadata

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weirmq/weir/protocol"
)

// MaxTombstones bounds the deleted topics that are remembered. A broker that was down for more
// deletions than this finds logs it cannot account for, and sets them aside.
const MaxTombstones = 10_000

// Draft is an image being changed; reads see the changes so far. It takes over the values passed to
// it. Its exported scalar fields may be assigned, but its maps change only through its methods.
type Draft struct {
	*Image
	token *editToken
	owned map[protocol.TopicID]*Topic // topics that this draft may change in place
}

// Edit starts a new image from m.
func (m *Image) Edit() *Draft {
	next := *m
	return &Draft{Image: &next, token: new(editToken), owned: map[protocol.TopicID]*Topic{}}
}

// Done returns the finished image. The draft must not be used again.
func (d *Draft) Done() *Image {
	image := d.Image
	d.Image = nil
	return image
}

// SetElection records who the controller is.
func (d *Draft) SetElection(election Election) { d.Election, d.Controller = election, election.Node }

// SetNode registers a node, or with nil removes it.
func (d *Draft) SetNode(id int32, node *Node) { d.Nodes = withEntry(d.Nodes, id, node) }

// SetBroker registers a broker, or with nil removes it.
func (d *Draft) SetBroker(id int32, broker *Broker) { d.Brokers = withEntry(d.Brokers, id, broker) }

func withEntry[V any](old map[int32]*V, id int32, value *V) map[int32]*V {
	next := make(map[int32]*V, len(old)+1)
	maps.Copy(next, old)
	if next[id] = value; value == nil {
		delete(next, id)
	}
	return next
}

// SetTopic adds a topic, or replaces the one with its ID. It copies the list of partitions.
func (d *Draft) SetTopic(topic Topic) {
	if old := d.TopicByID(topic.ID); old != nil {
		d.partitions -= len(old.Partitions)
	} else {
		d.names.put(d.token, topic.Name, topic.ID)
		d.byName = new(nameOrder)
	}
	topic.Partitions = slices.Clone(topic.Partitions)
	d.partitions += len(topic.Partitions)
	d.topics.put(d.token, topic.ID, &topic)
	d.owned[topic.ID] = &topic
}

// SetPartition replaces a partition of an existing topic, or adds the one after its last.
func (d *Draft) SetPartition(id protocol.PartitionID, partition *Partition) {
	if d.owned[id.Topic] == nil {
		d.SetTopic(*d.TopicByID(id.Topic))
	}
	topic := d.owned[id.Topic]
	if int(id.Index) == len(topic.Partitions) {
		topic.Partitions = append(topic.Partitions, nil)
		d.partitions++
	}
	topic.Partitions[id.Index] = partition
}

// DeleteTopic removes a topic and leaves a tombstone.
func (d *Draft) DeleteTopic(id protocol.TopicID) {
	d.removeTopic(id)
	d.Deletions++
	d.tombstones.put(d.token, id, d.Deletions)
	if d.tombstones.size <= MaxTombstones {
		return
	}
	// Dropping a hundredth at a time spreads the cost of the sort.
	oldestFirst := slices.SortedFunc(d.tombstones.keys(), func(a, b protocol.TopicID) int {
		first, _ := d.tombstones.get(a)
		second, _ := d.tombstones.get(b)
		return cmp.Or(cmp.Compare(first, second), a.Compare(b))
	})
	for _, old := range oldestFirst[:MaxTombstones/100] {
		d.tombstones.remove(d.token, old)
	}
}

func (d *Draft) removeTopic(id protocol.TopicID) {
	topic := d.TopicByID(id)
	if topic == nil {
		return
	}
	d.partitions -= len(topic.Partitions)
	d.topics.remove(d.token, id)
	if named, _ := d.names.get(topic.Name); named == id {
		d.names.remove(d.token, topic.Name)
	}
	d.byName = new(nameOrder)
	delete(d.owned, id)
}

// SetBrokerConfigs replaces the dynamic settings of one broker, or with None those of all brokers.
func (d *Draft) SetBrokerConfigs(node int32, configs map[string]string) {
	d.setConfigs(brokerConfigKey(node), configs)
}

// SetGroupConfigs replaces the settings of a group.
func (d *Draft) SetGroupConfigs(group string, configs map[string]string) {
	d.setConfigs(groupConfigPrefix+group, configs)
}

func (d *Draft) setConfigs(key string, configs map[string]string) {
	if len(configs) == 0 {
		d.configs.remove(d.token, key)
	} else {
		d.configs.put(d.token, key, configs)
	}
}
