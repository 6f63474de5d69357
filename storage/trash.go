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

// removeTrash removes one thing from the trash, and reports whether to go on.
func (d *dir) removeTrash() bool {
	d.mu.Lock()
	if len(d.trash) == 0 || d.err() != nil {
		d.trash = nil
		d.mu.Unlock()
		return false
	}
	path := d.trash[0]
	d.trash = d.trash[1:]
	d.mu.Unlock()
	if strings.HasSuffix(path, deletedFileSuffix) {
		return d.check(vfs.IgnoreMissing(d.fs.Remove(path))) == nil
	}
	return d.check(vfs.RemoveDir(d.fs, path)) == nil
}

func (d *dir) emptyTrash(keepGoing func() bool) {
	for more := true; more && keepGoing(); {
		more = d.removeTrash()
	}
}
