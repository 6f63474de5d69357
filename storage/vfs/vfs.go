// Package vfs is the filesystem as storage uses it: the real one, and a double that loses power.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"unsafe"
)

// BlockSize is the unit of direct I/O, and of damage: a write in flight may garble its whole block.
const BlockSize = 4096

// ErrLocked means that another process holds the lock.
var ErrLocked = errors.New("locked by another process")

// Flag changes how a file is opened. Every file is opened for reading and writing.
type Flag int

const (
	// Create makes the file if it is missing.
	Create Flag = 1 << iota
	// Empty discards the file's contents.
	Empty
	// Direct bypasses the page cache where the filesystem can. Offsets, lengths and memory
	// addresses must then be multiples of BlockSize.
	Direct
)

// FS is a filesystem. A change to a directory is durable only once that directory is synced.
type FS interface {
	Open(path string, flags Flag) (File, error)
	Mkdir(path string) error
	// Remove removes a file or an empty directory.
	Remove(path string) error
	// Rename is atomic. Both paths are in one directory.
	Rename(from, to string) error
	// List returns the names in a directory, sorted.
	List(dir string) ([]string, error)
	Size(path string) (int64, error)
	SyncDir(dir string) error
	// SyncAll syncs the whole filesystem that holds dir, or returns errors.ErrUnsupported.
	SyncAll(dir string) error
	// Lock creates and locks a file, or returns ErrLocked.
	Lock(path string) (io.Closer, error)
	Space(dir string) (total, free int64, err error)
}

// File is an open file. Its methods may be called concurrently.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	// Allocate grows the file to at least size, and reserves the space where the filesystem can.
	Allocate(size int64) error
	// Sync makes the contents and size durable.
	Sync() error
	// Descriptor returns the descriptor for sendfile, if the file has one.
	Descriptor() (fd int, ok bool)
}

// Aligned returns n bytes of memory that suit a Direct file.
func Aligned(n int) []byte {
	if b := make([]byte, n); address(b)%BlockSize == 0 { // as the allocator does for most such sizes
		return b
	}
	b := make([]byte, n+BlockSize)
	skip := int(-address(b) % BlockSize)
	return b[skip : skip+n : skip+n]
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) } // only its alignment is used

// MkdirAll durably creates dir and any missing parents.
func MkdirAll(fsys FS, dir string) error {
	parent := filepath.Dir(dir)
	err := fsys.Mkdir(dir)
	if errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err = MkdirAll(fsys, parent); err == nil {
			err = fsys.Mkdir(dir)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// An existing directory may be one that nobody has synced yet. Its parent need not be ours to open.
	if err := fsys.SyncDir(parent); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

// RemoveDir removes dir and the files in it. A missing dir is no error.
func RemoveDir(fsys FS, dir string) error {
	names, err := fsys.List(dir)
	if err != nil {
		return IgnoreMissing(err)
	}
	for _, name := range names {
		if err := fsys.Remove(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return fsys.Remove(dir)
}

// IgnoreMissing returns err, unless it says that a file does not exist.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// With opens a file for the length of a call.
func With(fsys FS, path string, flags Flag, use func(File) error) error {
	f, err := fsys.Open(path, flags)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}

// Write writes all of data at offset.
func Write(f io.WriterAt, data []byte, offset int64) error {
	_, err := f.WriteAt(data, offset)
	return err
}

// WritePieces writes the pieces one after another from offset, in one call if the file is a real one.
func WritePieces(f File, pieces [][]byte, offset int64) error {
	written := 0
	if gatherer, ok := f.(*osFile); ok && len(pieces) > 1 {
		var err error
		if written, err = gatherer.writeSome(pieces, offset); err != nil {
			return err
		}
	}
	for _, piece := range pieces {
		if written < len(piece) {
			if err := Write(f, piece[written:], offset+int64(written)); err != nil {
				return err
			}
		}
		offset, written = offset+int64(len(piece)), max(written-len(piece), 0)
	}
	return nil
}

// ReadFile returns the contents of a file.
func ReadFile(fsys FS, path string) ([]byte, error) {
	size, err := fsys.Size(path)
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	return data, With(fsys, path, 0, func(f File) error {
		_, err := f.ReadAt(data, 0)
		return err
	})
}

// ReplaceFile atomically and durably gives path the contents that fill writes.
func ReplaceFile(fsys FS, path string, fill func(File) error) error {
	temporary := path + ".tmp"
	err := With(fsys, temporary, Create|Empty, func(f File) error {
		if err := fill(f); err != nil {
			return err
		}
		return f.Sync()
	})
	if err != nil {
		return err
	}
	if err := fsys.Rename(temporary, path); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}
