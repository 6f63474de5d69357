package broker

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
)

// confirmTimeout bounds the wait for current metadata before a topic is called unknown.
const confirmTimeout = time.Second

// topicFinder looks up the topics of one request. Clients take "unknown" as final and this node's
// metadata may lag, so the first miss catches up with the cluster.
type topicFinder struct {
	node   *Node
	ctx    context.Context
	caught bool
	// unsure is set if catching up failed. Misses must then get a retriable error.
	unsure bool
	// last spares all but the first of a topic's partitions the catalog and its lock.
	last *replication.Topic
}

func (n *Node) findTopics(ctx context.Context) topicFinder { return topicFinder{node: n, ctx: ctx} }

// catchUp reports whether looking again is worthwhile.
func (f *topicFinder) catchUp() bool {
	if f.caught {
		return false
	}
	ctx, cancel := context.WithTimeout(f.ctx, confirmTimeout)
	defer cancel()
	_, err := f.node.cluster.Sync(ctx)
	f.caught, f.unsure = true, err != nil
	return !f.unsure
}

// holding returns the topic, or nil, after making sure of whether it has the partition.
func (f *topicFinder) holding(ref replication.TopicRef, index int32) *replication.Topic {
	if t := f.last; t.Has(index) && (ref.ByID && t.ID == ref.ID || !ref.ByID && t.Name == ref.Name) {
		return t
	}
	if f.last = f.node.replicas.Topic(ref); !f.last.Has(index) && f.catchUp() {
		f.last = f.node.replicas.Topic(ref)
	}
	return f.last
}

// replica returns this node's replica of the partition, or Kafka's error.
func (f *topicFinder) replica(ref replication.TopicRef, index int32) (*replication.Partition, error) {
	return f.holding(ref, index).Locate(ref, index, f.unsure)
}

// leaderOf returns the partition if this node leads it, or Kafka's error.
func (n *Node) leaderOf(ctx context.Context, name protocol.TopicPartition) (*replication.Partition, error) {
	finder := n.findTopics(ctx)
	p, err := finder.replica(replication.TopicRef{Name: name.Topic}, name.Index)
	if err != nil {
		return nil, err
	}
	return p, p.CheckLeader(-1)
}

// ensureInternalTopic returns a coordinator's topic, creating it on first use.
func (n *Node) ensureInternalTopic(ctx context.Context, name string) (*metadata.Topic, error) {
	if topic := n.cluster.Image().Topic(name); topic != nil {
		return topic, nil
	}
	ctx, cancel := context.WithTimeout(ctx, autoCreateTimeout)
	defer cancel()
	if err := n.cluster.Controller().EnsureInternalTopic(ctx, name); err != nil {
		return nil, protocol.Errorf(kerr.CoordinatorNotAvailable, "%s cannot be created yet: %v", name, err)
	}
	if topic := n.cluster.Image().Topic(name); topic != nil {
		return topic, nil
	}
	return nil, protocol.Errorf(kerr.CoordinatorNotAvailable, "%s was deleted", name)
}

// coordinatorOf returns the leader of the internal topic's partition that holds a group or transactional ID.
func coordinatorOf(topic *metadata.Topic, key string) int32 {
	return topic.Partitions[coordinator.PartitionFor(key, len(topic.Partitions))].Leader
}
