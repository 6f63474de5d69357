package storage

import (
	"strings"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/storage/vfs"
)

// Unlinking a large file takes long enough to hold up a flush. So whoever holds dir.io only renames
// what has to go, and it is removed with no lock held. Recovery finds what a stop left behind.
const (
	deletedDirSuffix  = ".weir-deleted"
	deletedFileSuffix = ".deleted"
)

// discard renames a file or directory, if it exists, and queues its removal.
func (d *dir) discard(path, trashPath string) error {
	if err := d.fs.Rename(path, trashPath); err != nil {
		return vfs.IgnoreMissing(err)
	}
	d.queueTrash(trashPath)
	return nil
}

func (d *dir) queueTrash(path string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.trash = append(d.trash, path)
	async.Wake(d.trashed)
}

// removeTrash removes one file, or a run of directories, and reports whether to go on. Deleted topics
// leave many small directories, and a file system that discards freed blocks waits for the disk in each.
func (d *dir) removeTrash() bool {
	const longestRun, width = 64, 8
	d.mu.Lock()
	if len(d.trash) == 0 || d.err() != nil {
		d.trash = nil
		d.mu.Unlock()
		return false
	}
	dirs := 0
	for dirs < min(len(d.trash), longestRun) && !strings.HasSuffix(d.trash[dirs], deletedFileSuffix) {
		dirs++
	}
	paths := d.trash[:max(dirs, 1)]
	d.trash = d.trash[len(paths):]
	d.mu.Unlock()
	if dirs == 0 {
		return d.check(vfs.IgnoreMissing(d.fs.Remove(paths[0]))) == nil
	}
	return d.check(d.store.overlap(dirs, width, func(_, i int) error { return vfs.RemoveDir(d.fs, paths[i]) })) == nil
}

func (d *dir) emptyTrash(keepGoing func() bool) {
	for more := true; more && keepGoing(); {
		more = d.removeTrash()
	}
}
