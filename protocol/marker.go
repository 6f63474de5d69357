package protocol

import (
	"encoding/binary"
	"fmt"
)

// A marker's key is a version and a type, both int16. Its value is an int16 version and the
// coordinator's int32 epoch.
const (
	markerKeySize   = 4
	markerValueSize = 6

	abortMarker  = 0
	commitMarker = 1
)

// MarkerBatch returns the control batch that ends a producer's transaction on a partition.
func MarkerBatch(producerID int64, producerEpoch int16, commit bool, coordinatorEpoch int32, nowMs int64) Batch {
	var key [markerKeySize]byte
	if commit {
		binary.BigEndian.PutUint16(key[2:], commitMarker)
	}
	var value [markerValueSize]byte
	binary.BigEndian.PutUint32(value[2:], uint32(coordinatorEpoch))

	builder := BatchBuilder{batch: make(Batch, 0, BatchHeaderSize+32)}
	builder.Reset(BatchHeader{ProducerID: producerID, ProducerEpoch: producerEpoch, BaseSequence: -1, Transactional: true, Control: true})
	builder.Add(nowMs, key[:], value[:])
	return builder.Finish()
}

// Marker decodes the transaction marker in a control batch. A control batch that compaction has
// emptied has none: check RecordCount first.
func (b Batch) Marker() (commit bool, coordinatorEpoch int32, err error) {
	if !b.IsControl() || b.RecordCount() != 1 {
		return false, -1, fmt.Errorf("%w: it is not a control batch of one record", ErrMalformedBatch)
	}
	err = b.EachRecord(func(r Record) error {
		if len(r.Key) < markerKeySize || len(r.Value) < markerValueSize {
			return fmt.Errorf("%w: its control record is too short for a marker", ErrMalformedBatch)
		}
		kind := binary.BigEndian.Uint16(r.Key[2:])
		if kind != abortMarker && kind != commitMarker {
			return fmt.Errorf("%w: its control record has type %d, which is not a marker", ErrMalformedBatch, kind)
		}
		commit, coordinatorEpoch = kind == commitMarker, int32(binary.BigEndian.Uint32(r.Value[2:]))
		return nil
	})
	return commit, coordinatorEpoch, err
}
