package protocol

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// paymentRecords returns records whose values compress about as JSON events do.
func paymentRecords(random *rand.Rand, count, size int) []kmsg.Record {
	records := make([]kmsg.Record, count)
	for i := range records {
		var value []byte
		for len(value) < size {
			value = fmt.Appendf(value, `{"id":"pay_%016x","type":"payment.authorized","account":"acct_%06d","amount":%d,"method":{"type":"card","last4":"%04d"},"live":true}`,
				random.Uint64(), random.IntN(1_000_000), random.IntN(100_000), random.IntN(10_000))
		}
		records[i] = kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: int64(i / 10), Key: fmt.Append(nil, random.IntN(10_000)), Value: value[:size]}
	}
	return records
}

// streamedZstd is as the Java client writes it: with no size and no checksum.
func streamedZstd(b *kmsg.RecordBatch) {
	var packed bytes.Buffer
	w := must(zstd.NewWriter(&packed, zstd.WithEncoderCRC(false), zstd.WithWindowSize(2<<20), zstd.WithEncoderConcurrency(1)))
	must(w.Write(b.Records))
	must(0, w.Flush())
	must(0, w.Close())
	b.Records, b.Attributes = packed.Bytes(), int16(CodecZstd)
}

func BenchmarkValidateProduced(b *testing.B) {
	run := func(name string, codec Codec, count, size int, edits ...func(*kmsg.RecordBatch)) {
		b.Run(fmt.Sprintf("%s/%dx%dB", name, count, size), func(b *testing.B) {
			// A processor would learn the branches of one batch by heart.
			batches, random, topic := make([]Batch, 32), rand.New(rand.NewPCG(1, 1)), openTopic()
			for i := range batches {
				batches[i] = clientBatch(codec, paymentRecords(random, count, size), edits...)
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				must(ValidateProduced(batches[i%len(batches)], produceVersion, topic, now))
			}
		})
	}
	run("uncompressed", CodecNone, 900, 10)
	for _, count := range []int{4, 200} {
		for _, codec := range allCodecs {
			run(codec.String(), codec, count, 300)
		}
		run("streamed zstd", CodecNone, count, 300, streamedZstd)
	}
}
