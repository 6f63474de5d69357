package storage

import (
	"cmp"
	"errors"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

// replayTruncation cuts even a log that is offline. Otherwise the journal's later batches would be dropped or laid
// after those that they replaced, and a salvage would serve a deposed leader's records as committed.
func (l *Log) replayTruncation(end int64, record recorder) error {
	if err := l.truncate(end, record); l.offline == nil {
		return err
	}
	offline := l.offline
	l.damage = cmp.Or(l.damage, offline.Error())
	c, err := l.prepareCutAroundDamage(end)
	if err == nil {
		err = l.rewrite(func() (rewrite, error) {
			l.offline = nil
			defer func() { l.offline = offline }()
			return l.applyCutToFiles(c, record)
		})
	}
	return l.home().check(err)
}

// prepareCutAroundDamage trusts no index, and so leaves the last segment's empty. Damage that begins below end stays.
func (l *Log) prepareCutAroundDamage(end int64) (*cut, error) {
	last := l.segmentAt(end)
	c := &cut{end: end, rewrites: l.rewrites, from: l.snapshotAt(end), segment: l.segments[last], maxTimestamp: -1}
	err := errors.Join(c.producers.Restore(c.from.state), l.flushAll(), vfs.MkdirAll(l.store.fs, l.path("")))
	for i := l.segmentAt(c.from.offset); i <= last && err == nil; i++ {
		c.size, c.maxTimestamp = 0, -1
		err = l.walkSegment(i, func(b protocol.Batch) error {
			if b.BaseOffset() >= end {
				return nil
			}
			if b.LastOffset() >= c.from.offset {
				c.producers.Apply(b)
			}
			c.size, c.maxTimestamp = c.size+int64(len(b)), max(c.maxTimestamp, b.MaxTimestamp())
			return nil
		}, func(bad *BadRange) error {
			if bad.From < end {
				c.size = bad.Position + bad.Length
			}
			return nil
		})
	}
	if err != nil || c.size == 0 {
		return c, err
	}
	// The cut needs a file to shorten.
	return c, vfs.With(l.store.fs, l.path(c.segment.fileName(logFile)), vfs.Create, func(vfs.File) error { return nil })
}
