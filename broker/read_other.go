//go:build !linux

package broker

import "golang.org/x/sys/unix"

func readSocket(fd uintptr, into []byte) (int, error) { return unix.Read(int(fd), into) }
