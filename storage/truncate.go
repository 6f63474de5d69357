package storage

import (
	"errors"
	"slices"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
)

// recorder puts a change in the journal. During replay it is there already.
type recorder func(kind recordKind, offset int64)

func (l *Log) recordRewrite(kind recordKind, offset int64) {
	l.recordOffset(kind, offset, synced, offset)
}

// Truncate removes every batch that has an offset at or after end. If that reaches below the start
// of the log, the log is emptied and continues at end.
func (l *Log) Truncate(end int64) error {
	l.mu.Lock()
	start, logEnd, err := l.start, l.end, l.err()
	if end >= logEnd {
		l.epochs.cutFrom(logEnd)
	}
	l.mu.Unlock()
	switch {
	case err != nil || end >= logEnd:
		return err
	case end < start:
		return l.Reset(end)
	}
	err = l.scan(reading{next: end, upto: logEnd, belowStart: true}, func(first protocol.Batch) error {
		end = min(end, first.BaseOffset())
		return errStop
	})
	if err := ignoreStop(err); err != nil {
		return err
	}
	return l.truncate(end, l.recordRewrite)
}

// cut is a log as it will be after a truncation. It is worked out without the log's lock, since that
// reads files.
type cut struct {
	end          int64
	rewrites     int64
	from         snapshot
	producers    producers.State
	segment      *segment // the last that stays
	size         int64
	maxTimestamp int64
	lastEntry    indexEntry
	entries      int64
}

// truncate cuts the log at end, which is not inside a batch.
func (l *Log) truncate(end int64, record recorder) error {
	for {
		c, err := l.prepareCut(end)
		if err != nil {
			return err
		}
		// Batches that no flush has claimed are in no file, so the journal alone can take them back.
		l.mu.Lock()
		inTail := end >= l.recentFrom && l.recentAt(end) >= l.claimed
		if inTail {
			_, err = l.applyCut(c, record)
		}
		l.mu.Unlock()
		if !inTail {
			err = l.rewrite(func() (rewrite, error) { return l.applyCutToFiles(c, record) })
		}
		if !errors.Is(err, ErrChanged) {
			return err
		}
	}
}

func (l *Log) prepareCut(end int64) (c *cut, err error) {
	c = &cut{end: end}
	c.lastEntry, c.entries, err = l.searchIndex(func() int {
		i := l.segmentAt(end)
		c.rewrites, c.from, c.segment = l.rewrites, l.snapshotAt(end), l.segments[i]
		return i
	}, func(e indexEntry) bool { return e.lastOffset < end })
	if err != nil {
		return nil, err
	}
	if err := c.producers.Restore(c.from.state); err != nil {
		return nil, err
	}
	c.size, c.maxTimestamp = c.lastEntry.position, c.lastEntry.newestBefore
	return c, l.scan(reading{next: min(c.from.offset, c.lastEntry.lastOffset), upto: end, belowStart: true}, func(b protocol.Batch) error {
		if b.LastOffset() >= c.from.offset {
			c.producers.Apply(b)
		}
		if b.LastOffset() >= c.lastEntry.lastOffset {
			c.size, c.maxTimestamp = c.size+int64(len(b)), max(c.maxTimestamp, b.MaxTimestamp())
		}
		return nil
	})
}

func (l *Log) applyCutToFiles(c *cut, record recorder) (rewrite, error) {
	r, err := l.applyCut(c, record)
	if err == nil {
		last := l.active()
		last.checkpointed, last.checkpointedIndex = min(last.checkpointed, last.size), min(last.checkpointedIndex, last.indexed)
	}
	return r, err
}

func (l *Log) applyCut(c *cut, record recorder) (r rewrite, err error) {
	if err := l.err(); err != nil {
		return r, err
	}
	i := l.segmentAt(c.end)
	s := l.segments[i]
	switch {
	case c.end > l.end:
		return r, nil
	case c.rewrites != l.rewrites || c.segment != s || c.from.offset < l.segments[0].base:
		return r, ErrChanged
	}
	l.rewrites, l.cuts = l.rewrites+1, l.cuts+1
	record(recordTruncate, c.end)
	r.removed, l.segments = l.segments[i+1:], slices.Clone(l.segments[:i+1])
	if c.size == 0 {
		r.removed, l.segments[i] = append(r.removed, s), newSegment(min(s.base, c.end))
	} else {
		if c.size < s.written {
			s.forgetBad(c.size, s.written)
			r.cut, s.written = s, c.size
		}
		s.size, s.maxTimestamp, s.indexedAt = c.size, c.maxTimestamp, c.lastEntry.position
		if c.entries < s.indexed { // never in the tail alone, when a flush may be reading the field
			s.indexed = c.entries
		}
		s.entries = slices.Clone(s.entries[:c.entries-s.indexed]) // views may share the old array
	}
	kept := l.recentAt(c.end)
	l.recent, l.flushed, l.claimed = l.recent[:kept], min(l.flushed, kept), min(l.claimed, kept)
	l.end = c.end
	l.start, l.highWatermark, l.synced, l.recentFrom = min(l.start, l.end), min(l.highWatermark, l.end), min(l.synced, l.end), min(l.recentFrom, l.end)
	l.cleaned.Offset = min(l.cleaned.Offset, l.end)
	l.epochs.cutFrom(l.end)
	l.aborted = l.aborted[:l.abortedBefore(l.end)]
	l.snapshots = slices.DeleteFunc(l.snapshots, func(s snapshot) bool { return s.offset > l.end })
	l.producers = c.producers
	return r, nil
}

// Reset drops all that the log holds and has it continue at start. That ends any damage.
func (l *Log) Reset(start int64) error { return l.reset(start, l.recordRewrite) }

func (l *Log) reset(start int64, record recorder) error {
	for {
		err := l.rewrite(func() (rewrite, error) {
			removed := l.segments
			l.rewrites, l.cuts = l.rewrites+1, l.cuts+1
			record(recordReset, start)
			l.restartAt(start)
			l.offline, l.damage = nil, ""
			return rewrite{removed: removed}, nil
		})
		if !errors.Is(err, ErrChanged) {
			return err
		}
	}
}
