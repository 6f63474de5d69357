package protocol

import (
	"bytes"
	"errors"
	"slices"
	"testing"
)

type memoryFile struct{ *bytes.Reader }

func (memoryFile) Descriptor() (int, bool) { return 0, false }

type countedPin struct{ released *int }

func (p countedPin) Release() { *p.released++ }

func TestHeadersAreFoundWhereverSpansEnd(t *testing.T) {
	var data []byte
	var builder BatchBuilder
	for offset, size := range []int{0, 10, 2 * headerReadAhead, 1} {
		builder.Reset(BatchHeader{ProducerID: -1})
		builder.Add(0, nil, make([]byte, size))
		b := builder.Finish()
		b.SetBaseOffset(int64(offset))
		data = append(data, b...)
	}
	file := memoryFile{bytes.NewReader(data)}
	for cut := range len(data) {
		var offsets []int64
		spans := []Span{{Bytes: data[:cut/2]}, {File: file, Offset: int64(cut / 2), Length: cut - cut/2}, {Bytes: data[cut:]}}
		if err := EachHeader(spans, func(b Batch) { offsets = append(offsets, b.BaseOffset()) }); err != nil || !slices.Equal(offsets, []int64{0, 1, 2, 3}) {
			t.Fatalf("cut at %d: offsets %v, error %v", cut, offsets, err)
		}
	}
	if err := EachHeader([]Span{{Bytes: data[:len(data)-1]}}, func(Batch) {}); !errors.Is(err, ErrShortBatch) {
		t.Fatalf("a cut batch gave %v", err)
	}
}

func TestCutSpansReleasesWhatItDrops(t *testing.T) {
	released := 0
	pin := countedPin{&released}
	file := memoryFile{bytes.NewReader(nil)}
	kept := CutSpans([]Span{{Bytes: []byte("ab"), Pin: pin}, {Bytes: []byte("cde"), Pin: pin}, {File: file, Offset: 7, Length: 5, Pin: pin}, {Bytes: []byte("f"), Pin: pin}}, 3, 4)
	if len(kept) != 2 || string(kept[0].Bytes) != "de" || kept[1].Offset != 7 || kept[1].Length != 2 || released != 2 {
		t.Fatalf("kept %+v and released %d", kept, released)
	}
}
