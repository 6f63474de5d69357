package storage

import "time"

const (
	// A checkpoint follows a pause in the writes, so that the segments are complete for other tools.
	checkpointAfterPause = 2 * time.Second
	checkpointAtLeast    = 30 * time.Second
	// releaseAfterPause is when a quiet directory gives back its memory and descriptors.
	releaseAfterPause = 30 * time.Second
)

// schedule is when a directory's periodic jobs last ran.
type schedule struct {
	position                                                int64 // of the journal
	moved, checkpointed, retained, expired, shed, fileSweep time.Time
	nextExpiryMs                                            int64 // before this, no segment grows too old unless its log changes
	released                                                bool
}

func newSchedule(now time.Time) schedule {
	return schedule{moved: now, checkpointed: now, retained: now, expired: now, fileSweep: now}
}

// due reports whether a job's interval has passed, and if so starts the next.
func due(last *time.Time, interval time.Duration, now time.Time) bool {
	if now.Sub(*last) < interval {
		return false
	}
	*last = now
	return true
}

// Commit runs one group commit in each directory that has one waiting. It is for one goroutine, in Run's place.
func (s *Store) Commit() {
	for _, d := range s.dirs {
		d.commit(written)
	}
}

// Maintain does the flushes, checkpoints, retention and expiry that are due. A directory that fails
// goes offline, and the next Commit reports it.
func (s *Store) Maintain() {
	for _, d := range s.dirs {
		d.maintain()
		d.emptyTrash(func() bool { return true })
	}
}

// Checkpoint writes everything to the segments now, syncs them and frees the journals. It returns the
// error of a directory that is offline.
func (s *Store) Checkpoint() (err error) {
	for _, d := range s.dirs {
		if failure := d.exclusively(func() error { return d.checkpoint(false) }); failure != nil {
			err = failure
		}
	}
	return err
}

func (d *dir) maintain() {
	_ = d.exclusively(func() error { // a failure is reported through the committer
		now, s, c := d.store.now(), &d.schedule, d.store.config.Load()
		if due(&s.retained, c.LogRetentionCheckInterval, now) {
			d.enforceRetention(now.UnixMilli())
		}
		if due(&s.expired, c.ProducerIDExpirationCheckInterval, now) {
			for _, l := range d.sortedLogs() {
				l.expireProducers(now.UnixMilli(), c.ProducerIDExpiration.Milliseconds())
			}
		}
		d.shedProducers(now)
		if due(&s.fileSweep, releaseAfterPause, now) {
			d.store.files.sweep()
			d.store.reads.sweep(now.Add(-abandonedAfter))
		}
		if err := d.writeBack(now); err != nil {
			return err
		}
		return d.measureRoom()
	})
}

// flushAll brings every log's files up to the journal. The caller holds d.io.
func (d *dir) flushAll() error { return d.flushBacklog(d.journal.takeBacklog(false), nil) }

func (d *dir) writeBack(now time.Time) error {
	s := &d.schedule
	_, position := d.journal.positions()
	if position != s.position {
		s.position, s.moved, s.released = position, now, false
	}
	pause := now.Sub(s.moved)
	switch {
	case d.checkpointWanted.Load(), d.journalHalfFull(position),
		d.journal.changedLogs() > 0 && (pause >= checkpointAfterPause || now.Sub(s.checkpointed) >= checkpointAtLeast):
		return d.checkpoint(false)
	case d.flushDue(position):
		return d.flushAll()
	case pause >= releaseAfterPause && !s.released:
		d.evict(0)
		d.journal.tail.shrink()
		d.writers, d.guards, d.states, s.released = nil, frameBuilder{}, frameBuilder{}, true
	}
	return nil
}
