package protocol

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/config"
)

// firstZstdProduceVersion is the first whose clients can handle zstd (KIP-110).
const firstZstdProduceVersion = 7

// maxRecordErrors bounds how many of a batch's bad records a reply names.
const maxRecordErrors = 1000

// RecordError says why one record of a batch was refused.
type RecordError struct {
	Index   int32
	Message string
}

// RecordErrors is the refusal of a batch because of some of its records (KIP-467).
type RecordErrors struct {
	Records []RecordError
	kind    *kerr.Error
}

func (e *RecordErrors) Error() string {
	return "one or more records were refused: " + e.Records[0].Message
}

// Unwrap returns the kerr value for the code.
func (e *RecordErrors) Unwrap() error { return e.kind }

// with adds a fault to e, which may be nil. As in Kafka, a bad timestamp decides the code.
func (e *RecordErrors) with(index int32, kind *kerr.Error, format string, args ...any) *RecordErrors {
	if e == nil {
		e = &RecordErrors{kind: kind}
	}
	if kind.Code == kerr.InvalidTimestamp.Code {
		e.kind = kind
	}
	if len(e.Records) < maxRecordErrors {
		e.Records = append(e.Records, RecordError{Index: index, Message: fmt.Sprintf(format, args...)})
	}
	return e
}

// ValidateProduced checks one partition's records from a Produce request and returns the batch to
// store. That is records itself, its header corrected in place, unless the records had to be
// renumbered or the topic asks for another codec.
func ValidateProduced(records []byte, produceVersion int16, topic *config.Topic, nowMs int64) (Batch, error) {
	b, err := soleBatch(records)
	if err != nil {
		return nil, err
	}
	if err := checkProducedHeader(b, produceVersion, topic); err != nil {
		return nil, err
	}
	codec, level := storedCodec(b, topic)
	limits := currentCodecLimits.Load()
	if b.Codec() == CodecNone && codec != CodecNone {
		limits.usualTurns <- struct{}{} // Compressors take memory too.
		defer func() { <-limits.usualTurns }()
	}
	reader, err := openRecords(b, limits.producedBytes)
	if err != nil {
		return nil, refusal(err)
	}
	defer reader.close()
	maxTimestamp, numbered, err := checkRecords(reader, b, topic, nowMs)
	if err != nil {
		return nil, err
	}

	// Only the broker may choose these flags.
	attributes := b.attributes() &^ (logAppendTimeFlag | deleteHorizonFlag)
	if topic.LogAppendTime {
		attributes, maxTimestamp = attributes|logAppendTimeFlag, nowMs
	}
	if attributes != b.attributes() || maxTimestamp != b.MaxTimestamp() {
		b.setAttributes(attributes)
		b.putInt64(maxTimestampAt, maxTimestamp)
		b.seal()
	}
	if numbered && codec == b.Codec() {
		return b, nil
	}
	if records = reader.data; !numbered {
		plain := getScratch()
		defer plain.release()
		plain.bytes = renumber(slices.Grow(plain.bytes, len(records)), reader)
		records = plain.bytes
	}
	size := BatchHeaderSize + len(records)
	if codec != CodecNone || size <= topic.MaxMessageBytes {
		if b, err = assemble(b.header(), records, codec, level); err != nil {
			return nil, refusal(err)
		}
		size = len(b)
	}
	if size > topic.MaxMessageBytes {
		return nil, Errorf(kerr.MessageTooLarge, "the batch takes %d bytes when stored %s, and max.message.bytes is %d", size, codec, topic.MaxMessageBytes)
	}
	return b, nil
}

func soleBatch(records []byte) (Batch, error) {
	b, rest, err := NextBatch(records)
	switch {
	case err == nil && len(rest) == 0:
		return b, nil
	case err == nil:
		return nil, Errorf(kerr.InvalidRecord, "a partition's records must be exactly one batch, but %d bytes follow the first", len(rest))
	case errors.Is(err, ErrShortBatch):
		return nil, Errorf(kerr.InvalidRecord, "a partition's records must be exactly one batch, but these %d bytes hold none", len(records))
	case records[MagicAt] < BatchMagic:
		return nil, refusal(err)
	default:
		return nil, Errorf(kerr.CorruptMessage, "%v", err)
	}
}

