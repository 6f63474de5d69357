package harness

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Bits of a batch's attributes.
const (
	CodecMask        = 0x07
	LogAppendTimeBit = 0x08
	TransactionalBit = 0x10
	ControlBit       = 0x20
)

// Positions in an encoded batch.
const (
	lengthAt, lengthEnd = 8, 12
	crcAt, crcEnd       = 17, 21
)

// Codecs lists the compression types, each at the index that is its number in a batch.
var Codecs = []string{"none", "gzip", "snappy", "lz4", "zstd"}

// ClientCodecs is Codecs for franz-go.
var ClientCodecs = []kgo.CompressionCodec{
	kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
}

// Batch is a v2 record batch whose every field a test may set, rightly or wrongly, before Bytes.
type Batch struct{ kmsg.RecordBatch }

// Values builds a batch with one keyless record for each value.
func Values(values ...string) Batch {
	records := make([]kmsg.Record, len(values))
	for i, value := range values {
		records[i].Value = []byte(value)
	}
	return NewBatch(time.Now().UnixMilli(), records...)
}

// NewBatch builds an uncompressed batch with no producer ID. It numbers the records, whose
// TimestampDelta64 counts from firstTimestamp.
func NewBatch(firstTimestamp int64, records ...kmsg.Record) Batch {
	b := kmsg.RecordBatch{
		Magic: 2, PartitionLeaderEpoch: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		FirstTimestamp: firstTimestamp, MaxTimestamp: firstTimestamp,
		NumRecords: int32(len(records)), LastOffsetDelta: int32(len(records) - 1),
	}
	for i, record := range records {
		record.OffsetDelta = int32(i)
		b.Records = AppendRecord(b.Records, record)
		b.MaxTimestamp = max(b.MaxTimestamp, firstTimestamp+record.TimestampDelta64)
	}
	return Batch{b}
}

// AppendRecord encodes a record with its true length.
func AppendRecord(dst []byte, record kmsg.Record) []byte {
	record.Length = 0
	body := record.AppendTo(nil)[1:]
	return append(binary.AppendVarint(dst, int64(len(body))), body...)
}

// From returns the batch as an idempotent producer would send it.
func (b Batch) From(producerID int64, epoch int16, sequence int32) Batch {
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = producerID, epoch, sequence
	return b
}

// Transactional returns the batch with its transactional flag set.
func (b Batch) Transactional() Batch {
	b.Attributes |= TransactionalBit
	return b
}

// Compressed returns the batch compressed with Codecs[codec].
func (b Batch) Compressed(codec int) Batch {
	if codec == 0 {
		return b
	}
	compressor, err := kgo.DefaultCompressor(ClientCodecs[codec])
	if err != nil {
		panic(err) // Every entry of ClientCodecs is valid.
	}
	b.Records, _ = compressor.Compress(new(bytes.Buffer), b.Records)
	b.Attributes |= int16(codec)
	return b
}

// Codec is the name of the batch's compression type.
func (b Batch) Codec() string { return Codecs[b.Attributes&CodecMask] }

// Bytes encodes the batch with its true length and checksum.
func (b Batch) Bytes() []byte {
	encoded := b.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[lengthAt:], uint32(len(encoded)-lengthEnd))
	binary.BigEndian.PutUint32(encoded[crcAt:], checksum(encoded))
	return encoded
}

func checksum(batch []byte) uint32 {
	return crc32.Checksum(batch[crcEnd:], crc32.MakeTable(crc32.Castagnoli))
}

// Decode returns the batch's records.
func (b Batch) Decode() ([]kmsg.Record, error) {
	data, err := kgo.DefaultDecompressor().Decompress(b.Records, kgo.CompressionCodecType(b.Attributes&CodecMask))
	if err != nil {
		return nil, err
	}
	var records []kmsg.Record
	for len(data) > 0 {
		var record kmsg.Record
		if err := record.ReadFrom(data); err != nil {
			return nil, err
		}
		length, prefix := binary.Varint(data)
		if length < 0 || prefix+int(length) > len(data) {
			return nil, io.ErrUnexpectedEOF
		}
		records, data = append(records, record), data[prefix+int(length):]
	}
	if len(records) != int(b.NumRecords) {
		return nil, errors.New("the batch's header miscounts its records")
	}
	return records, nil
}

// SplitBatches returns the whole batches in fetched data, having checked their checksums.
func SplitBatches(t testing.TB, data []byte) []Batch {
	t.Helper()
	var batches []Batch
	for len(data) >= lengthEnd {
		size := lengthEnd + int(binary.BigEndian.Uint32(data[lengthAt:]))
		if size > len(data) {
			break // A fetch may end inside a batch.
		}
		var b Batch
		require.NoError(t, b.ReadFrom(data[:size]))
		require.Equal(t, checksum(data[:size]), uint32(b.CRC), "checksum of the batch at offset %d", b.FirstOffset)
		batches, data = append(batches, b), data[size:]
	}
	return batches
}
