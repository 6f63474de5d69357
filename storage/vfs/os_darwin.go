package vfs

import (
	"errors"

	"golang.org/x/sys/unix"
)

func openDirect(path string, mode int) (*osFile, error) {
	f, err := open(path, mode)
	if err != nil {
		return nil, err
	}
	if _, err := unix.FcntlInt(uintptr(f.fd), unix.F_NOCACHE, 1); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func allocate(int, int64) error { return errors.ErrUnsupported }

// syncData asks for F_FULLFSYNC because fsync on macOS leaves the data in the drive's cache.
func syncData(fd int) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_FULLFSYNC, 0)
	if errors.Is(err, errors.ErrUnsupported) {
		return unix.Fsync(fd)
	}
	return err
}

func syncMetadata(fd int) error { return syncData(fd) }

func syncFilesystem(int) error { return errors.ErrUnsupported }

func writePieces(fd int, pieces [][]byte, offset int64) (int, error) {
	return unix.Pwritev(fd, pieces, offset)
}

func unlink(path string) error { return unix.Unlink(path) }
