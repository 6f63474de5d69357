package storage

import (
	"bytes"
	"slices"
	"testing"
)

func TestLargeBatchesReachTheirSegmentWithoutAnotherCopy(t *testing.T) {
	eachSeed(t, func(m *machine) {
		logs := []*Log{m.create("t", m.topic(1<<30)), m.create("u", m.topic(1<<30))}
		var want []byte
		const large = 5
		for range large {
			m.add(logs[1], m.random.IntN(2*blockSize))
			want = append(want, slices.Concat(m.add(logs[0], m.random.IntN(100), 3*blockSize+m.random.IntN(blockSize))...)...)
		}
		want = want[:alignDown(int64(len(want)))]
		source, staging := batchSource{tail: logs[0].home().journal.tail, refs: logs[0].recent}, bytes.Repeat([]byte{1}, len(want))
		pieces := source.gather(nil, staging, int64(len(want)))
		if !bytes.Equal(slices.Concat(pieces...), want) {
			t.Fatal("the pieces are not the batches")
		}
		if staged := len(bytes.TrimRight(staging, "\x01")); staged > 2*large*blockSize {
			t.Fatalf("%d of %d bytes were copied, which is more than the blocks where batches meet", staged, len(want))
		}
	})
}
