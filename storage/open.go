package storage

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
)

// Open locks the directories and recovers their logs. A directory that belongs to someone else is an
// error, and is left untouched. One that fails is offline, and an error only if none is left.
func Open(options Options) (*Store, error) {
	o := options.withDefaults()
	s := &Store{
		fs: o.FS, logger: o.Logger, now: o.Now, limits: o.Limits,
		onSynced: func([]*Log) {}, onFailed: func([]*Log, error) {},
		byID: map[protocol.PartitionID]*Log{},
	}
	s.config.Store(o.Config)
	s.damaged = damagedLogs{found: make(chan struct{}, 1), logs: map[*Log]bool{}}
	s.files = fileCache{limit: o.Limits.OpenFiles, logger: o.Logger, open: map[fileKey]*openFile{}}
	s.reads.init(o.Limits, o.Config.MemoryMaxBytes)
	for _, path := range o.Dirs {
		s.dirs = append(s.dirs, s.newDir(path))
	}
	if err := s.open(o); err != nil {
		return nil, errors.Join(err, s.release())
	}
	return s, nil
}

func (s *Store) newDir(path string) *dir {
	d := &dir{store: s, fs: s.fs, path: filepath.Clean(path), logs: map[*Log]struct{}{}, named: map[protocol.TopicPartition]*Log{}}
	d.work, d.trashed = make(chan struct{}, 1), make(chan struct{}, 1)
	d.journal = newJournal(s.limits)
	d.checkpoints = checkpointFile{fs: s.fs, path: d.file(checkpointName), readAhead: s.limits.ScanBytes}
	d.schedule = newSchedule(s.now())
	return d
}

func (s *Store) open(o Options) (err error) {
	if err := s.openEach((*dir).inspect); err != nil {
		return err
	}
	id := Identity{CleanShutdown: true}
	if id.ClusterID, err = s.checkCluster(o.Config.ClusterID); err != nil {
		return err
	}
	if err := s.openEach(func(d *dir) error { return d.claim(o.Random) }); err != nil {
		return err
	}
	err = s.openEach(func(d *dir) error {
		last, err := d.recover()
		d.busy.stop()
		id.CleanShutdown = id.CleanShutdown && last.clean
		id.LostUnsynced = id.LostUnsynced || d.lost.Load()
		return err
	})
	if err != nil {
		return err
	}
	for _, d := range s.dirs {
		id.CleanShutdown = id.CleanShutdown && d.err() == nil && d.generation > 1
		id.DirFailed = id.DirFailed || d.err() != nil
		if d.identity.Format > 0 {
			id.DirIDs = append(id.DirIDs, d.identity.DirectoryID)
		}
	}
	s.identity = id
	return s.adoptRecovered()
}

// openEach takes a step with every directory that is still online.
func (s *Store) openEach(step func(*dir) error) error {
	for i, d := range s.dirs {
		if d.err() != nil {
			continue
		}
		err := step(d)
		if _, refused := errors.AsType[refusalError](err); refused {
			return err
		}
		anotherOnline := slices.ContainsFunc(s.dirs, func(other *dir) bool { return other != s.dirs[i] && other.err() == nil })
		if err != nil && !anotherOnline {
			return d.refuse("cannot be used: %w", err)
		}
		if d.check(err) != nil {
			clear(d.logs)
		}
	}
	if len(s.dirs) == 0 {
		return errors.New("log.dirs names no directory")
	}
	return nil
}

// adoptRecovered lists the recovered logs. A crash can leave a partition in two directories.
func (s *Store) adoptRecovered() error {
	var logs []*Log
	for _, d := range s.dirs {
		logs = append(logs, d.sortedLogs()...)
	}
	slices.SortStableFunc(logs, func(a, b *Log) int { return cmp.Compare(a.serial, b.serial) })
	for _, l := range logs {
		// Serials may follow a clock that stepped back, so only the metadata can choose between two topic IDs.
		if err := s.adopt(l); err != nil {
			return err
		}
	}
	for _, l := range logs {
		if l.leaving && s.byID[l.id] == l {
			s.settleInterruptedMove(l)
		}
	}
	return nil
}

// Close makes everything durable, marks the shutdown as clean and unlocks the directories. Call it
// after Run has returned.
func (s *Store) Close() error {
	var errs []error
	for _, d := range s.dirs {
		errs = append(errs, d.close())
	}
	return errors.Join(append(errs, s.release())...)
}

func (d *dir) close() error {
	if d.err() != nil {
		return nil // its failure has been reported
	}
	d.commit(lazily)
	closed := protocol.Errorf(kerr.KafkaStorageError, "log directory %s is closed", d.path)
	if !d.failure.CompareAndSwap(nil, &closed) {
		return d.err()
	}
	d.commit(lazily) // fails whoever still waits
	d.io.Lock()
	defer d.io.Unlock()
	return d.checkpoint(true)
}

func (s *Store) release() error {
	s.reads.loads.Wait()
	s.files.evict(func(*openFile) bool { return true })
	var errs []error
	for _, d := range s.dirs {
		d.io.Lock()
		errs = append(errs, d.checkpoints.close())
		if f := d.committer.ring.file; f != nil {
			errs = append(errs, f.Close())
		}
		for _, f := range d.committer.lanes {
			errs = append(errs, f.Close())
		}
		if d.lock != nil {
			errs = append(errs, d.lock.Close())
		}
		d.committer.ring.file, d.committer.lanes, d.lock = nil, nil, nil
		d.io.Unlock()
	}
	return errors.Join(errs...)
}
