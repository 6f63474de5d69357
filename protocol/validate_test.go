package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/golang/snappy"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

func validate(b []byte) (Batch, error) { return ValidateProduced(b, produceVersion, openTopic(), now) }

func withPayload(payload []byte) func(*kmsg.RecordBatch) {
	return func(b *kmsg.RecordBatch) { b.Records = payload }
}

func TestSoundBatchIsStoredAsItArrived(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent := clientBatch(anyCodec.Draw(t, "codec"), anyRecords.Draw(t, "records"))
		before := slices.Clone(sent)
		stored := must(validate(sent))
		if wantBytes(t, stored, before); &stored[0] != &sent[0] {
			t.Fatal("the batch was copied")
		}
	})
}

func TestValidationOfUncompressedBatchAllocatesNothing(t *testing.T) {
	b, topic := clientBatch(CodecNone, recordsAt(slices.Repeat([]int64{now}, 100)...)), openTopic()
	if n := testing.AllocsPerRun(10, func() { must(ValidateProduced(b, produceVersion, topic, now)) }); n != 0 {
		t.Fatalf("%v allocations", n)
	}
}

func TestBadBatchesGetKafkasCodes(t *testing.T) {
	two := recordsAt(now, now)
	edited := func(edit func(*kmsg.RecordBatch)) []byte { return clientBatch(CodecNone, two, edit) }
	good := clientBatch(CodecNone, two)
	flipped := slices.Clone(good)
	flipped[len(flipped)-2] ^= 1
	one := func(body ...byte) []byte {
		return clientBatch(CodecNone, two[:1], withPayload(append([]byte{byte(2 * len(body))}, body...)))
	}
	must(validate(one(0, 0, 0, 1, 1, 0)))
	for name, c := range map[string]struct {
		records []byte
		want    *kerr.Error
	}{
		"nothing":                {nil, kerr.InvalidRecord},
		"two batches":            {slices.Concat(good, good), kerr.InvalidRecord},
		"cut short":              {good[:len(good)-1], kerr.InvalidRecord},
		"magic 1":                {edited(func(b *kmsg.RecordBatch) { b.Magic = 1 }), kerr.InvalidRecord},
		"magic 3":                {edited(func(b *kmsg.RecordBatch) { b.Magic = 3 }), kerr.CorruptMessage},
		"no records":             {clientBatch(CodecNone, nil), kerr.InvalidRecord},
		"base offset":            {edited(func(b *kmsg.RecordBatch) { b.FirstOffset = 1 }), kerr.InvalidRecord},
		"count and delta differ": {edited(func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 5 }), kerr.InvalidRecord},
		"control":                {edited(func(b *kmsg.RecordBatch) { b.Attributes = 0x30 }), kerr.InvalidRecord},
		"negative sequence":      {edited(func(b *kmsg.RecordBatch) { b.FirstSequence = -1 }), kerr.InvalidRecord},
		"transaction of nobody":  {edited(func(b *kmsg.RecordBatch) { b.Attributes, b.ProducerID = 0x10, -1 }), kerr.InvalidRecord},
		"unknown codec":          {edited(func(b *kmsg.RecordBatch) { b.Attributes = 5 }), kerr.UnsupportedCompressionType},
		"checksum":               {flipped, kerr.CorruptMessage},
		"too large":              {edited(withPayload(make([]byte, 1<<20))), kerr.MessageTooLarge},
		"key overruns record":    {one(0, 0, 0, 20, 1, 0), kerr.InvalidRecord},
		"no header count":        {one(0, 0, 0, 1, 1), kerr.InvalidRecord},
		"negative header count":  {one(0, 0, 0, 1, 1, 1), kerr.InvalidRecord},
		"null header key":        {one(0, 0, 0, 1, 1, 2, 1, 1), kerr.InvalidRecord},
		"bytes after headers":    {one(0, 0, 0, 1, 1, 0, 0), kerr.InvalidRecord},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := validate(c.records)
			wantCode(t, err, c.want)
		})
	}
}

func TestPayloadMustHoldTheCountedRecords(t *testing.T) {
	for _, codec := range allCodecs {
		for _, claimed := range []int32{2, 4} {
			_, err := validate(clientBatch(codec, recordsAt(now, now, now), func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = claimed, claimed-1 }))
			wantCode(t, err, kerr.InvalidRecord)
		}
		for _, keep := range []func(int) int{func(int) int { return 0 }, func(n int) int { return n - 1 }} {
			_, err := validate(clientBatch(codec, recordsAt(now), func(b *kmsg.RecordBatch) { b.Records = b.Records[:keep(len(b.Records))] }))
			wantCode(t, err, kerr.InvalidRecord)
		}
	}
}

