// Package storage keeps partitions' logs on disk.
//
// Each log directory has one journal. An append is copied once, into the journal's tail in memory,
// and is durable when a group commit has written and synced that. Later a flush moves the batches to
// their segments in large writes, and a checkpoint syncs those and frees the journal. See
// docs/storage.md.
package storage

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

// Store is a node's log directories.
type Store struct {
	fs        vfs.FS
	config    atomic.Pointer[config.Broker]
	logger    *zap.Logger
	now       func() time.Time
	limits    Limits
	dirs      []*dir
	files     fileCache
	compacted compactedLogs
	damaged   damagedLogs
	onSynced  func([]*Log)
	onFailed  func([]*Log, error)
	running   atomic.Bool // Run is, so work may be spread over goroutines

	producerCount atomic.Int64 // the sum of the logs'

	stamping sync.Mutex
	identity Identity

	mu     sync.Mutex
	byID   map[protocol.PartitionID]*Log
	serial int64 // the greatest that any log has had
	// departed holds, by ID, the removed logs that a crash could still bring back.
	departed sync.Map
}

// DirInfo describes a log directory.
type DirInfo struct {
	Path                    string
	ID                      protocol.UUID
	Err                     error // why it is offline
	TotalBytes, UsableBytes int64 // -1 if offline
	Logs                    []*Log
	Arriving                []*Log // being moved here
}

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
	id := Identity{NodeID: o.Config.NodeID, CleanShutdown: true}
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
	id.Fresh = id.ClusterID == ""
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

// adopt lists l, and sets aside whatever had its ID, or its name in its directory.
func (s *Store) adopt(l *Log) error {
	for _, older := range [...]*Log{s.byID[l.id], l.home().named[l.name]} {
		if older != nil {
			if err := s.remove(older, true); err != nil && older.home() == l.home() {
				return err
			}
		}
	}
	s.byID[l.id], l.home().named[l.name], l.home().logs[l] = l, l, struct{}{}
	s.serial = max(s.serial, l.serial)
	l.countProducers()
	return nil
}

// nextSerial counts from the clock, which also puts it above the serials in an offline directory.
func (s *Store) nextSerial() int64 {
	s.serial = max(s.serial+1, s.now().UnixMicro())
	return s.serial
}

func (s *Store) nowMs() int64 { return s.now().UnixMilli() }

// Notify sets the callbacks, before Run or Commit. synced is called once per group commit, with the
// logs whose Synced moved; the slice is reused. failed is called when logs go offline, with none if
// their directory had none. Neither is called with a lock held, or from inside a Log method.
func (s *Store) Notify(synced func([]*Log), failed func([]*Log, error)) {
	if synced != nil {
		s.onSynced = synced
	}
	if failed != nil {
		s.onFailed = failed
	}
}

// SetConfig applies the broker's dynamic settings.
func (s *Store) SetConfig(c *config.Broker) { s.config.Store(c) }

func compareLogs(a, b *Log) int { return a.id.Compare(b.id) }

// Logs returns the logs, by ID. Those in a directory that was offline at Open are not among them.
func (s *Store) Logs() []*Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.byID), compareLogs)
}

// Log returns a partition's log, or nil.
func (s *Store) Log(id protocol.PartitionID) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byID[id]
}

// Create returns the partition's log, new and empty unless there is one already. It goes to the online
// directory with the fewest logs. A log of the same name under another topic ID is set aside.
func (s *Store) Create(id protocol.PartitionID, topic string, cfg *config.Topic) (*Log, error) {
	name := protocol.TopicPartition{Topic: topic, Index: id.Index}
	if !isFileName(name.String()) {
		return nil, protocol.Errorf(kerr.InvalidTopicException, "%q cannot name a directory", name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.byID[id]; l != nil {
		l.SetConfig(cfg)
		return l, nil
	}
	d := slices.MinFunc(s.dirs, func(a, b *dir) int {
		return cmp.Or(cmp.Compare(bit(a.err() != nil), bit(b.err() != nil)), cmp.Compare(len(a.logs), len(b.logs)))
	})
	// In another directory, nothing would stop the former log from passing for this one while that is offline.
	if former, ok := s.departed.Load(id); ok {
		d = former.(*Log).home()
	}
	if err := d.err(); err != nil {
		return nil, err
	}
	l := newLog(d, label{id, name, s.nextSerial()})
	l.config = cfg
	for _, other := range s.dirs {
		if namesake := other.named[name]; namesake != nil && other != d {
			_ = s.remove(namesake, true) // It fails only in a directory that is offline.
		}
	}
	if err := s.adopt(l); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s.compacted.update(l)
	d.journal.add(l, recordCreate, l.label.append(nil), synced, -1)
	return l, nil
}

// Dirs describes the directories, in the order configured.
func (s *Store) Dirs() []DirInfo {
	infos := make([]DirInfo, len(s.dirs))
	for i, d := range s.dirs {
		info := DirInfo{Path: d.path, ID: d.identity.DirectoryID, Logs: d.sortedLogs(), Err: d.err()}
		if info.Err == nil {
			var err error
			info.TotalBytes, info.UsableBytes, err = d.fs.Space(d.path)
			info.Err = d.check(err)
		}
		if info.Err != nil {
			info.TotalBytes, info.UsableBytes = -1, -1
		}
		s.mu.Lock()
		info.Arriving = slices.Clone(d.arriving)
		s.mu.Unlock()
		infos[i] = info
	}
	return infos
}

// StalledFor returns the age of the oldest unfinished write or sync.
func (s *Store) StalledFor() (longest time.Duration) {
	for _, d := range s.dirs {
		longest = max(longest, d.stalledFor())
	}
	return longest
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
	s.files.evict(func(*openFile) bool { return true })
	var errs []error
	for _, d := range s.dirs {
		d.committer.mu.Lock()
		d.io.Lock()
		errs = append(errs, d.checkpoints.close())
		if f := d.committer.ring.file; f != nil {
			errs = append(errs, f.Close())
		}
		if d.lock != nil {
			errs = append(errs, d.lock.Close())
		}
		d.committer.ring.file, d.lock = nil, nil
		d.io.Unlock()
		d.committer.mu.Unlock()
	}
	return errors.Join(errs...)
}
