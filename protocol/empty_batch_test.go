package protocol

import (
	"bytes"
	"testing"
)

func TestEmptyBatchIsWhatCompactionLeaves(t *testing.T) {
	for _, timestampMs := range []int64{NoTimestamp, 0, 1234} {
		var builder BatchBuilder
		builder.Reset(BatchHeader{ProducerID: -1})
		builder.Add(timestampMs, nil, nil)
		want := must(builder.Finish().Filter(func(Record) bool { return false }, -1))
		if got := EmptyBatch(timestampMs); !bytes.Equal(got, want) {
			t.Errorf("at time %d it is %x, want %x", timestampMs, got, want)
		}
	}
}