func TestWrongOffsetDeltasAreRenumbered(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		codec, records := anyCodec.Draw(t, "codec"), anyRecords.Draw(t, "records")
		want := clientBatch(codec, records)
		for i := range records {
			records[i].OffsetDelta = rapid.Int32().Draw(t, "delta")
		}
		wantBytes(t, must(validate(clientBatch(codec, records))), want)
	})
}

func TestWrongMaxTimestampIsCorrected(t *testing.T) {
	for _, codec := range allCodecs {
		records := recordsAt(now, now+9, now+4)
		for _, claimed := range []int64{-1, now + 4, now + 100} {
			sent := clientBatch(codec, records, func(b *kmsg.RecordBatch) { b.MaxTimestamp = claimed })
			wantBytes(t, must(validate(sent)), clientBatch(codec, records))
		}
	}
}

func TestRefusedRecordsAreNamed(t *testing.T) {
	topic := openTopic()
	topic.Compact, topic.MessageTimestampBeforeMaxMs, topic.MessageTimestampAfterMaxMs = true, 100, 10
	check := func(records []kmsg.Record, want *kerr.Error, wantIndexes ...int32) {
		t.Helper()
		for _, codec := range allCodecs {
			_, err := ValidateProduced(clientBatch(codec, records), produceVersion, topic, now)
			wantCode(t, err, want)
			faults, _ := errors.AsType[*RecordErrors](err)
			if !slices.EqualFunc(faults.Records, wantIndexes, func(r RecordError, index int32) bool { return r.Index == index }) {
				t.Fatalf("%s: refused %v, want indexes %v", codec, faults.Records, wantIndexes)
			}
		}
	}
	check(recordsAt(now-101, now-100, NoTimestamp, now+10, now+11), kerr.InvalidTimestamp, 0, 4)
	keyless := recordsAt(now, now, now)
	keyless[0].Key, keyless[1].Key = []byte{}, nil
	check(keyless, kerr.InvalidRecord, 1)
	keyless[2].TimestampDelta64 = 11
	check(keyless, kerr.InvalidTimestamp, 1, 2)
}

func TestLogAppendTimeOverridesEveryRecord(t *testing.T) {
	topic := openTopic()
	topic.LogAppendTime, topic.MessageTimestampBeforeMaxMs = true, 0
	for _, codec := range allCodecs {
		stored := must(ValidateProduced(clientBatch(codec, recordsAt(1, 2)), produceVersion, topic, now+7))
		if got, want := contents(t, stored), contents(t, clientBatch(codec, recordsAt(now+7, now+7))); !slices.Equal(got, want) || !stored.IsLogAppendTime() {
			t.Fatalf("got %q, want %q", got, want)
		}
		_, err := ValidateProduced(stored, produceVersion, topic, now)
		wantCode(t, err, kerr.InvalidTimestamp)
	}
}

func TestClientCannotSetTheBrokersFlags(t *testing.T) {
	sent := clientBatch(CodecNone, recordsAt(now), func(b *kmsg.RecordBatch) { b.Attributes = 0x48 })
	wantBytes(t, must(validate(sent)), clientBatch(CodecNone, recordsAt(now)))
}

func TestTopicCodecIsAppliedAndReadableByClients(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records, target, topic := anyRecords.Draw(t, "records"), anyCodec.Draw(t, "target"), openTopic()
		topic.CompressionType = target.String()
		topic.CompressionGzipLevel = rapid.SampledFrom([]int{-1, 1, 9}).Draw(t, "gzip")
		topic.CompressionLz4Level = rapid.SampledFrom([]int{1, 9, 17}).Draw(t, "lz4")
		topic.CompressionZstdLevel = rapid.SampledFrom([]int{-131072, 3, 7}).Draw(t, "zstd")
		stored := must(ValidateProduced(clientBatch(anyCodec.Draw(t, "sent"), records), produceVersion, topic, now))
		if stored.Codec() != target || !stored.ChecksumOK() || stored.LastSequence() != int32(39+len(records)) {
			t.Fatalf("stored with header %x", stored.header())
		}
		wantBytes(t, must(kgo.DefaultDecompressor().Decompress(stored[BatchHeaderSize:], kgo.CompressionCodecType(target))), encodeRecords(records))
	})
}

func TestSizeIsCheckedAgainAfterRecompression(t *testing.T) {
	topic := openTopic()
	topic.CompressionType = "uncompressed"
	_, err := ValidateProduced(clientBatch(CodecZstd, []kmsg.Record{{Value: make([]byte, 1<<20)}}), produceVersion, topic, now)
	wantCode(t, err, kerr.MessageTooLarge)
}

