package storage

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

// withBacklog returns a log whose batches are only in its files.
func withBacklog(m *machine, segmentBytes int64, sizes ...int) (*Log, []protocol.Batch) {
	l := m.create("t", m.topic(segmentBytes))
	var batches []protocol.Batch
	for _, size := range sizes {
		batches = append(batches, m.ack(l, size)...)
		m.store.Maintain()
	}
	m.restart()
	return m.find(l), batches
}

func joined(batches []protocol.Batch) []byte { return slices.Concat(batches...) }

// stream reads from an offset until the end or an error.
func stream(l *Log, from int64, maxBytes int) (data []byte, err error) {
	for end := l.Offsets().End; from < end && err == nil; {
		var spans []protocol.Span
		spans, from, err = l.Read(from, end, maxBytes, true, nil)
		data = append(data, drain(spans)...)
	}
	return data, err
}

func (m *machine) countSegmentReads() *int {
	reads := new(int)
	m.disk.SetFault(func(op vfs.Op, name string) error {
		if op == vfs.OpRead && name == firstSegment {
			*reads++
		}
		return nil
	})
	return reads
}

func TestReadsTakeExactlyTheBatchesThatFit(t *testing.T) {
	for seed := range uint64(10) {
		m := newMachine(t, seed)
		sizes := make([]int, 60)
		for i := range sizes {
			sizes[i] = m.random.IntN(60_000 >> m.random.IntN(8)) // some need a larger extent, or are too large for any
		}
		l, batches := withBacklog(m, 100_000, sizes...)
		for range 60 {
			from, room := m.random.IntN(len(batches)), m.random.IntN(90_000)
			upto, end := from+m.random.IntN(len(batches)-from+1), from
			for end < upto && len(joined(batches[from:end+1])) <= room {
				end++
			}
			spans, next, err := l.Read(int64(from), int64(upto), room, false, nil)
			if m.ok(err); next != int64(end) || !bytes.Equal(drain(spans), joined(batches[from:end])) {
				t.Fatalf("%d bytes of offsets %d to %d gave other batches than those up to %d", room, from, upto, end)
			}
			if m.random.IntN(5) == 0 {
				m.now = m.now.Add(abandonedAfter)
			}
		}
		if m.pass(releaseAfterPause); m.store.reads.room != m.limits.ReadBytes {
			t.Fatalf("an idle read cache has room for %d bytes", m.store.reads.room)
		}
	}
}

func TestReadersOfOneRangeShareEachLoad(t *testing.T) {
	m := newMachine(t, 1)
	l, batches := withBacklog(m, 1<<20, slices.Repeat([]int{930}, 160)...)
	reads := m.countSegmentReads()
	for from := int64(0); from < 160; from += 8 {
		for range 20 {
			spans, _, err := l.Read(from, 160, 8*len(batches[0]), true, nil)
			if m.ok(err); !bytes.Equal(drain(spans), joined(batches[from:from+8])) {
				t.Fatalf("wrong batches at %d", from)
			}
		}
	}
	// The batches fill thirteen extents, and opening the file for one counts as a read.
	if *reads > 2*13+2 {
		t.Fatalf("400 fetches read the file %d times", *reads)
	}
}

func TestOneReaderNeedsFewExtents(t *testing.T) {
	m := newMachine(t, 1)
	l, batches := withBacklog(m, 1<<20, slices.Repeat([]int{930}, 160)...)
	for pass := range 2 {
		if !bytes.Equal(must(stream(l, 0, 8000)), joined(batches)) || len(m.store.reads.extents) > 3 {
			t.Fatalf("in pass %d the batches are wrong, or took %d extents", pass, len(m.store.reads.extents))
		}
	}
}

func TestUnsentSpansKeepTheirBytesAndBoundedMemory(t *testing.T) {
	m := newMachine(t, 1)
	l, batches := withBacklog(m, 1<<20, slices.Repeat([]int{5000}, 60)...)
	var unsent []protocol.Span
	for from := int64(0); from < 60; {
		var err error
		unsent, from, err = l.Read(from, 60, 12_000, true, unsent)
		m.ok(err)
		m.pass(releaseAfterPause)
	}
	if held := int64(len(m.store.reads.extents)) * m.limits.ChunkBytes; held != m.limits.ReadBytes {
		t.Fatalf("the extents take %d bytes", held)
	}
	if !bytes.Equal(must(stream(l, 0, 12_000)), joined(batches)) || !bytes.Equal(drain(unsent), joined(batches)) {
		t.Fatal("the batches are wrong")
	}
}

