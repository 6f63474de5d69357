package storage

import (
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
)

// Log is one replica of one partition. Its methods may be called concurrently.
type Log struct {
	store *Store
	dir   atomic.Pointer[dir] // changes under every lock, of the log and of both directories
	owner atomic.Pointer[any]
	label

	// files is held for reading from when a reader picks a segment until it has opened the file, and
	// for writing while files are cut, replaced or removed.
	files sync.RWMutex

	mu      sync.Mutex
	config  *config.Topic // nil after recovery, until SetConfig
	offline error         // the log is damaged or removed
	// incarnation names this replica in its directory's journal and checkpoint. It is never reused.
	incarnation int64
	position    int64 // the state below includes the journal's records up to here
	// Invariant: start <= highWatermark <= end, and synced <= end.
	start, highWatermark, synced, end int64
	rewrites                          int64      // counts truncations, which void what was learned before them
	cuts                              int64      // those of the rewrites that moved the end back, and so void a commit under way
	segments                          []*segment // never empty; the last takes appends

	// recent holds every batch whose last offset is at least recentFrom. Its first flushed are in
	// segment files, and its first claimed are there or on their way.
	recent           []batchRef
	recentFrom       int64
	flushed, claimed int

	epochs    epochHistory
	producers producers.State
	// producerCount follows producers.Len, for those who hold no lock.
	producerCount atomic.Int64
	snapshots     []snapshot
	aborted       []producers.Aborted // by last offset
	cleaned       Cleaned

	marks   journalMarks
	listed  bool   // in dir.cached; guarded by dir.io
	removal *grave // set once the log is deleted or set aside
	// damage keeps a log offline across restarts once recovery has written around lost data, which hides the loss.
	damage    string
	replacing bool
	leaving   bool // recovery found that a move was about to end
}

// label is what a log is called.
type label struct {
	id   protocol.PartitionID
	name protocol.TopicPartition
	// serial decides between two directories that both hold the partition after a crash: the
	// greater is the later.
	serial int64
}

// batchRef is a batch in the tail.
type batchRef struct {
	position, lastOffset, size int64
}

// Offsets are a log's boundaries. Each but Start is the offset after what it describes.
type Offsets struct {
	Start         int64
	LastStable    int64
	HighWatermark int64
	Synced        int64
	End           int64
}

func newLog(d *dir, label label) *Log {
	l := &Log{store: d.store, label: label}
	l.dir.Store(d)
	l.restartAt(0)
	return l
}

// restartAt makes l an empty log that continues at offset.
func (l *Log) restartAt(offset int64) {
	l.start, l.highWatermark, l.synced, l.end = offset, offset, offset, offset
	l.segments = []*segment{newSegment(offset)}
	l.epochs, l.producers, l.snapshots, l.aborted, l.cleaned = nil, producers.State{}, nil, nil, Cleaned{}
	l.dropRecent()
}

// dropRecent sends all reads to the files.
func (l *Log) dropRecent() { l.recent, l.recentFrom, l.flushed, l.claimed = nil, l.end, 0, 0 }

// recentAt returns the index of the first recent batch whose last offset is at least offset.
func (l *Log) recentAt(offset int64) int {
	low, high := 0, len(l.recent)
	for low < high {
		if middle := (low + high) / 2; l.recent[middle].lastOffset < offset {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

func (l *Log) home() *dir { return l.dir.Load() }

// ID returns the partition's topic ID and index.
func (l *Log) ID() protocol.PartitionID { return l.id }

// Name returns the partition's topic name and index.
func (l *Log) Name() protocol.TopicPartition { return l.name }

// Dir returns the log directory that holds the log.
func (l *Log) Dir() string { return l.home().path }

// SetOwner attaches a value for the store's callbacks to find.
func (l *Log) SetOwner(owner any) { l.owner.Store(&owner) }

// Owner returns the value given to SetOwner, or nil.
func (l *Log) Owner() any {
	if owner := l.owner.Load(); owner != nil {
		return *owner
	}
	return nil
}

// SetConfig changes the topic's settings. A recovered log loses nothing to retention until it has some.
func (l *Log) SetConfig(c *config.Topic) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.config = c
	l.home().journal.stir(l)
	l.store.compacted.update(l)
}

// Size returns the bytes in the log's segments.
func (l *Log) Size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return totalSize(l.segments)
}

func totalSize(segments []*segment) (size int64) {
	for _, s := range segments {
		size += s.size
	}
	return size
}

// Err returns why the log is offline, or nil.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err()
}

func (l *Log) err() error {
	if l.offline != nil {
		return l.offline
	}
	return l.home().err()
}

// Damaged reports whether the log is offline for the state of its own files, in a directory that works.
// One that may have moved to a directory which is offline is not damaged, and must not be replaced.
func (l *Log) Damaged() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.offline != nil && l.removal == nil && !l.leaving && l.home().err() == nil
}

// takeOffline fails this log alone.
func (l *Log) takeOffline(cause error) {
	if l.offline == nil {
		l.offline = protocol.Errorf(kerr.KafkaStorageError, "partition %s is offline: %v", l.name, cause)
		l.store.logger.Error("partition is offline", zap.Stringer("partition", l.name), zap.Error(cause))
		l.home().report(failureReport{l, l.offline})
	}
}

// Offsets returns the log's boundaries at one moment.
func (l *Log) Offsets() Offsets {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Offsets{l.start, l.lastStable(), l.highWatermark, l.synced, l.end}
}

func (l *Log) lastStable() int64 {
	if first, ok := l.producers.FirstUnstable(l.highWatermark); ok {
		return max(l.start, min(first, l.highWatermark))
	}
	return l.highWatermark
}

// SetHighWatermark raises the high watermark, at most to the end of the log, and reports whether it rose.
// It stands still in a log that is offline. Only truncation lowers it.
func (l *Log) SetHighWatermark(offset int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset = min(offset, l.end); offset <= l.highWatermark || l.err() != nil {
		return false
	}
	l.highWatermark = offset
	l.recordOffset(recordWatermark, offset, lazily, -1)
	return true
}

// AdvanceStart gives up the records before offset, which may not be above the high watermark.
func (l *Log) AdvanceStart(offset int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.err(); err != nil {
		return err
	}
	if offset > l.highWatermark {
		return protocol.Errorf(kerr.OffsetOutOfRange, "offset %d is above the high watermark of %s, %d", offset, l.name, l.highWatermark)
	}
	l.advanceStart(offset)
	return nil
}

func (l *Log) advanceStart(offset int64) {
	if offset <= l.start {
		return
	}
	l.start = offset
	l.recordOffset(recordStart, offset, synced, -1)
	if l.segmentAt(offset) > 0 {
		l.home().wantCheckpoint()
	}
}

func (l *Log) recordOffset(kind recordKind, offset int64, u urgency, end int64) {
	var payload [8]byte
	le.PutUint64(payload[:], uint64(offset))
	l.home().journal.add(l, kind, payload[:], u, end)
}

// Flush has done called from the commit that makes every earlier change to l durable.
func (l *Log) Flush(done func(error)) { l.home().journal.await(done) }