func checkProducedHeader(b Batch, produceVersion int16, topic *config.Topic) error {
	switch {
	case b.Codec() == CodecZstd && produceVersion < firstZstdProduceVersion:
		return Errorf(kerr.UnsupportedCompressionType, "zstd needs Produce version %d or later", firstZstdProduceVersion)
	case b.BaseOffset() != 0:
		return Errorf(kerr.InvalidRecord, "the batch's base offset is %d, and must be 0", b.BaseOffset())
	case len(b) > topic.MaxMessageBytes:
		return Errorf(kerr.MessageTooLarge, "the batch takes %d bytes, and max.message.bytes is %d", len(b), topic.MaxMessageBytes)
	case !b.ChecksumOK():
		return Errorf(kerr.CorruptMessage, "the batch does not match its checksum")
	case b.Codec() > CodecZstd:
		return Errorf(kerr.UnsupportedCompressionType, "the batch uses %s, which does not exist", b.Codec())
	case b.RecordCount() <= 0:
		return Errorf(kerr.InvalidRecord, "the batch's record count is %d, and must be positive", b.RecordCount())
	case b.RecordCount()-1 != b.LastOffsetDelta():
		return Errorf(kerr.InvalidRecord, "the batch counts %d records, but its last offset delta is %d", b.RecordCount(), b.LastOffsetDelta())
	case b.IsControl():
		return Errorf(kerr.InvalidRecord, "clients may not write control batches")
	case b.ProducerID() >= 0 && b.BaseSequence() < 0:
		return Errorf(kerr.InvalidRecord, "the batch from producer %d has the negative sequence number %d", b.ProducerID(), b.BaseSequence())
	case b.ProducerID() < 0 && b.IsTransactional():
		return Errorf(kerr.InvalidRecord, "a transactional batch needs a producer ID")
	}
	return nil
}

// storedCodec returns the codec in which the topic stores b, and the level for compressing it anew.
func storedCodec(b Batch, topic *config.Topic) (codec Codec, level int) {
	codec = b.Codec()
	if topic.CompressionType != "producer" {
		if named := slices.Index(codecNames, topic.CompressionType); named >= 0 {
			codec = Codec(named)
		}
	}
	switch codec {
	case CodecGzip:
		return codec, topic.CompressionGzipLevel
	case CodecLz4:
		return codec, topic.CompressionLz4Level
	case CodecZstd:
		return codec, topic.CompressionZstdLevel
	default:
		return codec, defaultLevel
	}
}

// checkRecords reads every record, and reports whether their offset deltas count up from 0.
func checkRecords(reader recordReader, b Batch, topic *config.Topic, nowMs int64) (maxTimestamp int64, numbered bool, err error) {
	rules := recordRules{earliest: math.MinInt64, latest: math.MaxInt64, needsKey: topic.Compact}
	if !topic.LogAppendTime {
		rules.earliest = nowMs - topic.MessageTimestampBeforeMaxMs
		rules.latest = nowMs + min(topic.MessageTimestampAfterMaxMs, math.MaxInt64-nowMs)
	}
	claimsAppendTime := topic.LogAppendTime && b.IsLogAppendTime()
	maxTimestamp, numbered = NoTimestamp, true
	var faults *RecordErrors
	var r Record
	for {
		if !claimsAppendTime {
			maxTimestamp = max(maxTimestamp, reader.skim(rules))
		}
		index := reader.read
		if !reader.next(&r) {
			break
		}
		switch {
		case r.Key == nil && rules.needsKey:
			faults = faults.with(index, kerr.InvalidRecord, "a compacted topic cannot take a record without a key")
		case r.Timestamp != NoTimestamp && (r.Timestamp < rules.earliest || r.Timestamp > rules.latest):
			faults = faults.with(index, kerr.InvalidTimestamp, "timestamp %d is out of range: it must be within [%d, %d]", r.Timestamp, rules.earliest, rules.latest)
		case claimsAppendTime:
			faults = faults.with(index, kerr.InvalidTimestamp, "a producer may not set the timestamp type to LogAppendTime")
		}
		maxTimestamp = max(maxTimestamp, r.Timestamp)
		numbered = numbered && r.Offset == int64(index)
	}
	if err := reader.err(); err != nil {
		return 0, false, refusal(err)
	}
	if limit := topic.MaxDecompressedMessageBytes; b.Codec() != CodecNone && limit > 0 && reader.largest > limit {
		return 0, false, Errorf(kerr.InvalidRecord, "a record takes %d bytes once decompressed, and max.decompressed.message.bytes is %d", reader.largest, limit)
	}
	if faults != nil {
		return 0, false, faults
	}
	return maxTimestamp, numbered, nil
}

// renumber appends reader's records, which have been checked, with deltas from 0.
func renumber(dst []byte, reader recordReader) []byte {
	var r Record
	for offset := int64(0); reader.next(&r); offset++ {
		r.Offset = offset
		dst = appendRecord(dst, &r, 0, reader.firstTimestamp)
	}
	return dst
}

// refusal gives a fault in a batch's contents its wire code.
func refusal(err error) error {
	if errors.Is(err, errDecompressedTooLarge) {
		return Errorf(kerr.MessageTooLarge, "%v", err)
	}
	return Errorf(kerr.InvalidRecord, "%v", err)
}
