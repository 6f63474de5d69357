package protocol

import "fmt"

// Filter returns the batch with only the records that keep accepts: b itself if nothing changes,
// otherwise a new slice. The offsets, sequences and producer stay, even with no record left, so
// that consumers can step past the batch and producer state can be rebuilt from it.
//
// A batch that has no delete horizon is given deleteHorizonMs, unless that is -1.
func (b Batch) Filter(keep func(Record) bool, deleteHorizonMs int64) (Batch, error) {
	attributes, firstTimestamp := b.attributes(), b.FirstTimestamp()
	if deleteHorizonMs >= 0 && attributes&deleteHorizonFlag == 0 {
		attributes, firstTimestamp = attributes|deleteHorizonFlag, deleteHorizonMs
	}
	kept := getScratch()
	defer kept.release()
	count, maxTimestamp := int32(0), int64(NoTimestamp)
	err := b.EachRecord(func(r Record) error {
		if keep(r) {
			kept.bytes = appendRecord(kept.bytes, &r, b.BaseOffset(), firstTimestamp)
			count, maxTimestamp = count+1, max(maxTimestamp, r.Timestamp)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if count == b.RecordCount() && (count == 0 || attributes == b.attributes()) {
		return b, nil
	}
	if b.IsLogAppendTime() {
		maxTimestamp = b.MaxTimestamp() // It is the time of every record.
	}
	codec := b.Codec()
	if count == 0 {
		// Retention still goes by the time of the records that were here.
		attributes, firstTimestamp, maxTimestamp = attributes&^deleteHorizonFlag, NoTimestamp, b.MaxTimestamp()
		codec = CodecNone
	}
	header := b.header()
	edited := Batch(header[:])
	edited.setAttributes(attributes)
	edited.putInt64(firstTimestampAt, firstTimestamp)
	edited.putInt64(maxTimestampAt, maxTimestamp)
	edited.putInt32(recordCountAt, count)
	return assemble(header, kept.bytes, codec, defaultLevel)
}

// Recompress returns a new batch of the same records in another codec, at its default level. Tests make their input with it.
func (b Batch) Recompress(codec Codec) (Batch, error) {
	reader, err := openRecords(b, MaxDecompressedSize)
	if err != nil {
		return nil, err
	}
	defer reader.close()
	return assemble(b.header(), reader.data, codec, defaultLevel)
}

func (b Batch) header() [BatchHeaderSize]byte { return [BatchHeaderSize]byte(b) }

// assemble returns a new, sealed batch of a header and uncompressed records.
func assemble(header [BatchHeaderSize]byte, records []byte, codec Codec, level int) (Batch, error) {
	if codec != CodecNone {
		packed := getScratch()
		defer packed.release()
		var err error
		if records, err = codec.compress(packed.bytes, records, level); err != nil {
			return nil, fmt.Errorf("compressing a batch with %s: %w", codec, err)
		}
		packed.bytes = records
	}
	b := make(Batch, BatchHeaderSize+len(records))
	copy(b, header[:])
	copy(b[BatchHeaderSize:], records)
	b.setAttributes(b.attributes()&^codecMask | uint16(codec))
	b.seal()
	return b, nil
}
