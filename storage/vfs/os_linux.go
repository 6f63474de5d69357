package vfs

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

func openDirect(path string, mode int) (*osFile, error) {
	f, err := open(path, mode|unix.O_DIRECT)
	if errors.Is(err, unix.EINVAL) {
		return open(path, mode)
	}
	if err == nil {
		f.read, f.write = readDirect, writeDirect
	}
	return f, err
}

func allocate(fd int, size int64) error { return unix.Fallocate(fd, 0, 0, size) }

func syncData(fd int) error { return syncCall(unix.SYS_FDATASYNC, fd) }

func syncMetadata(fd int) error { return syncCall(unix.SYS_FSYNC, fd) }

// syncfsReportsErrors is true from Linux 5.8. Before it, syncfs succeeds even if a write failed.
var syncfsReportsErrors = sync.OnceValue(func() bool {
	var name unix.Utsname
	var major, minor int
	if err := unix.Uname(&name); err != nil {
		return false
	}
	_, err := fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return err == nil && (major > 5 || major == 5 && minor >= 8)
})

func syncFilesystem(fd int) error {
	var stat unix.Statfs_t
	if err := unix.Fstatfs(fd, &stat); err != nil {
		return err
	}
	// FUSE and network filesystems may acknowledge syncfs without passing it on.
	switch uint32(stat.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		if syncfsReportsErrors() {
			return syncCall(unix.SYS_SYNCFS, fd)
		}
	}
	return errors.ErrUnsupported
}
