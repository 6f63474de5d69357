package broker

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/replication"
)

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
