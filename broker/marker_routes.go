package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/txn"
	"github.com/weirmq/weir/protocol"
)

// markerRoutes implements txn.Cluster.
type markerRoutes struct{ node *Node }

func (r markerRoutes) Self() int32 { return r.node.id }

func (r markerRoutes) Leader(name protocol.TopicPartition) (node int32, exists bool) {
	topic := r.node.cluster.Image().Topic(name.Topic)
	if topic == nil || int(name.Index) >= len(topic.Partitions) || topic.Mirror != nil { // A mirror only has the name of the transaction's topic.
		return -1, false
	}
	return topic.Partitions[name.Index].Leader, true
}

func (r markerRoutes) Sync(ctx context.Context) error {
	_, err := r.node.cluster.Sync(ctx)
	return err
}

func (r markerRoutes) WriteLocal(marker txn.Marker, name protocol.TopicPartition, done func(error)) {
	// Catching up would block, and the coordinator tries again after any failure.
	r.node.writeMarker(&topicFinder{node: r.node, caught: true, unsure: true}, marker, name, done)
}

func (r markerRoutes) WriteRemote(ctx context.Context, node int32, markers []txn.Marker) ([]error, error) {
	req := &kmsg.WriteTxnMarkersRequest{Version: 2}
	count := 0
	for _, marker := range markers {
		asked := kmsg.WriteTxnMarkersRequestMarker{
			ProducerID: marker.ID, ProducerEpoch: marker.Epoch, Committed: marker.Commit, CoordinatorEpoch: marker.CoordinatorEpoch,
		}
		if marker.V2 {
			asked.TransactionVersion = txn.Version
		}
		for name, indexes := range txn.ByTopic(marker.Partitions) {
			topic := kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: name, Partitions: indexes}
			r.node.tagWithTopicID(&topic.UnknownTags, name)
			asked.Topics = append(asked.Topics, topic)
		}
		req.Markers, count = append(req.Markers, asked), count+len(marker.Partitions)
	}
	resp, err := r.node.sendUnlessFenced(ctx, node, req)
	if err != nil {
		return nil, err
	}
	results := make([]error, 0, count) // Our own handler answers in the order asked.
	for _, marker := range resp.(*kmsg.WriteTxnMarkersResponse).Markers {
		for _, topic := range marker.Topics {
			for _, partition := range topic.Partitions {
				results = append(results, kerr.ErrorForCode(partition.ErrorCode))
			}
		}
	}
	return results, checkAnswered(node, results, count)
}
