package txn

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

const (
	keyVersion   = 0
	valueVersion = 1
	// successionTag is a tagged field of our own, far from Kafka's, which its decoders skip. It holds
	// lastEpoch and timedOut. Kafka keeps the first only in memory, so a retry that crosses a change
	// of coordinator is fenced there.
	successionTag   = 10_000
	successionBytes = 3

	none = -1
	// lastClientEpoch leaves one epoch above every client's, to fence it with.
	lastClientEpoch = math.MaxInt16 - 1
)

// Producer is a producer ID at one epoch.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer stands for a client that has no ID yet.
var NoProducer = Producer{none, none}

// record is all that the log holds about one transactional ID. It is copied, changed and appended;
// partitions is never changed in place.
type record struct {
	Producer
	state kmsg.TransactionState
	// v2 says that the transaction ends, or ended, by raising the epoch (KIP-890).
	v2 bool
	// lastEpoch is the epoch whose holder may still claim the current one, because that client or its
	// timeout caused the change. It is none if another client fenced it.
	lastEpoch int16
	timedOut  bool
	timeoutMs int32
	// When the epochs run out, the producer ID is replaced. nextID is the replacement while markers
	// for the old ID are being written, and previousID is the old ID from then on.
	previousID, nextID int64
	partitions         []protocol.TopicPartition // sorted
	startMs, updatedMs int64
}

func (r *record) ending() bool {
	return r.state == kmsg.TransactionStatePrepareCommit || r.state == kmsg.TransactionStatePrepareAbort
}

func (r *record) committed() bool {
	return r.state == kmsg.TransactionStatePrepareCommit || r.state == kmsg.TransactionStateCompleteCommit
}

func (r *record) aborted() bool {
	return r.state == kmsg.TransactionStatePrepareAbort || r.state == kmsg.TransactionStateCompleteAbort
}

// holder returns the identity that the ID's current client uses.
func (r *record) holder() Producer {
	if r.nextID != none {
		return Producer{r.nextID, 0}
	}
	return r.Producer
}

// succeeds reports whether p is the holder's own previous identity.
func (r *record) succeeds(p Producer) bool {
	if r.lastEpoch == none {
		return false
	}
	if r.lastEpoch > r.Epoch {
		return p == Producer{r.previousID, r.lastEpoch}
	}
	return p == Producer{r.ID, r.lastEpoch}
}

func (r *record) includes(partitions []protocol.TopicPartition) []bool {
	found := make([]bool, len(partitions))
	for i, p := range partitions {
		_, found[i] = slices.BinarySearchFunc(r.partitions, p, protocol.TopicPartition.Compare)
	}
	return found
}

func appendKey(dst []byte, id string) []byte {
	return (&kmsg.TxnMetadataKey{Version: keyVersion, TransactionalID: id}).AppendTo(dst)
}

func (r *record) appendValue(dst []byte) []byte {
	value := kmsg.TxnMetadataValue{
		Version: valueVersion, ProducerID: r.ID, ProducerEpoch: r.Epoch, TimeoutMillis: r.timeoutMs, State: r.state,
		LastUpdateTimestamp: r.updatedMs, StartTimestamp: r.startMs,
		PreviousProducerID: r.previousID, NextProducerID: r.nextID, NextProducerEpoch: none,
	}
	if r.previousID == none {
		value.PreviousProducerID = r.ID // as Kafka writes it
	}
	if r.v2 {
		value.ClientTransactionVersion = Version
	}
	if r.state != kmsg.TransactionStateEmpty {
		value.Topics = []kmsg.TxnMetadataValueTopic{}
	}
	for topic, indexes := range ByTopic(r.partitions) {
		value.Topics = append(value.Topics, kmsg.TxnMetadataValueTopic{Topic: topic, Partitions: indexes})
	}
	if r.lastEpoch != none {
		succession := binary.BigEndian.AppendUint16(make([]byte, 0, successionBytes), uint16(r.lastEpoch))
		if succession = append(succession, 0); r.timedOut {
			succession[2] = 1
		}
		value.UnknownTags.Set(successionTag, succession)
	}
	return value.AppendTo(dst)
}

func parseKey(data []byte) (string, error) {
	var key kmsg.TxnMetadataKey
	if err := key.ReadFrom(data); err != nil {
		return "", fmt.Errorf("transaction key: %w", err)
	}
	if key.Version != keyVersion {
		return "", fmt.Errorf("transaction key has unknown version %d", key.Version)
	}
	return key.TransactionalID, nil
}

func parseValue(data []byte) (record, error) {
	var value kmsg.TxnMetadataValue
	if err := value.ReadFrom(data); err != nil {
		return record{}, fmt.Errorf("transaction value: %w", err)
	}
	if value.Version < 0 || value.Version > valueVersion || value.State < 0 || value.State > kmsg.TransactionStateCompleteAbort {
		return record{}, fmt.Errorf("transaction value has unknown version %d or state %d", value.Version, value.State)
	}
	r := record{
		Producer: Producer{value.ProducerID, value.ProducerEpoch}, state: value.State, v2: value.ClientTransactionVersion >= Version,
		lastEpoch: none, timeoutMs: value.TimeoutMillis, previousID: value.PreviousProducerID, nextID: value.NextProducerID,
		startMs: value.StartTimestamp, updatedMs: value.LastUpdateTimestamp,
	}
	if r.previousID == r.ID {
		r.previousID = none
	}
	for _, topic := range value.Topics {
		r.partitions = AppendPartitions(r.partitions, topic.Topic, topic.Partitions)
	}
	slices.SortFunc(r.partitions, protocol.TopicPartition.Compare)
	value.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == successionTag && len(field) >= successionBytes {
			r.lastEpoch, r.timedOut = int16(binary.BigEndian.Uint16(field)), field[2] == 1
		}
	})
	return r, nil
}
