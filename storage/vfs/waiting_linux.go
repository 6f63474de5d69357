package vfs

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The runtime promises to keep these two for programs that link to them.

//go:linkname enterBlockingCall runtime.entersyscallblock
func enterBlockingCall()

//go:linkname exitCall runtime.exitsyscall
func exitCall()

// waitForDisk makes a system call that is sure to wait, and gives up the goroutine's processor first.
// An ordinary call keeps it for up to 20 ms, so a few disks, or one checkpoint's syncs, could hold them all.
//
//go:nosplit
//go:norace
func waitForDisk(trap uintptr, fd int, memory unsafe.Pointer, count int, offset int64) (int, error) {
	enterBlockingCall()
	n, _, errno := syscall.RawSyscall6(trap, uintptr(fd), uintptr(memory), uintptr(count), uintptr(offset), 0, 0)
	exitCall()
	runtime.KeepAlive(memory)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

func syncCall(trap uintptr, fd int) error {
	_, err := waitForDisk(trap, fd, nil, 0, 0)
	return err
}

func readDirect(fd int, p []byte, offset int64) (int, error) {
	return waitForDisk(unix.SYS_PREAD64, fd, unsafe.Pointer(&p[0]), len(p), offset)
}

func writeDirect(fd int, p []byte, offset int64) (int, error) {
	return waitForDisk(unix.SYS_PWRITE64, fd, unsafe.Pointer(&p[0]), len(p), offset)
}

func writePieces(fd int, pieces [][]byte, offset int64) (int, error) {
	vectors := make([]unix.Iovec, len(pieces))
	for i, piece := range pieces {
		vectors[i].Base = unsafe.SliceData(piece)
		vectors[i].SetLen(len(piece))
	}
	return waitForDisk(unix.SYS_PWRITEV, fd, unsafe.Pointer(&vectors[0]), len(vectors), offset)
}

func unlink(path string) error {
	name, err := unix.BytePtrFromString(path)
	if err == nil {
		_, err = waitForDisk(unix.SYS_UNLINKAT, unix.AT_FDCWD, unsafe.Pointer(name), 0, 0)
	}
	return err
}
