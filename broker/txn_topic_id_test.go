package broker

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

func TestACoordinatorEnrolsNoTopicThatItKnowsUnderAnotherID(t *testing.T) {
	n := startNode(t, nil)
	n.createTopic("orders", 1, nil)
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = new("payments"), 60_000
	producer := must(req.RequestWith(bounded(t), n.client()))
	check(t, kerr.ErrorForCode(producer.ErrorCode))
	for id, want := range map[protocol.TopicID]int16{n.cluster.Image().Topic("orders").ID: 0, {1, 2, 3}: kerr.CoordinatorNotAvailable.Code} {
		topic := kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: "orders", Partitions: []int32{0}}
		topic.UnknownTags.Set(topicIDTag, id[:])
		resp := n.connect().ask(&kmsg.AddPartitionsToTxnRequest{Version: 5, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: "payments", ProducerID: producer.ProducerID, ProducerEpoch: producer.ProducerEpoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{topic},
		}}}).(*kmsg.AddPartitionsToTxnResponse)
		if got := resp.Transactions[0].Topics[0].Partitions[0].ErrorCode; got != want {
			t.Errorf("enrolling topic %v gives error %d, want %d", id, got, want)
		}
	}
}

func TestALeaderWritesNoMarkerToATopicThatItKnowsUnderAnotherID(t *testing.T) {
	n := startNode(t, nil)
	n.createTopic("orders", 1, nil)
	current := n.cluster.Image().Topic("orders").ID
	for id, want := range map[protocol.TopicID]int16{current: 0, {1, 2, 3}: kerr.NotLeaderForPartition.Code} {
		topic := kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: "orders", Partitions: []int32{0}}
		topic.UnknownTags.Set(topicIDTag, id[:])
		resp := n.connect().ask(&kmsg.WriteTxnMarkersRequest{Version: 2, Markers: []kmsg.WriteTxnMarkersRequestMarker{
			{ProducerID: 7, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{topic}},
		}}).(*kmsg.WriteTxnMarkersResponse)
		if got := resp.Markers[0].Topics[0].Partitions[0].ErrorCode; got != want {
			t.Errorf("a marker for topic %v gives error %d, want %d", id, got, want)
		}
	}
	if end := n.replicas.Partition(protocol.PartitionID{Topic: current}).Log().Offsets().End; end != 1 {
		t.Errorf("the log has %d markers, want 1", end)
	}
}
