package broker

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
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
	topic := f.node.replicas.Topic(ref)
	if !topic.Has(index) && f.catchUp() {
		return f.node.replicas.Topic(ref)
	}
	return topic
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

// brokerAddress is a broker as a client on one listener reaches it.
type brokerAddress struct {
	id   int32
	host string
	port int32
	rack *string
}

// addressOf returns false for a broker that is unknown, fenced or lacks the listener.
func addressOf(image *metadata.Image, id int32, listener string) (brokerAddress, bool) {
	broker := image.Brokers[id]
	if broker == nil || broker.Fenced {
		return brokerAddress{}, false
	}
	return advertisedBy(broker, listener)
}

func advertisedBy(broker *metadata.Broker, listener string) (brokerAddress, bool) {
	endpoint, ok := broker.Endpoint(listener)
	address := brokerAddress{id: broker.ID, host: endpoint.Host, port: endpoint.Port}
	if broker.Rack != "" {
		address.rack = &broker.Rack
	}
	return address, ok
}

// leaderHints sends clients straight to a partition's new leader (KIP-951).
type leaderHints struct {
	node     *Node
	listener string
	brokers  []brokerAddress
}

// leader returns -1 and -1 unless the error means the client has the wrong leader and a better is known.
func (h *leaderHints) leader(ref replication.TopicRef, index int32, code int16) (id, epoch int32) {
	if code != kerr.NotLeaderForPartition.Code && code != kerr.FencedLeaderEpoch.Code {
		return -1, -1
	}
	topic := h.node.replicas.Topic(ref)
	if !topic.Has(index) {
		return -1, -1
	}
	state := topic.Partitions[index]
	address, ok := addressOf(h.node.cluster.Image(), state.Leader, h.listener)
	if !ok {
		return -1, -1
	}
	for _, listed := range h.brokers {
		if listed.id == address.id {
			return state.Leader, state.LeaderEpoch
		}
	}
	h.brokers = append(h.brokers, address)
	return state.Leader, state.LeaderEpoch
}
