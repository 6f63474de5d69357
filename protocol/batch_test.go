package protocol

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

func TestHeaderAccessorsNeedOnlyTheHeader(t *testing.T) {
	whole := clientBatch(CodecLz4, recordsAt(now, now+9, now+4), func(b *kmsg.RecordBatch) { b.Attributes |= 0x10 })
	whole.SetBaseOffset(100)
	whole.SetLeaderEpoch(5)
	if !whole.ChecksumOK() {
		t.Fatal("stamping broke the checksum")
	}
	b := whole[:BatchHeaderSize:BatchHeaderSize]
	got := []any{b.Size(), b.BaseOffset(), b.LastOffset(), b.NextOffset(), b.LeaderEpoch(), b.RecordCount(), b.FirstTimestamp(), b.MaxTimestamp(),
		b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), b.LastSequence(), b.Codec(), b.IsTransactional(), b.IsControl()}
	want := []any{len(whole), int64(100), int64(102), int64(103), int32(5), int32(3), int64(now), int64(now + 9),
		int64(7), int16(3), int32(40), int32(42), CodecLz4, true, false}
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestLastSequenceWrapsToZero(t *testing.T) {
	for base, want := range map[int32]int32{-1: -1, math.MaxInt32 - 2: math.MaxInt32, math.MaxInt32 - 1: 0, math.MaxInt32: 1} {
		b := clientBatch(CodecNone, recordsAt(now, now, now), func(b *kmsg.RecordBatch) { b.FirstSequence = base })
		if got := b.LastSequence(); got != want {
			t.Errorf("three records from sequence %d end at %d, want %d", base, got, want)
		}
	}
}

func TestNextBatchTellsShortFromMalformed(t *testing.T) {
	one := clientBatch(CodecNone, recordsAt(now))
	b, rest, err := NextBatch(slices.Concat(one, one[:5]))
	if err != nil || !bytes.Equal(b, one) || len(rest) != 5 {
		t.Fatalf("got %d and %d bytes, %v", len(b), len(rest), err)
	}
	for cut := range len(one) {
		if _, _, err := NextBatch(one[:cut]); !errors.Is(err, ErrShortBatch) {
			t.Fatalf("cut at %d: %v", cut, err)
		}
	}
	negative := slices.Clone(one)
	negative[lengthAt] = 0xff
	for name, data := range map[string][]byte{"padding": make([]byte, 100), "negative length": negative} {
		if _, _, err := NextBatch(data); !errors.Is(err, ErrMalformedBatch) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestBuilderWritesWhatKmsgWrites(t *testing.T) {
	var builder BatchBuilder
	rapid.Check(t, func(t *rapid.T) {
		records := anyRecords.Draw(t, "records")
		records[0].TimestampDelta64 = 0
		builder.Reset(BatchHeader{ProducerID: 7, ProducerEpoch: 3, BaseSequence: 40})
		for i, r := range records {
			records[i].Headers = nil
			builder.Add(now+r.TimestampDelta64, r.Key, r.Value)
		}
		want := clientBatch(CodecNone, records)
		if builder.Len() != len(want) || builder.Count() != len(records) {
			t.Fatalf("the builder reports %d bytes and %d records", builder.Len(), builder.Count())
		}
		wantBytes(t, builder.Finish(), want)
	})
}

func TestEachRecordKeepsNullApartFromEmpty(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := anyRecords.Draw(t, "records")
		b := clientBatch(anyCodec.Draw(t, "codec"), records)
		b.SetBaseOffset(1000)
		seen := 0
		err := b.EachRecord(func(r Record) error {
			sent := records[seen]
			want := Record{Offset: int64(1000 + seen), Timestamp: now + sent.TimestampDelta64, Key: sent.Key, Value: sent.Value, headers: r.headers}
			if describe(r) != describe(want) {
				t.Fatalf("got %s, want %s", describe(r), describe(want))
			}
			seen++
			return nil
		})
		if err != nil || seen != len(records) {
			t.Fatalf("read %d of %d records: %v", seen, len(records), err)
		}
	})
}

func TestMarkerHasKafkasLayout(t *testing.T) {
	for kind, commit := range []bool{false, true} {
		b := MarkerBatch(7, 3, commit, 258, now)
		record := kmsg.Record{Key: []byte{0, 0, 0, byte(kind)}, Value: []byte{0, 0, 0, 0, 1, 2}}
		wantBytes(t, b, clientBatch(CodecNone, []kmsg.Record{record}, func(b *kmsg.RecordBatch) { b.Attributes, b.FirstSequence = 0x30, -1 }))
		if got, epoch, err := b.Marker(); got != commit || epoch != 258 || err != nil {
			t.Errorf("Marker() = %v, %d, %v", got, epoch, err)
		}
	}
	if _, _, err := clientBatch(CodecNone, recordsAt(now)).Marker(); err == nil {
		t.Error("a data batch passed for a marker")
	}
}

func TestFilterKeepsRecordsOffsetsAndProducer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := clientBatch(anyCodec.Draw(t, "codec"), anyRecords.Draw(t, "records"))
		b.SetBaseOffset(50)
		b.SetLeaderEpoch(4)
		mask, horizon := rapid.Uint32().Draw(t, "mask"), rapid.SampledFrom([]int64{-1, now + 5}).Draw(t, "horizon")
		var want []string
		wantMax := int64(-1)
		got := must(b.Filter(func(r Record) bool {
			keep := mask>>(r.Offset-50)&1 == 1
			if keep {
				want, wantMax = append(want, describe(r)), max(wantMax, r.Timestamp)
			}
			return keep
		}, horizon))

		if kept := contents(t, got); !slices.Equal(kept, want) {
			t.Fatalf("got %q, want %q", kept, want)
		}
		if got.BaseOffset() != 50 || got.LastOffset() != b.LastOffset() || got.LeaderEpoch() != 4 || got.ProducerID() != 7 || got.LastSequence() != b.LastSequence() {
			t.Fatalf("the header changed: %x", got.header())
		}
		if len(want) == 0 {
			if len(got) != BatchHeaderSize || got.Codec() != CodecNone || got.MaxTimestamp() != b.MaxTimestamp() {
				t.Fatalf("an emptied batch is %x", []byte(got))
			}
			return
		}
		if at, _ := got.DeleteHorizon(); at != horizon || got.Codec() != b.Codec() || got.MaxTimestamp() != wantMax {
			t.Fatalf("horizon %d, %s, max timestamp %d", at, got.Codec(), got.MaxTimestamp())
		}
	})
}

func TestFilterNeverMovesADeleteHorizon(t *testing.T) {
	all := func(Record) bool { return true }
	first := must(clientBatch(CodecNone, recordsAt(now)).Filter(all, now+10))
	if again := must(first.Filter(all, now+99)); &again[0] != &first[0] {
		t.Fatal("a batch that already had a horizon was rewritten")
	}
}

func TestBuffersFitTheirClass(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(0, 1<<maxBufferShift).Draw(t, "n")
		class, size := bufferClass(n)
		sameClass, sameSize := bufferClass(size)
		nextClass, _ := bufferClass(size + 1)
		if size < n || size > max(512, n+n/4) || class >= len(bufferPools) || sameClass != class || sameSize != size || nextClass != class+1 {
			t.Fatalf("%d bytes get class %d of %d bytes", n, class, size)
		}
	})
	for _, n := range []int{0, 513, 0, 600, 1<<maxBufferShift + 1} {
		b := GetBuffer(n)
		if len(b.B) != n {
			t.Fatalf("asked for %d bytes, got %d", n, len(b.B))
		}
		b.B = b.B[n/2:]
		b.Release()
	}
}
