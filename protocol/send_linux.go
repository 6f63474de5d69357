package protocol

import (
	"errors"
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// vectors is the reused argument of writev.
type vectors struct{ iovecs []unix.Iovec }

// write makes a raw system call. The socket never blocks, and telling the scheduler about the call
// would wake another thread to take over from this one.
func (v *vectors) write(fd uintptr, pieces [][]byte) (int, error) {
	var n uintptr
	var errno syscall.Errno
	if len(pieces) == 1 {
		n, _, errno = unix.RawSyscall(unix.SYS_WRITE, fd, uintptr(unsafe.Pointer(&pieces[0][0])), uintptr(len(pieces[0])))
	} else {
		v.iovecs = v.iovecs[:0]
		for _, piece := range pieces {
			iovec := unix.Iovec{Base: &piece[0]}
			iovec.SetLen(len(piece))
			v.iovecs = append(v.iovecs, iovec)
		}
		n, _, errno = unix.RawSyscall(unix.SYS_WRITEV, fd, uintptr(unsafe.Pointer(&v.iovecs[0])), uintptr(len(v.iovecs)))
		clear(v.iovecs)
	}
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// sendFile sends some of span. It returns errors.ErrUnsupported, having sent nothing, if the file
// cannot be sent this way.
func sendFile(raw syscall.RawConn, span *Span) (sent int, err error) {
	file, ok := span.File.Descriptor()
	if !ok {
		return 0, errors.ErrUnsupported
	}
	waitErr := raw.Write(func(fd uintptr) bool {
		offset := span.Offset
		sent, err = unix.Sendfile(int(fd), file, &offset, span.Length)
		return !errors.Is(err, unix.EAGAIN)
	})
	switch {
	case waitErr != nil:
		return 0, waitErr
	case errors.Is(err, unix.EINTR):
		return 0, nil
	case errors.Is(err, unix.EINVAL):
		return 0, errors.ErrUnsupported
	case errors.Is(err, unix.EIO):
		return 0, spanError(span, os.NewSyscallError("sendfile", err))
	case err != nil:
		return 0, os.NewSyscallError("sendfile", err)
	case sent == 0:
		return 0, spanError(span, io.EOF)
	}
	return sent, nil
}
