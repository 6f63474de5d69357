package broker

import (
	"errors"
	"hash/maphash"
	"maps"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
)

const (
	// refusalLifetime is in requests. An idempotent producer sends five before it hears of the first,
	// and may have queued a few more.
	refusalLifetime = 32
	// maxRefusals is as many partitions as a connection may have unanswered.
	maxRefusals = 16_384
)

// Every client retries NOT_ENOUGH_REPLICAS, and keeps its sequence numbers.
var errOvertaking = protocol.Errorf(kerr.NotEnoughReplicas, "the batch was not written, since an earlier one on this connection was refused")

var streamSeed = maphash.MakeSeed()

// producerOrder holds back the batches that were already on their way when an earlier one was refused
// for a passing reason. Otherwise a partition that does not know the producer would take them, and the
// refused batch could never follow. One that does would say OUT_OF_ORDER_SEQUENCE_NUMBER, at which
// librdkafka starts a new epoch on every partition, and repeats what the others have already written.
type producerOrder struct {
	requests int64
	refused  map[uint64]refusedBatch // by streamOf; nil nearly always
}

type refusedBatch struct {
	request      int64
	nextSequence int32
}

// streamOf names a producer's batches to a partition, which this node may not know yet.
func streamOf(topic replication.TopicRef, index int32, b protocol.Batch) uint64 {
	return maphash.Comparable(streamSeed, struct {
		topic    replication.TopicRef
		index    int32
		producer int64
		epoch    int16
	}{topic, index, b.ProducerID(), b.ProducerEpoch()})
}

func (o *producerOrder) beginRequest() {
	if o.requests++; o.refused == nil {
		return
	}
	maps.DeleteFunc(o.refused, func(_ uint64, r refusedBatch) bool { return o.requests > r.request+refusalLifetime })
	if len(o.refused) == 0 {
		o.refused = nil
	}
}

// admit lets any batch pass but the one that follows a refused one.
func (o *producerOrder) admit(topic replication.TopicRef, index int32, b protocol.Batch) error {
	if o.refused == nil {
		return nil
	}
	stream := streamOf(topic, index, b)
	if r, ok := o.refused[stream]; ok && r.nextSequence == b.BaseSequence() {
		return errOvertaking
	}
	delete(o.refused, stream)
	return nil
}

// noteRefusal remembers a batch that its producer will send again.
func (o *producerOrder) noteRefusal(topic replication.TopicRef, index int32, records []byte, refusal error) {
	b, _, err := protocol.NextBatch(records)
	if err != nil || b.ProducerID() < 0 || !kerr.IsRetriable(kerr.ErrorForCode(protocol.CodeOf(refusal))) || errors.Is(refusal, kerr.CorruptMessage) {
		return
	}
	if o.refused == nil {
		o.refused = map[uint64]refusedBatch{}
	}
	if stream := streamOf(topic, index, b); len(o.refused) < maxRefusals || o.refused[stream].request > 0 {
		o.refused[stream] = refusedBatch{o.requests, (b.LastSequence() + 1) & math.MaxInt32}
	}
}
