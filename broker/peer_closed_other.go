//go:build !linux

package broker

import "golang.org/x/sys/unix"

const pollHangUp = unix.POLLHUP