func TestDecompressedSizeIsBounded(t *testing.T) {
	frame := must(CodecZstd.compress(nil, make([]byte, MaxDecompressedSize/8), 1))
	_, err := validate(clientBatch(CodecZstd, recordsAt(now), withPayload(bytes.Repeat(frame, 9))))
	wantCode(t, err, kerr.MessageTooLarge)

	full := make([]byte, MaxDecompressedSize, MaxDecompressedSize+1)
	if _, err := readBounded(full, io.MultiReader(), MaxDecompressedSize); err != nil {
		t.Errorf("a stream of exactly the limit: %v", err)
	}
	if _, err := readBounded(full, bytes.NewReader([]byte{0}), MaxDecompressedSize); !errors.Is(err, errDecompressedTooLarge) {
		t.Errorf("a stream beyond the limit: %v", err)
	}
	if _, err := appendSnappyBlock(full, snappy.Encode(nil, []byte{0}), MaxDecompressedSize); !errors.Is(err, errDecompressedTooLarge) {
		t.Errorf("a snappy block beyond the limit: %v", err)
	}
}

func TestTopicBoundsRecordsInsideCompressedBatches(t *testing.T) {
	records, topic := recordsAt(now), openTopic()
	topic.MaxDecompressedMessageBytes = len(encodeRecords(records)) - 1 // The length prefix does not count.
	must(ValidateProduced(clientBatch(CodecGzip, records), produceVersion, topic, now))
	topic.MaxDecompressedMessageBytes--
	must(ValidateProduced(clientBatch(CodecNone, records), produceVersion, topic, now))
	_, err := ValidateProduced(clientBatch(CodecGzip, records), produceVersion, topic, now)
	wantCode(t, err, kerr.InvalidRecord)
}

func TestSnappyIsAcceptedBareAndFramed(t *testing.T) {
	records := []kmsg.Record{{Value: make([]byte, 3*xerialChunkSize)}}
	plain := encodeRecords(records)
	header := []byte{0x82, 'S', 'N', 'A', 'P', 'P', 'Y', 0, 0, 0, 0, 1, 0, 0, 0, 1}
	framed := slices.Clone(header)
	for chunk := range slices.Chunk(plain, xerialChunkSize) {
		block := snappy.Encode(nil, chunk)
		framed = append(binary.BigEndian.AppendUint32(framed, uint32(len(block))), block...)
	}
	wantBytes(t, compressSnappy(nil, plain), framed)
	for _, payload := range [][]byte{snappy.Encode(nil, plain), framed} {
		stored := must(validate(clientBatch(CodecSnappy, records, withPayload(payload))))
		if !slices.Equal(contents(t, stored), contents(t, clientBatch(CodecNone, records))) {
			t.Fatal("the records changed")
		}
	}
}

func TestLz4IsOneFrameOfIndependentBlocks(t *testing.T) {
	records := recordsAt(now)
	frame := must(compressLz4(nil, encodeRecords(records), defaultLevel))
	wantBytes(t, frame[:7], []byte{0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82})

	linked := slices.Concat(frame[:4], []byte{0x40, 0x40, 0xc0}, frame[7:])
	if _, err := decompressLz4(nil, linked, MaxDecompressedSize); !errors.Is(err, errLz4Linked) {
		t.Fatalf("linked blocks: %v", err)
	}
	for _, payload := range [][]byte{linked, slices.Concat(frame, must(compressLz4(nil, nil, defaultLevel)))} {
		_, err := validate(clientBatch(CodecLz4, records, withPayload(payload)))
		wantCode(t, err, kerr.InvalidRecord)
	}
}

func TestZstdNeedsProduceVersion7(t *testing.T) {
	b, topic := clientBatch(CodecZstd, recordsAt(now)), openTopic()
	_, err := ValidateProduced(b, 6, topic, now)
	wantCode(t, err, kerr.UnsupportedCompressionType)
	must(ValidateProduced(b, 7, topic, now))
}

// FuzzValidateProduced checks that whatever is accepted can be read back and is accepted unchanged.
func FuzzValidateProduced(f *testing.F) {
	for _, codec := range allCodecs {
		f.Add([]byte(clientBatch(codec, recordsAt(now, now+1))))
		f.Add([]byte(clientBatch(codec, []kmsg.Record{{OffsetDelta: 3, Headers: []kmsg.Header{{Key: "k"}}}})))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if data = slices.Clone(data); len(data) >= BatchHeaderSize {
			Batch(data).seal() // Otherwise nearly every input would stop at the checksum.
		}
		stored, err := validate(data)
		if err != nil {
			if CodeOf(err) == kerr.UnknownServerError.Code {
				t.Fatalf("refused without a code: %v", err)
			}
			return
		}
		if len(contents(t, stored)) != int(stored.RecordCount()) {
			t.Fatal("the count is wrong")
		}
		wantBytes(t, must(validate(slices.Clone(stored))), stored)
	})
}
