package storage

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weirmq/weir/storage/vfs"
)

var (
	segmentFileName  = regexp.MustCompile(`^\d{20}(\.log|\.idx|\.\d+\.swap)(\.deleted)?$`)
	partitionDirName = regexp.MustCompile(`^.+-\d+$`)
)

// reconcile brings a log's files into line with its checkpointed state. Whatever they hold beyond it
// is a leftover, or comes back from the journal. If they hold less, the log goes offline.
func (l *Log) reconcile(guards []record) error {
	if l.damage != "" {
		l.takeOffline(errors.New(l.damage))
	}
	names, err := l.store.fs.List(l.path(""))
	if vfs.IgnoreMissing(err) != nil {
		return err
	}
	_, l.leaving = slices.BinarySearch(names, leavingName)
	needed := make([]string, 0, 2*len(l.segments))
	for _, s := range l.segments {
		if s.size == 0 {
			continue
		}
		needed = append(needed, s.fileName(indexFile), s.fileName(logFile))
		if _, found := slices.BinarySearch(names, s.swapName()); found && s.version > 0 {
			if err := l.finishSwap(s); err != nil {
				return err
			}
		}
		if err := l.reconcileSegment(s, guards); err != nil {
			return err
		}
	}
	for _, name := range names {
		if _, found := slices.BinarySearch(needed, name); !found && segmentFileName.MatchString(name) {
			if err := vfs.IgnoreMissing(l.store.fs.Remove(l.path(name))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Log) reconcileSegment(s *segment, guards []record) error {
	path := l.path(s.fileName(logFile))
	size, err := l.store.fs.Size(path)
	if vfs.IgnoreMissing(err) != nil {
		return err
	}
	if err != nil || size < s.size {
		l.takeOffline(fmt.Errorf("%s should have %d bytes, and has %d", path, s.size, size))
		return nil
	}
	for _, guard := range guards {
		d := decode(guard.payload)
		if base, at, block := d.Int(), d.Int(), d.Bytes(); base == s.base && at+int64(len(block)) == s.size {
			if err := vfs.With(l.store.fs, path, 0, func(f vfs.File) error { return vfs.Write(f, block, at) }); err != nil {
				return err
			}
			return l.trim(s)
		}
	}
	if size > s.size {
		return l.trim(s)
	}
	return nil
}

// sweep clears away the directories that no log owns.
func (d *dir) sweep() error {
	names, err := d.fs.List(d.path)
	if err != nil {
		return err
	}
	owned := make(map[string]bool, len(d.logs))
	for l := range d.logs {
		owned[l.name.String()] = true
	}
	for _, name := range names {
		switch {
		case owned[name]:
		case strings.HasSuffix(name, movingSuffix):
			err = vfs.RemoveDir(d.fs, d.file(name))
		case strings.HasSuffix(name, deletedDirSuffix):
			d.queueTrash(d.file(name))
		case holdsSegments(d.fs, d.path, name):
			err = d.setAside(name, strayName(name, fmt.Sprint("g", d.generation)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// holdsSegments reports whether name, in dir, is a partition's directory. What cannot be listed is not.
func holdsSegments(fsys vfs.FS, dir, name string) bool {
	if !partitionDirName.MatchString(name) {
		return false
	}
	files, err := fsys.List(dir + "/" + name)
	return err == nil && slices.ContainsFunc(files, segmentFileName.MatchString)
}
