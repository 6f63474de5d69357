package broker

import (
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
			known := finder.knowsTagged(&topic.UnknownTags)
			for i, index := range topic.Partitions {
				if !known {
					results[i].Partition, results[i].ErrorCode = index, kerr.NotLeaderForPartition.Code
					continue
				}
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
