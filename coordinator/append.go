package coordinator

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
)

// ErrTooLarge is the error of an append whose records do not fit in one batch.
var ErrTooLarge = protocol.Errorf(kerr.UnknownServerError, "the state to store exceeds the internal topic's max.message.bytes")

// keptBatchBytes is the most buffer that a shard holds on to between appends.
const keptBatchBytes = 64 << 10

// Batch gathers records that take effect together or not at all. A host has one, which Begin empties.
type Batch struct {
	host    *Host
	builder protocol.BatchBuilder
	guard   producers.Guard
	limit   int
}

// Begin starts a batch.
func (h *Host) Begin() *Batch {
	return h.begin(protocol.BatchHeader{ProducerID: -1, ProducerEpoch: -1, BaseSequence: -1}, 0)
}

// BeginTransactional starts a batch inside a producer's transaction.
func (h *Host) BeginTransactional(producerID int64, producerEpoch int16, guard producers.Guard) *Batch {
	return h.begin(protocol.BatchHeader{ProducerID: producerID, ProducerEpoch: producerEpoch, Transactional: true}, guard)
}

func (h *Host) begin(header protocol.BatchHeader, guard producers.Guard) *Batch {
	h.batch.host, h.batch.guard, h.batch.limit = h, guard, h.log.MaxBatchBytes()
	h.batch.builder.Reset(header)
	return &h.batch
}

// Add copies a record into the batch. A nil value is a tombstone.
func (b *Batch) Add(key, value []byte) {
	if b.builder.Len() <= b.limit { // past the limit Append fails, so there is no point in growing
		b.builder.Add(b.host.now.UnixMilli(), key, value)
	}
}

// HalfFull tells work that need not be atomic when to append and begin another batch.
func (b *Batch) HalfFull() bool { return b.builder.Len() >= b.limit/2 }

// Append writes the batch to the log and applies it to the machine. On an error it has done neither.
func (b *Batch) Append() error {
	if b.builder.Count() == 0 {
		return nil
	}
	batch := b.builder.Finish()
	if len(batch) > keptBatchBytes {
		b.builder = protocol.BatchBuilder{}
	}
	if len(batch) > b.limit {
		return ErrTooLarge
	}
	return b.host.append(batch, producers.FromCoordinator, b.guard)
}

// Append writes and applies a batch of one record.
func (h *Host) Append(key, value []byte) error {
	batch := h.Begin()
	batch.Add(key, value)
	return batch.Append()
}

// AppendMarker writes and applies a control batch, which ends a producer's transaction.
func (h *Host) AppendMarker(marker protocol.Batch, origin producers.Origin) error {
	return h.append(marker, origin, 0)
}

func (h *Host) append(batch protocol.Batch, origin producers.Origin, guard producers.Guard) error {
	if h.broken != nil {
		return errUnavailable
	}
	end, err := h.log.Append(batch, origin, guard)
	if err != nil {
		return ClientError(err)
	}
	h.written = end
	if h.broken = h.apply(batch); h.broken != nil {
		return errUnavailable
	}
	return nil
}

func (h *Host) apply(batch protocol.Batch) error {
	var err error
	switch {
	case batch.RecordCount() == 0: // emptied by compaction
	case batch.IsControl():
		var commit bool
		if commit, _, err = batch.Marker(); err == nil {
			h.machine.ApplyMarker(batch.ProducerID(), commit)
		}
	default:
		producerID := int64(-1)
		if batch.IsTransactional() {
			producerID = batch.ProducerID()
		}
		err = batch.EachRecord(func(record protocol.Record) error { return h.machine.Apply(record, producerID) })
	}
	if err != nil {
		return fmt.Errorf("batch at offset %d: %w", batch.BaseOffset(), err)
	}
	return nil
}

// ClientError turns a partition's error into one that a coordinator's client knows how to handle.
func ClientError(err error) error {
	switch {
	case errors.Is(err, kerr.NotEnoughReplicas), errors.Is(err, kerr.UnknownTopicOrPartition):
		return protocol.Errorf(kerr.CoordinatorNotAvailable, "%v", err)
	case errors.Is(err, kerr.NotLeaderForPartition), errors.Is(err, kerr.KafkaStorageError),
		errors.Is(err, kerr.FencedLeaderEpoch), errors.Is(err, kerr.UnknownLeaderEpoch):
		return protocol.Errorf(kerr.NotCoordinator, "%v", err)
	}
	return err
}
