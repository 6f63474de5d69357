package protocol

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/weirmq/weir/config"
)

// TestMain fixes the property tests' seed. Pass -rapid.seed to explore with another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

const (
	now            = 1_700_000_000_000
	produceVersion = 9
)

var allCodecs = []Codec{CodecNone, CodecGzip, CodecSnappy, CodecLz4, CodecZstd}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openTopic() *config.Topic {
	return &config.Topic{
		CompressionType:             "producer",
		MaxMessageBytes:             1 << 20,
		MessageTimestampBeforeMaxMs: math.MaxInt64,
		MessageTimestampAfterMaxMs:  math.MaxInt64,
	}
}

// recordsAt returns keyed records with the given timestamps, for a batch whose first timestamp is now.
func recordsAt(timestamps ...int64) []kmsg.Record {
	records := make([]kmsg.Record, len(timestamps))
	for i, timestamp := range timestamps {
		records[i] = kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: timestamp - now, Key: []byte{byte(i)}, Value: []byte("value")}
	}
	return records
}

func encodeRecords(records []kmsg.Record) []byte {
	var data []byte
	for _, r := range records {
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		data = r.AppendTo(data)
	}
	return data
}

// clientBatch encodes a batch with kmsg, so that it shares no layout code with what is tested.
// The edits run before the length and checksum are computed.
func clientBatch(codec Codec, records []kmsg.Record, edits ...func(*kmsg.RecordBatch)) Batch {
	b := kmsg.RecordBatch{
		Magic: 2, Attributes: int16(codec), PartitionLeaderEpoch: -1, FirstTimestamp: now, MaxTimestamp: -1,
		ProducerID: 7, ProducerEpoch: 3, FirstSequence: 40,
		LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)), Records: encodeRecords(records),
	}
	for _, r := range records {
		b.MaxTimestamp = max(b.MaxTimestamp, now+r.TimestampDelta64)
	}
	if codec != CodecNone {
		b.Records = must(codec.compress(nil, b.Records, defaultLevel))
	}
	for _, edit := range edits {
		edit(&b)
	}
	b.Length = int32(49 + len(b.Records))
	data := b.AppendTo(nil)
	binary.BigEndian.PutUint32(data[17:], crc32.Checksum(data[21:], crc32.MakeTable(crc32.Castagnoli)))
	return data
}

var (
	anyCodec = rapid.SampledFrom(allCodecs)
	anyField = rapid.OneOf(rapid.Just[[]byte](nil), rapid.Just([]byte{}), rapid.SliceOfN(rapid.Byte(), 1, 200))

	anyRecords = rapid.Custom(func(t *rapid.T) []kmsg.Record {
		records := make([]kmsg.Record, rapid.IntRange(1, 20).Draw(t, "count"))
		for i := range records {
			records[i] = kmsg.Record{
				OffsetDelta:      int32(i),
				TimestampDelta64: rapid.Int64Range(-now, 1<<50).Draw(t, "time"),
				Key:              anyField.Draw(t, "key"),
				Value:            anyField.Draw(t, "value"),
			}
			for range rapid.IntRange(0, 2).Draw(t, "headers") {
				records[i].Headers = append(records[i].Headers, kmsg.Header{Key: rapid.String().Draw(t, "name"), Value: anyField.Draw(t, "header")})
			}
		}
		return records
	})
)

func describe(r Record) string {
	return fmt.Sprintf("offset %d time %d key %#v value %#v headers %x", r.Offset, r.Timestamp, r.Key, r.Value, r.headers)
}

func contents(t failer, b Batch) []string {
	t.Helper()
	if !b.ChecksumOK() || b.Size() != len(b) {
		t.Fatalf("the batch is not sealed: %x", []byte(b))
	}
	var all []string
	if err := b.EachRecord(func(r Record) error { all = append(all, describe(r)); return nil }); err != nil {
		t.Fatalf("reading the batch: %v", err)
	}
	return all
}

func wantCode(t failer, err error, want *kerr.Error) {
	t.Helper()
	if CodeOf(err) != want.Code {
		t.Fatalf("got %v (code %d), want %s", err, CodeOf(err), want.Message)
	}
}

func wantBytes(t failer, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Fatalf("got %d bytes %.100x, want %d bytes %.100x", len(got), got, len(want), want)
	}
}
