package storage

import (
	"sort"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
)

// AbortedIn returns the aborted transactions that overlap [from, upto), in the order they ended.
func (l *Log) AbortedIn(from, upto int64) (overlapping []producers.Aborted) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.aborted[l.abortedBefore(from):] {
		if a.FirstOffset < upto {
			overlapping = append(overlapping, a)
		}
		if a.LastStable >= upto {
			break
		}
	}
	return overlapping
}

// AbortedInRead is AbortedIn for batches that Read has returned. Retention may have deleted them since,
// along with the record of their aborts: that is OFFSET_OUT_OF_RANGE, as a later read would have been.
func (l *Log) AbortedInRead(from, upto int64) ([]producers.Aborted, error) {
	aborted := l.AbortedIn(from, upto)
	l.mu.Lock()
	defer l.mu.Unlock()
	return aborted, l.checkRange(&reading{next: from, belowStart: true})
}

// IsAborted reports whether b belongs to an aborted transaction.
func (l *Log) IsAborted(b protocol.Batch) bool {
	return producers.IsAborted(b, l.AbortedIn(b.BaseOffset(), b.NextOffset()))
}

// abortedBefore counts the transactions whose abort marker is before offset.
func (l *Log) abortedBefore(offset int64) int {
	return sort.Search(len(l.aborted), func(i int) bool { return l.aborted[i].LastOffset >= offset })
}

// BeginVerification returns the guard with which to append a transaction's first batch, or zero if
// the transaction is already open here.
func (l *Log) BeginVerification(c producers.Claim) (producers.Guard, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.countProducers()
	return l.producers.BeginVerification(c, l.store.nowMs())
}

// Producers lists the producers that the log has state for.
func (l *Log) Producers() []producers.Producer {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.Active()
}
