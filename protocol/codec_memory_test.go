package protocol

import (
	"bytes"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func limitCodecs(t *testing.T, bytes int64) *codecLimits {
	before := currentCodecLimits.Load()
	t.Cleanup(func() { currentCodecLimits.Store(before) })
	LimitCodecs(bytes)
	return currentCodecLimits.Load()
}

func TestASmallBudgetLimitsProducedBatchesButNotStoredOnes(t *testing.T) {
	limits := limitCodecs(t, 9<<20)
	for _, codec := range allCodecs[1:] {
		large := clientBatch(codec, []kmsg.Record{{Value: make([]byte, limits.usualBytes)}})
		must(validate(large))
		tooLarge := clientBatch(codec, []kmsg.Record{{Value: make([]byte, limits.producedBytes)}})
		_, err := validate(tooLarge)
		wantCode(t, err, kerr.MessageTooLarge)
		stored := 0
		if err := tooLarge.EachRecord(func(r Record) error { stored = len(r.Value); return nil }); err != nil || stored != limits.producedBytes {
			t.Fatalf("%s: read %d bytes of a stored batch: %v", codec, stored, err)
		}
	}
	if len(limits.usualTurns)+len(limits.largeTurn) > 0 {
		t.Fatal("a turn was kept")
	}
}

func TestUsualBatchesDoNotWaitForLargeOnes(t *testing.T) {
	limitCodecs(t, 9<<20).largeTurn <- struct{}{}
	for _, codec := range allCodecs {
		must(validate(clientBatch(codec, recordsAt(now))))
	}
}

func TestAZstdWindowAboveTheBudgetIsNoFault(t *testing.T) {
	limitCodecs(t, 1)
	var packed bytes.Buffer
	w := must(zstd.NewWriter(&packed, zstd.WithWindowSize(64<<20), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1)))
	must(w.Write(encodeRecords(recordsAt(now))))
	if err := w.Flush(); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	must(validate(clientBatch(CodecZstd, recordsAt(now), withPayload(packed.Bytes()))))
}
