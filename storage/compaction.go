package storage

import (
	"slices"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/storage/producers"
)

// Cleaned is how far compaction has come in one replica. It is saved with the next checkpoint;
// losing the latest value only repeats work.
type Cleaned struct {
	// Offset is where the dirty part starts. Below it, no record has a later one with its key below it too.
	Offset int64
	// NextHorizonMs is the earliest time at which a tombstone or marker may go, or 0 if there is none.
	NextHorizonMs int64
}

// Config returns the settings last given to SetConfig, or nil.
func (l *Log) Config() *config.Topic {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.config
}

// Cleaned returns compaction's progress.
func (l *Log) Cleaned() Cleaned {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Cleaned{max(l.cleaned.Offset, l.start), l.cleaned.NextHorizonMs}
}

// BeginCleaning returns the function with which a compaction pass records its progress. That does
// nothing if the log is truncated first.
func (l *Log) BeginCleaning() (finish func(Cleaned)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	rewrites := l.rewrites
	return func(progress Cleaned) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.rewrites == rewrites && l.err() == nil {
			l.cleaned = progress
			l.home().journal.touch(l)
		}
	}
}

// SealIf seals the active segment if it starts below offset or its first batch is older than
// timeMs, so that compaction can reach it.
func (l *Log) SealIf(offset, timeMs int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.active(); s.size > 0 && l.err() == nil && (s.base < offset || s.firstTimestamp < timeMs) {
		l.roll()
	}
}

// ForgetAborted drops the transactions with these abort markers, given in order, from the index.
// Call it once their records are gone and before their markers go: a consumer that is told of an
// aborted transaction skips its producer until it sees the marker.
func (l *Log) ForgetAborted(markers []int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.aborted = slices.DeleteFunc(l.aborted, func(a producers.Aborted) bool {
		_, found := slices.BinarySearch(markers, a.LastOffset)
		return found
	})
}
