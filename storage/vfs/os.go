package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// OS is the real filesystem.
type OS struct{}

// osFile uses the descriptor itself: os.File spends four system calls on each open to learn that a
// regular file cannot be polled.
type osFile struct {
	fd          int
	path        string
	read, write func(fd int, p []byte, offset int64) (int, error)
}

func retry(op, path string, call func() error) error {
	err := call()
	for errors.Is(err, unix.EINTR) {
		err = call()
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: path, Err: err}
	}
	return nil
}

func open(path string, mode int) (*osFile, error) {
	f := &osFile{path: path, read: unix.Pread, write: unix.Pwrite}
	err := retry("open", path, func() (err error) {
		f.fd, err = unix.Open(path, mode|unix.O_CLOEXEC, 0o644)
		return err
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Open implements FS.
func (OS) Open(path string, flags Flag) (File, error) {
	mode := unix.O_RDWR
	if flags&Create != 0 {
		mode |= unix.O_CREAT
	}
	if flags&Empty != 0 {
		mode |= unix.O_TRUNC
	}
	opener := open
	if flags&Direct != 0 {
		opener = openDirect
	}
	f, err := opener(path, mode)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Mkdir implements FS.
func (OS) Mkdir(path string) error { return os.Mkdir(path, 0o750) }

// Remove implements FS.
func (OS) Remove(path string) error {
	if unlink(path) == nil {
		return nil
	}
	return os.Remove(path) // It knows about directories, and names the cause.
}

// Rename implements FS.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// List implements FS.
func (OS) List(dir string) ([]string, error) {
	opened, err := open(dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(opened.fd), dir)
	names, err := f.Readdirnames(0)
	slices.Sort(names)
	return names, errors.Join(err, f.Close())
}

// Size implements FS.
func (OS) Size(path string) (int64, error) {
	var stat unix.Stat_t
	err := retry("stat", path, func() error { return unix.Stat(path, &stat) })
	return stat.Size, err
}

// SyncDir implements FS.
func (OS) SyncDir(dir string) error { return onDir("sync", dir, syncMetadata) }

// SyncAll implements FS.
func (OS) SyncAll(dir string) error { return onDir("syncfs", dir, syncFilesystem) }

func onDir(op, dir string, call func(fd int) error) error {
	f, err := open(dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	return errors.Join(retry(op, dir, func() error { return call(f.fd) }), f.Close())
}

// Lock implements FS.
func (OS) Lock(path string) (io.Closer, error) {
	f, err := open(path, unix.O_RDWR|unix.O_CREAT)
	if err != nil {
		return nil, err
	}
	err = retry("lock", path, func() error { return unix.Flock(f.fd, unix.LOCK_EX|unix.LOCK_NB) })
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = ErrLocked
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Space implements FS.
func (OS) Space(dir string) (total, free int64, err error) {
	var stat unix.Statfs_t
	err = retry("statfs", dir, func() error { return unix.Statfs(dir, &stat) })
	block := uint64(stat.Bsize)
	return int64(stat.Blocks * block), int64(stat.Bavail * block), err
}

func (f *osFile) ReadAt(p []byte, offset int64) (int, error) {
	return f.transfer("read", f.read, p, offset, io.EOF)
}

func (f *osFile) WriteAt(p []byte, offset int64) (int, error) {
	return f.transfer("write", f.write, p, offset, io.ErrShortWrite)
}

// writeSome writes the pieces, or the first part of them.
func (f *osFile) writeSome(pieces [][]byte, offset int64) (written int, err error) {
	const maxPieces = 1024 // IOV_MAX
	err = retry("write", f.path, func() (err error) {
		written, err = writePieces(f.fd, pieces[:min(len(pieces), maxPieces)], offset)
		return err
	})
	return written, err
}

// transfer repeats call until all of p has moved, and returns stuck if a call moves nothing.
func (f *osFile) transfer(op string, call func(int, []byte, int64) (int, error), p []byte, offset int64, stuck error) (int, error) {
	done := 0
	for done < len(p) {
		n, err := call(f.fd, p[done:], offset+int64(done))
		switch {
		case err == nil && n == 0:
			return done, stuck
		case err == nil:
			done += n
		case !errors.Is(err, unix.EINTR):
			return done, &fs.PathError{Op: op, Path: f.path, Err: err}
		}
	}
	return done, nil
}

func (f *osFile) Truncate(size int64) error {
	return retry("truncate", f.path, func() error { return unix.Ftruncate(f.fd, size) })
}

func (f *osFile) Allocate(size int64) error {
	err := retry("allocate", f.path, func() error { return allocate(f.fd, size) })
	if !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if current, err := (OS{}).Size(f.path); err != nil || current >= size {
		return err
	}
	return f.Truncate(size)
}

func (f *osFile) Sync() error { return retry("sync", f.path, func() error { return syncData(f.fd) }) }

func (f *osFile) Descriptor() (int, bool) { return f.fd, true }

func (f *osFile) Close() error {
	fd := f.fd
	f.fd = -1
	if err := unix.Close(fd); err != nil {
		return &fs.PathError{Op: "close", Path: f.path, Err: err}
	}
	return nil
}
