package storage

import (
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/protocol"
)

// headroomOf returns what producers leave free of a disk.
func headroomOf(totalBytes int64) int64 { return min(totalBytes/8, 1<<30) }

// RoomForRecords returns how many more bytes the directory takes from producers.
func (i DirInfo) RoomForRecords() int64 { return max(i.UsableBytes-headroomOf(i.TotalBytes), 0) }

// restraint is how much of the headroom a kind of write leaves free, in sixteenths. The more a write
// is needed to get out of a full disk, the further it may go. Checkpoints and an embedded etcd have the rest.
type restraint int64

const (
	forRecords    restraint = 16
	forGroups     restraint = 12 // offset commits and membership
	forCompaction restraint = 7
	forEndings    restraint = 5 // markers and the transaction log
	// followerSlack lets a follower take what a leader with the same disk has just accepted.
	followerSlack restraint = 1
)

// space is counted rather than allocated, so that an append touches no file.
type space struct {
	free     atomic.Int64 // less what is not yet in the segments
	headroom atomic.Int64
	refusing atomic.Bool
}

func (s *space) take(n int64, r restraint) bool {
	floor := s.headroom.Load() * int64(r) / int64(forRecords)
	for free := s.free.Load(); free-n >= floor; free = s.free.Load() {
		if s.free.CompareAndSwap(free, free-n) {
			return true
		}
	}
	return false
}

func (l *Log) restraintFor(b protocol.Batch) restraint {
	switch {
	case b.IsControl() || l.name.Topic == protocol.TransactionsTopic:
		return forEndings
	case protocol.IsInternalTopic(l.name.Topic):
		return forGroups
	}
	return forRecords
}

// reserve sets aside room in the segments for n more bytes, or refuses them.
func (d *dir) reserve(n int64, r restraint) error {
	if d.space.take(n, r) {
		return nil
	}
	if err := d.check(d.measureRoom()); err != nil || d.space.take(n, r) {
		return err
	}
	if !d.space.refusing.Swap(true) {
		d.store.logger.Warn("log directory is almost full, and refuses writes until there is room: free some space or shorten retention",
			zap.String("dir", d.path), zap.Int64("free_bytes", d.space.free.Load()))
	}
	return protocol.Errorf(kerr.KafkaStorageError, "log directory %s is almost full: free some space or shorten retention", d.path)
}

func (d *dir) measureRoom() error {
	flushed := d.flushed.Load()
	total, free, err := d.fs.Space(d.path)
	_, position := d.journal.positions()
	headroom, free := headroomOf(total), free-(position-flushed)
	d.space.headroom.Store(headroom)
	d.space.free.Store(free)
	if free > headroom+headroom/4 && d.space.refusing.CompareAndSwap(true, false) {
		d.store.logger.Info("log directory has room again", zap.String("dir", d.path), zap.Int64("free_bytes", free))
	}
	return err
}

// Full reports whether a directory that works has refused a write, and has not had room since.
func (s *Store) Full() bool {
	return slices.ContainsFunc(s.dirs, func(d *dir) bool { return d.space.refusing.Load() && d.err() == nil })
}
