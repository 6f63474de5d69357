package storage

import (
	"errors"
	"slices"

	"github.com/weirmq/weir/async"
)

// syncAllAbove is the number of files beyond which one sync of the filesystem is cheaper than a sync
// of each, although it also waits for other programs' writes.
const syncAllAbove = 128

// saving is a set of log states on their way to the checkpoint file.
type saving struct {
	frame frameBuilder
	logs  []savedLog
}

type savedLog struct {
	log *Log
	// segments are those in the state that may have unsynced bytes. The files of obsolete ones go once
	// the state is durable.
	segments, obsolete []*segment
}

// capture encodes l, whose lock the caller holds and whose batches a flush has just claimed.
func (s *saving) capture(l *Log) {
	if l.removal != nil {
		return // its grave is what gets saved
	}
	saved := savedLog{log: l, obsolete: l.dropExpiredSegments()}
	for _, seg := range l.segments {
		if seg.size != seg.checkpointed || seg.indexed != seg.checkpointedIndex {
			saved.segments = append(saved.segments, seg)
		}
	}
	s.frame.add(recordState, l.incarnation, l.appendState)
	s.logs = append(s.logs, saved)
}

// dropExpiredSegments removes from the log the sealed segments that lie before its start.
func (l *Log) dropExpiredSegments() []*segment {
	n := l.segmentAt(l.start)
	if n == 0 {
		return nil
	}
	expired := l.segments[:n]
	l.segments = slices.Clone(l.segments[n:])
	l.epochs.cutBefore(l.segments[0].base)
	l.aborted = slices.Clone(l.aborted[l.abortedBefore(l.segments[0].base):])
	return expired
}

func (d *dir) wantCheckpoint() {
	d.checkpointWanted.Store(true)
	async.Wake(d.work)
}

// checkpoint saves every changed log, which frees the journal up to where the checkpoint began.
// Appends go on meanwhile: each state says how much of the journal it includes. It never waits for
// the committer, which may be waiting for it.
func (d *dir) checkpoint(clean bool) error {
	d.checkpointWanted.Store(false)
	b := d.journal.takeBacklog(true)
	s := saving{frame: d.states}
	if err := d.flushBacklog(b, s.capture); err != nil {
		return err
	}
	if err := d.syncFiles(s.logs); err != nil {
		return err
	}
	// A log removed since the checkpoint began has no new state, so it must not come back.
	if err := d.reap(d.journal.takeBacklog(false).doomed); err != nil {
		return err
	}
	s.frame.addMark(mark{d.generation, b.groupStart, d.journalBytes, clean, d.journal.relaxed.Load(), d.lost.Load()})
	if err := d.checkpoints.append(&s.frame); err != nil {
		return err
	}
	d.states = s.frame
	d.replayFrom.Store(b.groupStart)
	d.schedule.checkpointed = d.store.now()
	for _, saved := range s.logs {
		if len(saved.obsolete) > 0 {
			// Readers that picked one of these segments earlier have opened it once the lock is had.
			saved.log.files.Lock()
			d.store.files.forget(saved.obsolete...)
			saved.log.files.Unlock()
			if err := d.removeSegments(saved.log, saved.obsolete); err != nil {
				return err
			}
		}
	}
	return d.checkpoints.mergeIfWasteful(d.journalBytes / 16)
}

func (d *dir) removeSegments(l *Log, segments []*segment) error {
	d.store.files.forget(segments...)
	for _, s := range segments {
		d.progress()
		for _, kind := range segmentFiles {
			path := l.path(s.fileName(kind))
			if err := d.discard(path, path+deletedFileSuffix); err != nil {
				return err
			}
		}
	}
	return nil
}

// syncFiles makes durable what has been written to the segments, and the names of new files.
func (d *dir) syncFiles(logs []savedLog) error {
	var syncs []func() error
	syncFile := func(l *Log, s *segment, kind fileKind) {
		syncs = append(syncs, func() error {
			f, err := l.open(s, kind, 0)
			if err != nil {
				return err
			}
			defer f.Release()
			return f.Sync()
		})
	}
	newFiles := false
	for _, saved := range logs {
		l, named := saved.log, false
		for _, s := range saved.segments {
			if s.written != s.checkpointed {
				syncFile(l, s, logFile)
				named = named || s.checkpointed <= 0
			}
			if s.indexed != s.checkpointedIndex {
				syncFile(l, s, indexFile)
				named = named || s.checkpointedIndex == 0
			}
			s.checkpointed, s.checkpointedIndex = s.written, s.indexed
		}
		if named {
			syncs, newFiles = append(syncs, func() error { return d.fs.SyncDir(l.path("")) }), true
		}
	}
	if newFiles {
		syncs = append(syncs, func() error { return d.fs.SyncDir(d.path) })
	}
	d.progress()
	if len(syncs) > syncAllAbove {
		if err := d.fs.SyncAll(d.path); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	return d.store.overlap(len(syncs), maxOverlap, func(_, i int) error {
		defer d.progress()
		return syncs[i]()
	})
}
