package broker

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

func (w wire) expectSequence(topic string, sequence int32, want *kerr.Error) {
	w.t.Helper()
	batch := batchOf(protocol.BatchHeader{ProducerID: 7, BaseSequence: sequence}, time.Now().UnixMilli(), []byte{byte('0' + sequence)})
	reply := w.ask(produceRequest(topic, batch)).(*kmsg.ProduceResponse)
	if got := kerr.TypedErrorForCode(reply.Topics[0].Partitions[0].ErrorCode); got != want {
		w.t.Fatalf("sequence %d got %v, want %v", sequence, got, want)
	}
}

func TestFirstBatchIsNotOvertakenWhenItsTopicAppears(t *testing.T) {
	n := startNode(t, nil)
	w := n.connect()
	w.expectSequence("t", 0, kerr.UnknownTopicOrPartition)
	n.createTopic("t", 1, nil)
	w.expectSequence("t", 1, kerr.NotEnoughReplicas)
	w.expectSequence("t", 2, kerr.NotEnoughReplicas)
	for sequence := range int32(3) {
		w.expectSequence("t", sequence, nil)
	}
	n.expectValues("t", map[int32][]string{0: {"0", "1", "2"}})
}

func TestGapThatTheBrokerMadeIsNotOutOfOrder(t *testing.T) {
	n := startNode(t, nil)
	refused, other := n.connect(), n.connect()
	refused.expectSequence("t", 1, kerr.UnknownTopicOrPartition)
	n.createTopic("t", 1, nil)
	other.expectSequence("t", 0, nil)
	other.expectSequence("t", 2, kerr.OutOfOrderSequenceNumber)
	refused.expectSequence("t", 2, kerr.NotEnoughReplicas)
	refused.expectSequence("t", 1, nil)
	refused.expectSequence("t", 2, nil)
}
