package storage

import (
	"io"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

// dir is one log directory: a journal, a checkpoint file and the logs that they describe.
//
// Lock order: dir.io, Store.mu, Log.files, Log.mu, journal.mu.
type dir struct {
	store      *Store
	fs         vfs.FS
	path       string
	identity   dirIdentity
	lock       io.Closer
	logs       map[*Log]struct{}                // guarded by Store.mu
	named      map[protocol.TopicPartition]*Log // the same logs; guarded by Store.mu
	arriving   []*Log                           // being moved here; guarded by Store.mu
	journal    *journal
	generation int64
	committer  committer

	// Journal positions before which everything is in the journal's file, in segment files, and
	// covered by the checkpoint.
	committed, flushed, replayFrom atomic.Int64
	// lost says that a crash may have lost acknowledged writes. It lasts across restarts until there is a
	// new append, by when the cluster has been told.
	lost             atomic.Bool
	space            space
	crowded          atomic.Bool // one of its logs has many producers
	congested        atomic.Bool
	checkpointWanted atomic.Bool
	work             chan struct{} // wakes the maintainer
	trashed          chan struct{} // wakes the remover

	// io is held by whoever writes to segment files or the checkpoint file. It guards what follows.
	io             sync.Mutex
	checkpoints    checkpointFile
	journalBytes   int64
	cached         []*Log // flushed logs that still refer to the tail
	writers        []segmentWriter
	guards, states frameBuilder // kept for their memory
	schedule       schedule
	busy           stopwatch

	failure  atomic.Pointer[error]
	mu       sync.Mutex // guards what follows, and is taken last
	reports  []failureReport
	trash    []string
	relieved chan struct{} // closed when congestion ends
}

// failureReport is news for the store's user. A nil log means the whole directory.
type failureReport struct {
	log *Log
	err error
}

func (d *dir) file(name string) string { return filepath.Join(d.path, name) }

func (d *dir) err() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// check takes the directory offline for good if err is not nil. A failed write or sync is never
// retried: the kernel may have dropped the data and would then report success.
func (d *dir) check(err error) error {
	if err == nil {
		return nil
	}
	offline := protocol.Errorf(kerr.KafkaStorageError, "log directory %s is offline: %v", d.path, err)
	if d.failure.CompareAndSwap(nil, &offline) {
		d.store.logger.Error("log directory is offline", zap.String("dir", d.path), zap.Error(err))
		d.report(failureReport{err: offline})
		d.updatePressure()
	}
	return d.err()
}

// exclusively runs an operation on the directory's files. Its failure takes the directory offline.
func (d *dir) exclusively(operation func() error) error {
	d.io.Lock()
	return d.runAndUnlock(operation)
}

func (d *dir) runAndUnlock(operation func() error) error {
	defer d.io.Unlock()
	if err := d.err(); err != nil {
		return err
	}
	defer d.busy.stop()
	d.progress()
	return d.check(operation())
}

// report queues news for the committer, which alone calls out of the store.
func (d *dir) report(r failureReport) {
	d.mu.Lock()
	d.reports = append(d.reports, r)
	d.mu.Unlock()
	async.Wake(d.journal.wake)
}

func (d *dir) reportFailures() {
	d.mu.Lock()
	reports := d.reports
	d.reports = nil
	d.mu.Unlock()
	for _, r := range reports {
		if r.log == nil {
			d.store.onFailed(d.sortedLogs(), r.err)
		} else {
			d.store.onFailed([]*Log{r.log}, r.err)
		}
	}
}

func (d *dir) sortedLogs() []*Log {
	d.store.mu.Lock()
	defer d.store.mu.Unlock()
	return slices.SortedFunc(maps.Keys(d.logs), compareLogs)
}

// updatePressure wakes the maintainer when it has work, and holds writers back while it or the
// committer is too far behind.
func (d *dir) updatePressure() {
	_, position := d.journal.positions()
	if d.flushDue(position) || d.journalHalfFull(position) {
		async.Wake(d.work)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	congested := d.err() == nil && d.backlogFull(position)
	if d.congested.Swap(congested) == congested {
		return
	}
	if congested {
		d.relieved = make(chan struct{})
	} else {
		close(d.relieved)
	}
}

func (d *dir) backlogFull(position int64) bool {
	return position-min(d.flushed.Load(), d.committed.Load()) >= d.store.limits.backlogBytes()
}

func (d *dir) flushDue(position int64) bool {
	return position-d.flushed.Load() >= d.store.limits.flushBytes()
}

func (d *dir) journalHalfFull(position int64) bool {
	return position-d.replayFrom.Load() >= d.journalBytes/2
}
