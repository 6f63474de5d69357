package protocol

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// Record is one record of a batch. Its slices point into memory that is reused: copy what is kept.
type Record struct {
	Offset    int64
	Timestamp int64
	// Key and Value are nil when null, and not nil when merely empty.
	Key, Value []byte
	// headers is the encoded header count and headers, which a broker only carries.
	headers []byte
}

// EachRecord calls each with every record in order, and returns the first error that each returns.
// A compressed batch is read under one of a few turns, so each must not wait, or read another.
func (b Batch) EachRecord(each func(Record) error) error {
	reader, err := openRecords(b, MaxDecompressedSize)
	if err != nil {
		return err
	}
	defer reader.close()
	appendTime := b.IsLogAppendTime()
	var record Record
	for reader.next(&record) {
		if appendTime {
			record.Timestamp = b.MaxTimestamp()
		}
		if err := each(record); err != nil {
			return err
		}
	}
	return reader.err()
}

// recordReader walks a batch's records without allocating.
type recordReader struct {
	data           []byte
	baseOffset     int64
	firstTimestamp int64
	read, count    int32
	largest        int       // the size of the largest record read
	expansion      expansion // holds data if the batch is compressed
}

func openRecords(b Batch, limit int) (recordReader, error) {
	r := recordReader{
		data:           b[BatchHeaderSize:],
		baseOffset:     b.BaseOffset(),
		firstTimestamp: b.FirstTimestamp(),
		count:          b.RecordCount(),
	}
	codec := b.Codec()
	if codec == CodecNone || len(r.data) == 0 {
		return r, nil
	}
	var err error
	if r.expansion, err = currentCodecLimits.Load().expand(codec, r.data, limit); err != nil {
		return recordReader{}, fmt.Errorf("%w: its %s data cannot be read: %w", ErrMalformedBatch, codec, err)
	}
	r.data = r.expansion.records
	return r, nil
}

func (r *recordReader) close() { r.expansion.release() }

// next decodes a record into out. Once it has returned false, err says whether the batch was sound.
func (r *recordReader) next(out *Record) bool {
	if r.read >= r.count {
		return false
	}
	body, end := readBytes(r.data, 0)
	if len(body) == 0 {
		return false
	}
	timestampDelta, at := readVarint(body, 1, binary.MaxVarintLen64) // The attributes byte is unused.
	offsetDelta, at := readVarint(body, at, binary.MaxVarintLen32)
	out.Key, at = readBytes(body, at)
	out.Value, at = readBytes(body, at)
	if at >= len(body) || !headersOK(body[at:]) {
		return false
	}
	out.headers = body[at:]
	out.Offset = r.baseOffset + offsetDelta
	out.Timestamp = r.firstTimestamp + timestampDelta
	r.data, r.largest = r.data[end:], max(r.largest, len(body))
	r.read++
	return true
}

func (r *recordReader) err() error {
	switch {
	case r.read == r.count && len(r.data) == 0:
		return nil
	case r.read == r.count:
		return fmt.Errorf("%w: %d bytes follow the %d records that its header counts", ErrMalformedBatch, len(r.data), r.count)
	case len(r.data) == 0:
		return fmt.Errorf("%w: it holds %d records, but its header counts %d", ErrMalformedBatch, r.read, r.count)
	default:
		return fmt.Errorf("%w: record %d of %d cannot be decoded", ErrMalformedBatch, r.read, r.count)
	}
}

// headersOK reports whether data is exactly a count and that many headers, none with a null key.
func headersOK(data []byte) bool {
	if len(data) == 1 {
		return data[0] == 0
	}
	count, at := readVarint(data, 0, binary.MaxVarintLen32)
	for ; count > 0; count-- {
		var key []byte
		if key, at = readBytes(data, at); key == nil {
			return false
		}
		_, at = readBytes(data, at)
	}
	return count == 0 && at == len(data)
}

// readVarint decodes the zigzag varint at data[at:]. Like readBytes, it reports a fault with a
// position beyond len(data), which later reads pass on, so a run of reads needs only one check.
func readVarint(data []byte, at, maxLength int) (value int64, next int) {
	var raw uint64
	for shift := 0; at < len(data) && shift < 7*maxLength; shift += 7 {
		c := data[at]
		at++
		raw |= uint64(c&0x7f) << (shift & 63)
		if c < 0x80 {
			return int64(raw>>1) ^ -int64(raw&1), at
		}
	}
	return 0, len(data) + 1
}

// readBytes decodes the length-prefixed field at data[at:]. A length of -1 means null.
func readBytes(data []byte, at int) (field []byte, next int) {
	length, at := readVarint(data, at, binary.MaxVarintLen32)
	if length == -1 {
		return nil, at
	}
	if length < 0 || length > int64(len(data)-at) {
		return nil, len(data) + 1
	}
	end := at + int(length)
	return data[at:end:end], end
}

var noHeaders = []byte{0}

// appendRecord encodes r for a batch with the given base offset and first timestamp.
func appendRecord(dst []byte, r *Record, baseOffset, firstTimestamp int64) []byte {
	timestampDelta, offsetDelta := r.Timestamp-firstTimestamp, r.Offset-baseOffset
	size := 1 + varintSize(timestampDelta) + varintSize(offsetDelta) + bytesSize(r.Key) + bytesSize(r.Value) + len(r.headers)
	dst = append(binary.AppendVarint(dst, int64(size)), 0)
	dst = binary.AppendVarint(dst, timestampDelta)
	dst = binary.AppendVarint(dst, offsetDelta)
	dst = appendBytes(appendBytes(dst, r.Key), r.Value)
	return append(dst, r.headers...)
}

func appendBytes(dst, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}

func bytesSize(field []byte) int { return varintSize(int64(len(field))) + len(field) }

func varintSize(v int64) int { return (bits.Len64(uint64(v<<1^v>>63)|1) + 6) / 7 }