func TestAnExtentDoesNotOutliveATruncation(t *testing.T) {
	m := newMachine(t, 1)
	l, batches := withBacklog(m, 1<<20, slices.Repeat([]int{930}, 12)...)
	must(stream(l, 0, 8000))
	m.ok(l.Truncate(5))
	batches = append(batches[:5], m.ack(l, slices.Repeat([]int{930}, 7)...)...)
	m.ok(m.store.Checkpoint())
	m.store.dirs[0].evict(0)
	if !bytes.Equal(must(stream(l, 0, 8000)), joined(batches)) {
		t.Fatal("the batches from before the truncation were served")
	}
}

func TestAStreamStopsAtDamage(t *testing.T) {
	for damaged := range 40 {
		m := newMachine(t, 1)
		l, batches := withBacklog(m, 1<<20, slices.Repeat([]int{930}, 40)...)
		// Among these bytes are the base offset, the length, the epoch and the records.
		m.flip(firstSegment, int64(len(joined(batches[:damaged]))+[]int{7, 11, 15, 500}[damaged%4]))
		data, err := stream(l, 0, 8000)
		if bad, ok := errors.AsType[*BadRange](err); !ok || bad.From != int64(damaged) || !bytes.Equal(data, joined(batches[:damaged])) {
			t.Fatalf("with batch %d damaged, %d bytes came, and then %v", damaged, len(data), err)
		}
	}
}

func TestStreamsAtOnceWithReadAhead(t *testing.T) {
	m := newMachine(t, 1)
	l, batches := withBacklog(m, 100_000, slices.Repeat([]int{930, 4000}, 100)...)
	ctx, stop := context.WithCancel(t.Context())
	var running, readers sync.WaitGroup
	running.Go(func() { m.store.Run(ctx) })
	for i := range 8 {
		readers.Go(func() {
			for range 5 {
				if data, err := stream(l, int64(i), 3000*(i+1)); err != nil || !bytes.Equal(data, joined(batches[i:])) {
					t.Errorf("reader %d got %d bytes: %v", i, len(data), err)
				}
			}
		})
	}
	readers.Wait()
	stop()
	running.Wait()
	if m.ok(m.store.Close()); m.disk.OpenFiles() != 0 {
		t.Fatalf("%d files are still open", m.disk.OpenFiles())
	}
}

func TestALookupByTimeReadsTheSegmentOnce(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1<<20))
	start := m.now.UnixMilli()
	for range 100 {
		m.ack(l, 930)
		m.now = m.now.Add(time.Millisecond)
	}
	m.restart()
	l = m.find(l)
	must(stream(l, 99, 0)) // which opens the file
	reads := m.countSegmentReads()
	for i := range int64(100) {
		want := i * 37 % 100
		*reads = 0
		found, ok, err := l.OffsetForTime(start+want, 100)
		if m.ok(err); !ok || found.Offset != want || *reads > 2 { // One is the opening for a direct read.
			t.Fatalf("looking for offset %d gave %+v in %d reads", want, found, *reads)
		}
	}
}

func TestOnlyASecondReaderOfASlowDiskFillsThePageCache(t *testing.T) {
	for took, slow := range map[time.Duration]bool{time.Microsecond: false, time.Millisecond: true} {
		m := newMachine(t, 1)
		l, _ := withBacklog(m, 1<<20, slices.Repeat([]int{5000}, 80)...)
		m.disk.SetFault(func(vfs.Op, string) error {
			m.now = m.now.Add(took)
			return nil
		})
		for _, want := range []bool{false, slow} {
			must(stream(l, 0, 12_000))
			if got := slices.ContainsFunc(m.store.reads.extents, func(e *extent) bool { return e.cacheable }); got != want {
				t.Fatalf("at %v a read, the page cache is used: %v", took, got)
			}
		}
	}
}
