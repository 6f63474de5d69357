// Package storage keeps partitions' logs on disk.
//
// Each log directory has one journal. An append is copied once, into the journal's tail in memory,
// and is durable when a group commit has written and synced that. Later a flush moves the batches to
// their segments in large writes, and a checkpoint syncs those and frees the journal. See
// docs/storage.md.
package storage

import (
	"cmp"
	"maps"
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
	reads     readCache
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
	Err                     error // why it is offline
	TotalBytes, UsableBytes int64 // -1 if offline
	Logs                    []*Log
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
		info := DirInfo{Path: d.path, Logs: d.sortedLogs(), Err: d.err()}
		if info.Err == nil {
			var err error
			info.TotalBytes, info.UsableBytes, err = d.fs.Space(d.path)
			info.Err = d.check(err)
		}
		if info.Err != nil {
			info.TotalBytes, info.UsableBytes = -1, -1
		}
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
