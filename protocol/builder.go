package protocol

import "encoding/binary"

// BatchHeader holds the fields of a batch that its records do not determine.
type BatchHeader struct {
	// ProducerID is -1 for a batch with no producer, and then the epoch and sequence are too.
	ProducerID    int64
	ProducerEpoch int16
	BaseSequence  int32
	Transactional bool
	Control       bool
}

// BatchBuilder encodes uncompressed batches, reusing one buffer. Each batch starts with Reset.
type BatchBuilder struct {
	batch Batch
	count int32
}

// Reset starts an empty batch at offset 0. It overwrites the batch that Finish last returned.
func (w *BatchBuilder) Reset(header BatchHeader) {
	if header.ProducerID < 0 {
		header.ProducerID, header.ProducerEpoch, header.BaseSequence = -1, -1, -1
	}
	var attributes uint16
	if header.Transactional {
		attributes |= transactionalFlag
	}
	if header.Control {
		attributes |= controlFlag
	}
	b := append(w.batch[:0], make([]byte, BatchHeaderSize)...)
	b[MagicAt] = BatchMagic
	b.SetLeaderEpoch(-1)
	b.setAttributes(attributes)
	b.putInt64(firstTimestampAt, NoTimestamp)
	b.putInt64(maxTimestampAt, NoTimestamp)
	b.putInt64(producerIDAt, header.ProducerID)
	binary.BigEndian.PutUint16(b[producerEpochAt:], uint16(header.ProducerEpoch))
	b.putInt32(baseSequenceAt, header.BaseSequence)
	w.batch, w.count = b, 0
}

// Add copies a record into the batch. A nil key or value is null.
func (w *BatchBuilder) Add(timestampMs int64, key, value []byte) {
	w.AddWithHeaders(timestampMs, key, value, noHeaders)
}

// EncodeHeaders returns a record's headers, given each key and its value in turn.
func EncodeHeaders(keysAndValues ...string) []byte {
	encoded := binary.AppendVarint(nil, int64(len(keysAndValues)/2))
	for _, text := range keysAndValues {
		encoded = append(binary.AppendVarint(encoded, int64(len(text))), text...)
	}
	return encoded
}

// AddWithHeaders is Add for a record with headers from EncodeHeaders.
func (w *BatchBuilder) AddWithHeaders(timestampMs int64, key, value, headers []byte) {
	if w.count == 0 {
		w.batch.putInt64(firstTimestampAt, timestampMs)
	}
	w.batch.putInt64(maxTimestampAt, max(w.batch.MaxTimestamp(), timestampMs))
	record := Record{Offset: int64(w.count), Timestamp: timestampMs, Key: key, Value: value, headers: headers}
	w.batch = appendRecord(w.batch, &record, 0, w.batch.FirstTimestamp())
	w.count++
}

// Len returns the size in bytes of the batch so far, header included.
func (w *BatchBuilder) Len() int { return len(w.batch) }

// Count returns the number of records added since Reset.
func (w *BatchBuilder) Count() int { return int(w.count) }

// Finish returns the batch, which is valid until the next Reset or Add.
func (w *BatchBuilder) Finish() Batch {
	w.batch.putInt32(lastOffsetDeltaAt, w.count-1)
	w.batch.putInt32(recordCountAt, w.count)
	w.batch.seal()
	return w.batch
}

// EmptyBatch returns a batch that covers one offset and holds no record, such as compaction leaves.
func EmptyBatch(timestampMs int64) Batch {
	var builder BatchBuilder
	builder.Reset(BatchHeader{ProducerID: -1})
	builder.batch.putInt64(maxTimestampAt, timestampMs)
	builder.batch.seal()
	return builder.batch
}
