//go:build !linux

package protocol

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

type vectors struct{}

func (vectors) write(fd uintptr, pieces [][]byte) (int, error) { return unix.Writev(int(fd), pieces) }

func sendFile(syscall.RawConn, *Span) (int, error) { return 0, errors.ErrUnsupported }
