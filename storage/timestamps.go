package storage

import (
	"errors"

	"github.com/weirmq/weir/protocol"
)

// Found is a record that a lookup by time arrived at.
type Found struct {
	Offset, Timestamp int64
	LeaderEpoch       int32
}

// errStop ends a scan that has its answer.
var errStop = errors.New("stop")

func ignoreStop(err error) error {
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}

// OffsetForTime returns the first record before upto whose timestamp is at least ms.
func (l *Log) OffsetForTime(ms, upto int64) (found Found, ok bool, err error) {
	from, held, err := l.seekTime(ms)
	if err != nil {
		return Found{}, false, err
	}
	if held != nil {
		defer held.Release()
	}
	err = l.eachNewer(from, upto, &ms, func(f Found) error {
		found, ok = f, true
		return errStop
	})
	return found, ok, err
}

// seekTime returns an offset before which no timestamp is at least ms. Unless held is nil, it has the
// batches from there to the next index entry.
func (l *Log) seekTime(ms int64) (from int64, held *extent, err error) {
	var recentFrom int64
	err = l.withView(func() int {
		i := l.segmentAt(l.start)
		for i < len(l.segments)-1 && l.segments[i].maxTimestamp < ms {
			i++
		}
		recentFrom = l.recentFrom
		return i
	}, func(v *segmentView) error {
		end := v.size
		entry, n, err := v.search(func(e indexEntry) bool {
			if e.newestBefore >= ms {
				end = min(end, e.position)
			}
			return e.newestBefore < ms
		})
		if from = entry.lastOffset; err == nil && from < recentFrom {
			held = v.extentBetween(entry, n, end)
		}
		return err
	})
	return from, held, err
}

// MaxTimestamp returns the first record before upto with the greatest timestamp.
func (l *Log) MaxTimestamp(upto int64) (Found, bool, error) {
	newest := int64(protocol.NoTimestamp)
	entry, _, err := l.searchIndex(func() int {
		last := l.segmentAt(upto - 1)
		for _, s := range l.segments[min(l.segmentAt(l.start), last):last] {
			newest = max(newest, s.maxTimestamp)
		}
		return last
	}, func(e indexEntry) bool { return e.lastOffset < upto })
	if err != nil {
		return Found{}, false, err
	}
	newest = max(newest, entry.newestBefore)
	if found, ok, err := l.scanNewest(entry.lastOffset, upto, max(newest, 0)); err != nil || newest < 0 || ok && found.Timestamp > newest {
		return found, ok, err
	}
	if found, ok, err := l.OffsetForTime(newest, upto); ok || err != nil {
		return found, ok, err
	}
	// The record that the index remembers is before the log's start, or compacted away.
	return l.scanNewest(0, upto, 0)
}

// scanNewest returns the first record with the greatest timestamp, if that is at least ms.
func (l *Log) scanNewest(from, upto, ms int64) (found Found, ok bool, err error) {
	err = l.eachNewer(from, upto, &ms, func(f Found) error {
		if !ok || f.Timestamp > found.Timestamp {
			found, ok, ms = f, true, f.Timestamp
		}
		return nil
	})
	return found, ok, err
}

// eachNewer visits the records before upto, from the batch that holds from, whose timestamps are at
// least *ms, which each may raise.
func (l *Log) eachNewer(from, upto int64, ms *int64, each func(Found) error) error {
	bounds := l.Offsets()
	return ignoreStop(l.Scan(from, bounds.End, func(b protocol.Batch) error {
		if b.BaseOffset() >= upto {
			return errStop
		}
		if b.MaxTimestamp() < *ms {
			return nil
		}
		return b.EachRecord(func(r protocol.Record) error {
			if r.Timestamp < *ms || r.Offset < bounds.Start || r.Offset >= upto {
				return nil
			}
			return each(Found{r.Offset, r.Timestamp, b.LeaderEpoch()})
		})
	}))
}

// searchIndex finds the last entry that satisfies before, in the segment that pick chooses under the
// log's lock.
func (l *Log) searchIndex(pick func() int, before func(indexEntry) bool) (entry indexEntry, n int64, err error) {
	err = l.withView(pick, func(v *segmentView) (err error) {
		entry, n, err = v.search(before)
		return err
	})
	return entry, n, err
}

func (l *Log) withView(pick func() int, read func(*segmentView) error) error {
	l.files.RLock()
	defer l.files.RUnlock()
	l.mu.Lock()
	v, err := l.view(pick()), l.err()
	l.mu.Unlock()
	if err != nil {
		return err
	}
	return l.checkRead(read(v))
}
