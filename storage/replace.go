package storage

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

// Segment describes a sealed segment.
type Segment struct {
	Base, End      int64 // the offsets it covers
	Size           int64
	FirstTimestamp int64 // the greatest timestamp of its first batch
	MaxTimestamp   int64
}

// Sealed returns the segments that take no more appends and end at or below the high watermark.
func (l *Log) Sealed() (sealed []Segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := l.segmentAt(l.start); i+1 < len(l.segments) && l.segmentEnd(i) <= l.highWatermark; i++ {
		s := l.segments[i]
		sealed = append(sealed, Segment{s.base, l.segmentEnd(i), s.size, s.firstTimestamp, s.newestMs()})
	}
	return sealed
}

// replacement is a segment being written to take the place of some sealed ones.
type replacement struct {
	log      *Log
	dir      *dir
	old      []*segment
	oldBytes int64
	end      int64
	rewrites int64
	segment  *segment
	next     int64 // the least offset that the next batch may have
	file     vfs.File
	out      *bufio.Writer
}

// Replace swaps the sealed segments that cover exactly [base, end) for one that holds the batches
// which fill writes, in order. After a crash the log has either all the old segments or the new one.
// fill runs with no lock held and may scan the log.
func (l *Log) Replace(base, end int64, fill func(write func(protocol.Batch) error) error) error {
	if end > l.Offsets().HighWatermark {
		return cmp.Or(l.Err(), ErrChanged)
	}
	return l.replace(base, end, fill)
}

func (l *Log) replace(base, end int64, fill func(write func(protocol.Batch) error) error) error {
	r := &replacement{log: l, dir: l.home(), end: end, next: base}
	if err := r.begin(base); err != nil {
		return err
	}
	err := fill(r.write)
	if err == nil {
		err = r.dir.check(errors.Join(r.out.Flush(), r.file.Sync()))
	}
	if err = cmp.Or(err, r.dir.check(r.file.Close())); err == nil {
		err = r.commit()
	}
	return cmp.Or(err, r.cleanUp(err == nil && r.segment.size > 0))
}

// onFiles runs an operation on the log's directory, unless its name may have passed to another log.
func (r *replacement) onFiles(operation func() error) error {
	refusal := ErrChanged
	err := r.dir.exclusively(func() error {
		r.log.mu.Lock()
		gone := r.log.removal != nil || r.log.home() != r.dir
		r.log.mu.Unlock()
		if gone {
			return nil
		}
		refusal = nil
		return operation()
	})
	return cmp.Or(err, refusal)
}

func (r *replacement) begin(base int64) error {
	if err := r.claim(base); err != nil {
		return err
	}
	l := r.log
	err := r.onFiles(func() (err error) {
		// The old segments, and so the log's directory, may so far be only in the tail.
		if err := r.dir.flushAll(); err != nil {
			return err
		}
		if err := vfs.MkdirAll(r.dir.fs, l.path("")); err != nil {
			return err
		}
		r.file, err = r.dir.fs.Open(l.path(r.segment.swapName()), vfs.Create|vfs.Empty)
		return err
	})
	if err != nil {
		return cmp.Or(err, r.cleanUp(true))
	}
	r.out = bufio.NewWriterSize(io.NewOffsetWriter(r.file, 0), int(min(r.oldBytes, 256<<10)))
	return nil
}

func (r *replacement) claim(base int64) error {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	first, after := l.segmentAt(base), l.segmentAt(r.end)
	if err := l.err(); err != nil {
		return err
	}
	if l.replacing || first >= after || l.segments[first].base != base || l.segments[after].base != r.end {
		return ErrChanged
	}
	l.replacing, r.rewrites, r.old = true, l.rewrites, slices.Clone(l.segments[first:after])
	r.oldBytes, r.segment = totalSize(r.old), newSegment(base)
	r.segment.version = r.old[0].version + 1
	return nil
}

func (r *replacement) write(b protocol.Batch) error {
	if b.BaseOffset() < r.next || b.NextOffset() > r.end {
		return fmt.Errorf("a batch of offsets %d to %d is outside what is left to replace, %d to %d", b.BaseOffset(), b.LastOffset(), r.next, r.end-1)
	}
	if err := r.dir.reserve(int64(len(b)), forCompaction); err != nil {
		return err
	}
	timeMs := b.MaxTimestamp()
	if timeMs < 0 {
		timeMs = r.old[len(r.old)-1].firstTimestamp
	}
	r.segment.add(b, timeMs)
	r.next = b.NextOffset()
	_, err := r.out.Write(b)
	return r.dir.check(err)
}

func (r *replacement) commit() error {
	l, s := r.log, r.segment
	if err := r.onFiles(func() error { return r.dir.fs.SyncDir(l.path("")) }); err != nil {
		return err
	}
	return l.rewrite(func() (rewrite, error) {
		first := l.segmentAt(s.base)
		if l.err() != nil || l.home() != r.dir || l.rewrites != r.rewrites || l.segments[first] != r.old[0] {
			return rewrite{}, cmp.Or(l.err(), ErrChanged)
		}
		for _, old := range r.old {
			s.untimedMs = max(s.untimedMs, old.untimedMs)
		}
		s.written, s.checkpointed = s.size, s.size
		l.segments = slices.Concat(l.segments[:first], []*segment{s}, l.segments[first+len(r.old):])
		l.forgetRecent(l.recentAt(r.end), r.end)
		if s.size == 0 {
			return rewrite{removed: r.old}, nil
		}
		return rewrite{removed: r.old, swapped: s}, nil
	})
}

// cleanUp removes the swap file unless it has been renamed, and lets the next replacement begin.
func (r *replacement) cleanUp(renamed bool) (err error) {
	l := r.log
	if !renamed {
		err = r.onFiles(func() error { return vfs.IgnoreMissing(r.dir.fs.Remove(l.path(r.segment.swapName()))) })
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replacing = false
	return err
}
