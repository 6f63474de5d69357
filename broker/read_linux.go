package broker

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// readSocket makes a raw system call. The socket never blocks, so the scheduler need not hear of it.
func readSocket(fd uintptr, into []byte) (int, error) {
	n, _, errno := unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&into[0])), uintptr(len(into)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
