package broker

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/txn"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/security/acl"
	"github.com/weirmq/weir/storage/producers"
)

// writeTxnMarkers serves other nodes' coordinators, and operators who abort a hanging transaction.
// v2 says whether a marker raises the epoch (KIP-1228).
func (n *Node) writeTxnMarkers(c *call, req *kmsg.WriteTxnMarkersRequest) kmsg.Response {
	if n.store.Throttle(c.ctx) != nil {
		return nil
	}
	resp := req.ResponseKind().(*kmsg.WriteTxnMarkersResponse)
	finder := n.findTopics(c.ctx)
	// Every write ends by its deadline, so waiting for them all is bounded.
	var writes sync.WaitGroup
	for _, asked := range req.Markers {
		marker := txn.Marker{
			Producer: txn.Producer{ID: asked.ProducerID, Epoch: asked.ProducerEpoch}, Commit: asked.Committed,
			CoordinatorEpoch: asked.CoordinatorEpoch, V2: asked.TransactionVersion >= txn.Version,
		}
		answer := kmsg.WriteTxnMarkersResponseMarker{ProducerID: asked.ProducerID}
		for _, topic := range asked.Topics {
			results := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(topic.Partitions))
			for i, index := range topic.Partitions {
				writes.Add(1)
				n.writeMarker(&finder, marker, protocol.TopicPartition{Topic: topic.Topic, Index: index}, func(err error) {
					results[i].Partition, results[i].ErrorCode = index, protocol.CodeOf(err)
					writes.Done()
				})
			}
			answer.Topics = append(answer.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic, Partitions: results})
		}
		resp.Markers = append(resp.Markers, answer)
	}
	writes.Wait()
	return resp
}

// admitMarkers lets in nodes, and operators whom an ACL allows to alter the cluster.
func admitMarkers(n *Node, c *call, _ *kmsg.WriteTxnMarkersRequest) error {
	if n.acls != nil && n.may(c, acl.Alter, acl.Cluster) {
		return nil
	}
	return n.authorize(c, acl.ClusterAction, acl.Cluster)
}

// writeMarker appends a marker to a partition led here, and calls done once every in-sync replica has it.
func (n *Node) writeMarker(finder *topicFinder, marker txn.Marker, name protocol.TopicPartition, done func(error)) {
	origin := producers.FromCoordinator
	if marker.V2 {
		origin = producers.FromCoordinatorV2
	}
	now := time.Now()
	batch := protocol.MarkerBatch(marker.ID, marker.Epoch, marker.Commit, marker.CoordinatorEpoch, now.UnixMilli())
	p, err := finder.replica(replication.TopicRef{Name: name.Topic}, name.Index)
	switch {
	case err != nil:
		done(err)
	case name.Topic == protocol.TransactionsTopic:
		done(kerr.InvalidTopicException)
	case name.Topic == protocol.OffsetsTopic:
		n.groups.WriteMarker(name.Index, batch, origin, func(err error) {
			if coordinatorAbsent(err) {
				err = kerr.NotLeaderForPartition
			}
			done(err)
		})
	default:
		options := replication.AppendOptions{Origin: origin, AllReplicas: true, LeaderEpoch: -1, Waiter: waiterFunc(done), Deadline: now.Add(txn.MarkerTimeout)}
		if _, err := p.Append(batch, options); err != nil {
			done(err)
		}
	}
}

type waiterFunc func(error)

// Done implements replication.Waiter.
func (f waiterFunc) Done(err error) { f(err) }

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
		for topic, indexes := range txn.ByTopic(marker.Partitions) {
			asked.Topics = append(asked.Topics, kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: topic, Partitions: indexes})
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
