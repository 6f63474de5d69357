package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
)

// Where each field of a batch header starts. The checksum covers everything from the attributes
// on, so the base offset and leader epoch can be stamped without reading the records.
const (
	baseOffsetAt      = 0
	lengthAt          = 8
	leaderEpochAt     = 12
	checksumAt        = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	firstTimestampAt  = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	recordCountAt     = 57

	// BatchHeaderSize is the length of everything before a batch's records.
	BatchHeaderSize = 61
)

// Every batch has BatchMagic in its byte MagicAt.
const (
	MagicAt    = 16
	BatchMagic = 2
)

// The bits of a batch's attributes.
const (
	codecMask         = 0x07
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
	deleteHorizonFlag = 0x40
)

// NoTimestamp is the timestamp of a record that has none.
const NoTimestamp = -1

var (
	// ErrShortBatch means that the data ends inside a batch.
	ErrShortBatch = errors.New("the data ends inside a record batch")
	// ErrMalformedBatch means that the bytes are not a batch of format 2.
	ErrMalformedBatch = errors.New("malformed record batch")
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Batch is one record batch of format 2, exactly as it is on the wire and on disk.
// Methods that read only the header also work on the first BatchHeaderSize bytes alone.
type Batch []byte

// NextBatch splits the first batch off data. It checks the length and magic, but not the checksum.
func NextBatch(data []byte) (b Batch, rest []byte, err error) {
	if len(data) <= MagicAt {
		return nil, data, ErrShortBatch
	}
	b = Batch(data)
	if err := b.CheckHeader(); err != nil {
		return nil, data, err
	}
	size := b.Size()
	if size > len(data) {
		return nil, data, ErrShortBatch
	}
	return b[:size:size], data[size:], nil
}

// CheckHeader returns an ErrMalformedBatch unless the length and magic are those of a batch.
func (b Batch) CheckHeader() error {
	if b[MagicAt] != BatchMagic {
		return fmt.Errorf("%w: its magic is %d, and only 2 is supported", ErrMalformedBatch, b[MagicAt])
	}
	if size := b.Size(); size < BatchHeaderSize {
		return fmt.Errorf("%w: its length of %d bytes is less than a header", ErrMalformedBatch, size)
	}
	return nil
}

// Size returns the length of the whole batch, as its header states it.
func (b Batch) Size() int { return leaderEpochAt + int(b.int32At(lengthAt)) }

// BaseOffset returns the offset that the records' offsets count from.
func (b Batch) BaseOffset() int64 { return b.int64At(baseOffsetAt) }

// LastOffsetDelta returns LastOffset less BaseOffset.
func (b Batch) LastOffsetDelta() int32 { return b.int32At(lastOffsetDeltaAt) }

// LastOffset returns the last offset that the batch covers. Compaction may have removed that record.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.LastOffsetDelta()) }

// NextOffset returns the first offset after the batch.
func (b Batch) NextOffset() int64 { return b.LastOffset() + 1 }

// LeaderEpoch returns the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() int32 { return b.int32At(leaderEpochAt) }

// RecordCount returns the number of records, as the header states it.
func (b Batch) RecordCount() int32 { return b.int32At(recordCountAt) }

// FirstTimestamp returns the time that the records' timestamps count from.
func (b Batch) FirstTimestamp() int64 { return b.int64At(firstTimestampAt) }

// MaxTimestamp returns the greatest timestamp of any record.
func (b Batch) MaxTimestamp() int64 { return b.int64At(maxTimestampAt) }

// ProducerID returns the idempotent producer's ID, or -1.
func (b Batch) ProducerID() int64 { return b.int64At(producerIDAt) }

// ProducerEpoch returns the idempotent producer's epoch, or -1.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[producerEpochAt:])) }

// BaseSequence returns the first record's sequence number, or -1.
func (b Batch) BaseSequence() int32 { return b.int32At(baseSequenceAt) }

// LastSequence returns the last record's sequence number, or -1. Sequences wrap from MaxInt32 to 0.
func (b Batch) LastSequence() int32 {
	base := b.BaseSequence()
	if base < 0 {
		return -1
	}
	return (base + b.LastOffsetDelta()) & math.MaxInt32
}

// Codec returns how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.attributes() & codecMask) }

// IsTransactional reports whether the batch belongs to a transaction.
func (b Batch) IsTransactional() bool { return b.attributes()&transactionalFlag != 0 }

// IsControl reports whether the batch holds a marker and not users' records.
func (b Batch) IsControl() bool { return b.attributes()&controlFlag != 0 }

// IsLogAppendTime reports whether the broker chose the time, which is then MaxTimestamp for every record.
func (b Batch) IsLogAppendTime() bool { return b.attributes()&logAppendTimeFlag != 0 }

// DeleteHorizon returns the time after which compaction may drop the batch's tombstones or marker (KIP-534).
func (b Batch) DeleteHorizon() (ms int64, ok bool) {
	if b.attributes()&deleteHorizonFlag == 0 {
		return NoTimestamp, false
	}
	return b.FirstTimestamp(), true
}

// Checksum returns the CRC-32C that the header states.
func (b Batch) Checksum() uint32 { return binary.BigEndian.Uint32(b[checksumAt:]) }

// ChecksumOK reports whether the whole batch matches its checksum.
func (b Batch) ChecksumOK() bool { return b.Checksum() == b.computeChecksum() }

// SetBaseOffset moves the batch to an offset. The checksum stays valid.
func (b Batch) SetBaseOffset(offset int64) { b.putInt64(baseOffsetAt, offset) }

// SetLeaderEpoch stamps the batch with its leader's epoch. The checksum stays valid.
func (b Batch) SetLeaderEpoch(epoch int32) { b.putInt32(leaderEpochAt, epoch) }

// SetProducerID gives the batch to another producer. It computes the checksum anew, so check the old one first.
func (b Batch) SetProducerID(id int64) {
	b.putInt64(producerIDAt, id)
	b.seal()
}

// seal makes the length and checksum agree with the bytes.
func (b Batch) seal() {
	b.putInt32(lengthAt, int32(len(b)-leaderEpochAt))
	binary.BigEndian.PutUint32(b[checksumAt:], b.computeChecksum())
}

// Checksummed returns the end of the batch that its checksum covers.
func (b Batch) Checksummed() []byte { return b[attributesAt:] }

func (b Batch) computeChecksum() uint32 { return crc32.Checksum(b.Checksummed(), castagnoli) }

func (b Batch) attributes() uint16       { return binary.BigEndian.Uint16(b[attributesAt:]) }
func (b Batch) setAttributes(a uint16)   { binary.BigEndian.PutUint16(b[attributesAt:], a) }
func (b Batch) int32At(at int) int32     { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64     { return int64(binary.BigEndian.Uint64(b[at:])) }
func (b Batch) putInt32(at int, v int32) { binary.BigEndian.PutUint32(b[at:], uint32(v)) }
func (b Batch) putInt64(at int, v int64) { binary.BigEndian.PutUint64(b[at:], uint64(v)) }
