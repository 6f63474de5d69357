package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

const (
	movingSuffix = ".weir-moving"
	// leavingName is an empty file beside the segments of a log that may have a later copy elsewhere.
	leavingName = "weir.leaving"
	// moveFinalBytes is how little must be left to copy before appends are held for the rest.
	moveFinalBytes = 8 << 20
	moveMaxRounds  = 64
)

// After a crash, two topics of one name may lie in two directories until the metadata has chosen.
var errNameContested = protocol.Errorf(kerr.ReplicaNotAvailable, "a partition of another topic with the same name has yet to be removed")

// Pacer is called before each piece of a move is copied, and may block. An error ends the move.
type Pacer func(ctx context.Context, bytes int) error

// move copies a log to a temporary directory while it is in use, then switches over.
type move struct {
	log       *Log
	from, to  *dir
	serial    int64
	temporary string
	rewrites  int64
	copied    []copiedFile
	buffer    []byte
	pace      func(bytes int) error
}

type copiedFile struct {
	fileKey
	size int64
}

// Move puts a log in another of the store's directories, and returns when it is there. The log stays
// in use throughout.
func (s *Store) Move(ctx context.Context, l *Log, path string, pace Pacer) error {
	m, err := s.beginMove(l, path)
	if m == nil {
		return err
	}
	m.pace = func(bytes int) error { return cmp.Or(ctx.Err(), pace(ctx, bytes)) }
	if err = m.run(); err != nil {
		err = errors.Join(err, m.to.check(vfs.RemoveDir(s.fs, m.temporary)))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	m.to.arriving = slices.DeleteFunc(m.to.arriving, func(other *Log) bool { return other == l })
	if _, listed := m.from.logs[l]; listed && l.home() == m.to {
		delete(m.from.logs, l)
		delete(m.from.named, l.name)
		m.to.logs[l], m.to.named[l.name] = struct{}{}, l
	}
	return err
}

func (s *Store) beginMove(l *Log, path string) (*move, error) {
	i := slices.IndexFunc(s.dirs, func(d *dir) bool { return d.path == filepath.Clean(path) })
	if i < 0 {
		return nil, protocol.Errorf(kerr.LogDirNotFound, "%s is not in log.dirs", path)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(s.dirs, func(d *dir) bool { return slices.Contains(d.arriving, l) }) {
		return nil, protocol.Errorf(kerr.ReassignmentInProgress, "%s is already moving", l.name)
	}
	m := &move{log: l, from: l.home(), to: s.dirs[i], serial: s.nextSerial(), buffer: make([]byte, s.limits.ScanBytes)}
	if err := cmp.Or(l.Err(), m.to.err()); err != nil || m.from == m.to {
		return nil, err
	}
	if m.to.named[l.name] != nil {
		return nil, errNameContested
	}
	m.temporary = m.to.file(fmt.Sprintf("%x%s", m.serial, movingSuffix))
	m.to.arriving = append(m.to.arriving, l)
	return m, nil
}

func (m *move) run() error {
	l := m.log
	if err := m.to.check(m.to.fs.Mkdir(m.temporary)); err != nil {
		return err
	}
	for range moveMaxRounds {
		l.mu.Lock()
		wanted, err := m.wanted()
		l.mu.Unlock()
		if err != nil {
			return err
		}
		n, err := m.catchUp(wanted, func(f fileKey) (*openFile, error) {
			l.files.RLock()
			defer l.files.RUnlock()
			l.mu.Lock()
			current := l.offline == nil && slices.Contains(l.segments, f.segment)
			l.mu.Unlock()
			if !current {
				return nil, ErrChanged
			}
			return l.open(f.segment, f.kind, 0)
		})
		if err == nil && n <= moveFinalBytes {
			break
		}
		// Files that shrink or vanish under the copy are found out in the next round, or the last.
		if err != nil && !errors.Is(err, ErrChanged) && !errors.Is(err, io.EOF) {
			return err
		}
	}
	first, second := m.from, m.to
	if first.path > second.path {
		first, second = second, first
	}
	first.io.Lock()
	defer first.io.Unlock()
	second.io.Lock()
	defer second.io.Unlock()
	defer first.busy.stop()
	defer second.busy.stop()
	return m.switchOver()
}

// wanted lists the log's files as they are now, under the log's lock.
func (m *move) wanted() (files []copiedFile, err error) {
	l := m.log
	if m.rewrites != l.rewrites {
		m.rewrites = l.rewrites
		for i := range m.copied {
			m.copied[i].size = 0
		}
	}
	for _, s := range l.segments {
		if s.written > 0 {
			files = append(files, copiedFile{fileKey{s, logFile}, s.written})
		}
		if s.indexed > 0 {
			files = append(files, copiedFile{fileKey{s, indexFile}, s.indexed * indexEntrySize})
		}
	}
	return files, cmp.Or(l.err(), m.to.err())
}

// catchUp makes the temporary directory hold exactly the wanted files, and returns the bytes it copied.
func (m *move) catchUp(wanted []copiedFile, open func(fileKey) (*openFile, error)) (total int64, err error) {
	had := m.copied
	m.copied = make([]copiedFile, len(wanted))
	index := make(map[fileKey]int, len(wanted))
	for i, f := range wanted {
		m.copied[i].fileKey, index[f.fileKey] = f.fileKey, i
	}
	for _, f := range had {
		if i, kept := index[f.fileKey]; kept && f.size > 0 {
			m.copied[i].size = f.size
		} else if err := m.to.check(vfs.IgnoreMissing(m.to.fs.Remove(m.target(f.fileKey)))); err != nil {
			return 0, err
		}
	}
	for i, f := range wanted {
		if m.copied[i].size == f.size {
			continue
		}
		total += f.size - m.copied[i].size
		source, err := open(f.fileKey)
		if err == nil {
			err = m.copy(source, &m.copied[i], f.size)
			source.Release()
		}
		// An index that is short or missing is rebuilt when it is next needed.
		if rebuildable := f.kind == indexFile && (errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist)); err != nil && !rebuildable {
			return 0, err
		}
	}
	return total, nil
}

func (m *move) target(f fileKey) string {
	return filepath.Join(m.temporary, f.segment.fileName(f.kind))
}

func (m *move) copy(source io.ReaderAt, f *copiedFile, size int64) (err error) {
	target, err := m.to.fs.Open(m.target(f.fileKey), vfs.Create)
	if err != nil {
		return m.to.check(err)
	}
	defer func() { err = cmp.Or(m.to.check(errors.Join(target.Sync(), target.Close())), err) }()
	for f.size < size {
		piece := m.buffer[:min(int64(len(m.buffer)), size-f.size)]
		if err := cmp.Or(m.pace(len(piece)), m.to.reserve(int64(len(piece)), forRecords)); err != nil {
			return err
		}
		if _, err := source.ReadAt(piece, f.size); err != nil {
			return err
		}
		if err := m.to.check(vfs.Write(target, piece, f.size)); err != nil {
			return err
		}
		f.size += int64(len(piece))
	}
	return nil
}

// switchOver holds the log still, copies the rest, and saves it in its new directory.
func (m *move) switchOver() error {
	l, from, to := m.log, m.from, m.to
	for _, d := range [...]*dir{from, to} {
		if err := d.err(); err != nil {
			return err
		}
		if err := d.check(d.flushAll()); err != nil {
			return err
		}
	}
	l.files.Lock()
	defer l.files.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := cmp.Or(l.err(), m.pace(0)); err != nil {
		return err
	}
	plan := l.planFlush()
	if err := from.check(from.write(plan)); err != nil {
		return err
	}
	plan.finish()
	wanted, err := m.wanted()
	if err != nil {
		return err
	}
	m.pace = func(int) error { return nil }
	if _, err := m.catchUp(wanted, func(f fileKey) (*openFile, error) { return l.open(f.segment, f.kind, 0) }); err != nil {
		return err
	}
	if err := to.check(m.install()); err != nil {
		return err
	}

	if err := from.check(l.markLeaving()); err != nil {
		return err
	}

	// Until the grave is durable both directories have the log, and the greater serial decides.
	left := &grave{incarnation: l.incarnation, position: l.position, name: l.name.String()}
	from.journal.disown(l)
	from.cached = slices.DeleteFunc(from.cached, func(other *Log) bool { return other == l })
	l.store.files.forget(l.segments...)
	l.dropRecent()
	l.listed, l.serial = false, m.serial
	for _, s := range l.segments {
		s.checkpointed, s.checkpointedIndex = s.written, s.indexed
	}
	l.dir.Store(to)
	to.journal.add(l, recordFiller, nil, synced, l.end)
	var frame frameBuilder
	frame.add(recordState, l.incarnation, l.appendState)
	if err := to.check(to.checkpoints.append(&frame)); err != nil {
		// The old copy must stay, and the old directory's checkpoints no longer cover it.
		return errors.Join(err, from.check(fmt.Errorf("%s was left half moved", l.name)))
	}
	return from.check(from.bury([]*grave{left}))
}

func (l *Log) markLeaving() error {
	fsys := l.store.fs
	if err := vfs.MkdirAll(fsys, l.path("")); err != nil {
		return err
	}
	if err := vfs.With(fsys, l.path(leavingName), vfs.Create, vfs.File.Sync); err != nil {
		return err
	}
	return fsys.SyncDir(l.path(""))
}

// settleInterruptedMove deals with a recovered log that was leaving, and of which no later copy was
// found. While a directory is offline there may be one, which would win at the next start over
// whatever this one took meanwhile.
func (s *Store) settleInterruptedMove(l *Log) {
	if i := slices.IndexFunc(s.dirs, func(d *dir) bool { return d.err() != nil }); i >= 0 {
		l.takeOffline(fmt.Errorf("it may have moved to %s, which is offline: repair that directory, or take it out of log.dirs", s.dirs[i].path))
		return
	}
	l.leaving = false
	_ = l.home().check(s.fs.Remove(l.path(leavingName))) // A failure is reported through the committer.
}

func (m *move) install() error {
	fsys, final := m.to.fs, m.to.file(m.log.name.String())
	if err := errors.Join(fsys.SyncDir(m.temporary), vfs.RemoveDir(fsys, final)); err != nil {
		return err
	}
	if err := fsys.Rename(m.temporary, final); err != nil {
		return err
	}
	return fsys.SyncDir(m.to.path)
}
