package storage

import (
	"fmt"
	"path/filepath"
	"sort"

	"github.com/weirmq/weir/protocol"
)

// segment is one file of batches. It covers the offsets from base to the next segment's base, and
// may have gaps. A segment without bytes has no file. The log's lock guards it.
//
// Invariant: checkpointed <= written <= size. The bytes from written on are only in the tail.
type segment struct {
	base         int64
	size         int64
	written      int64
	maxTimestamp int64
	// firstTimestamp starts the clock of segment.ms. untimedMs is when the last batch without a
	// timestamp arrived, which is all that retention has to go by for those.
	firstTimestamp, untimedMs int64
	version                   int64 // rises each time the file is replaced
	// bad is the damage found since the node started. It is replaced, never changed.
	bad []*BadRange

	// The index is the first indexed entries of the index file, then entries.
	indexed   int64
	entries   []indexEntry
	spilling  int   // how many of entries a flush is writing to the file
	indexedAt int64 // the position of the last entry

	// How much of each file was synced for the last checkpoint; guarded by dir.io. checkpointed is
	// rewrittenTail if the last block has been written again since.
	checkpointed, checkpointedIndex int64
}

const rewrittenTail = -1

func newSegment(base int64) *segment {
	return &segment{base: base, maxTimestamp: protocol.NoTimestamp}
}

func (s *segment) fileName(kind fileKind) string { return fmt.Sprintf("%020d%s", s.base, kind) }

// swapName is the name of this version of the segment until it replaces the one before.
func (s *segment) swapName() string { return fmt.Sprintf("%020d.%d%s", s.base, s.version, swapFile) }

// add accounts for a batch at the end of the segment. timeMs stands in for a missing timestamp.
func (s *segment) add(b protocol.Batch, timeMs int64) {
	if s.size == 0 {
		s.firstTimestamp = timeMs
	}
	if b.MaxTimestamp() < 0 {
		s.untimedMs = timeMs
	}
	if s.size-s.indexedAt >= indexInterval {
		s.entries = append(s.entries, indexEntry{b.LastOffset(), s.size, s.maxTimestamp})
		s.indexedAt = s.size
	}
	s.size += int64(b.Size())
	s.maxTimestamp = max(s.maxTimestamp, b.MaxTimestamp())
}

// newestMs is the time that retention counts the segment's age from.
func (s *segment) newestMs() int64 { return max(s.maxTimestamp, s.untimedMs) }

func (l *Log) active() *segment { return l.segments[len(l.segments)-1] }

// segmentAt returns the index of the segment that covers offset, or of the first.
func (l *Log) segmentAt(offset int64) int {
	return max(0, sort.Search(len(l.segments), func(i int) bool { return l.segments[i].base > offset })-1)
}

// segmentEnd returns the offset after those that the ith segment covers.
func (l *Log) segmentEnd(i int) int64 {
	if i+1 < len(l.segments) {
		return l.segments[i+1].base
	}
	return l.end
}

// segmentView is a segment as it was at one moment. It can be read without the log's lock, for as
// long as Log.files is held.
type segmentView struct {
	segment
	end       int64 // no batch in the file reaches it
	committed int64 // the high watermark
	epochs    epochHistory
	rewrites  int64
	origin    *segment
	log       *Log
}

func (l *Log) view(i int) *segmentView {
	s, end := l.segments[i], min(l.segmentEnd(i), l.flushedEnd())
	return &segmentView{end: end, committed: l.highWatermark, epochs: l.epochs.around(s.base, end), rewrites: l.rewrites, origin: s, log: l, segment: segment{
		base: s.base, size: s.size, written: s.written, maxTimestamp: s.maxTimestamp, untimedMs: s.untimedMs,
		version: s.version, indexed: s.indexed, entries: s.entries, bad: s.bad,
	}}
}

// current reports, under the log's lock, whether the segment's bytes are still those that v saw.
func (v *segmentView) current() bool {
	return v.log.rewrites == v.rewrites && v.log.segments[v.log.segmentAt(v.base)] == v.origin
}

// flushedEnd returns an offset that the batches in files end at or before, and all others after.
func (l *Log) flushedEnd() int64 {
	if l.flushed > 0 {
		return l.recent[l.flushed-1].lastOffset + 1
	}
	return l.recentFrom
}

func (v *segmentView) open(kind fileKind) (*openFile, error) { return v.log.open(v.origin, kind, 0) }

// path returns where a file of the log is. With no name, it is the log's directory.
func (l *Log) path(name string) string { return filepath.Join(l.home().path, l.name.String(), name) }
