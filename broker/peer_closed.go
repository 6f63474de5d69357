package broker

import "golang.org/x/sys/unix"

// peerHasClosed reports whether the client has closed its end, without reading what it sent before.
func (c *conn) peerHasClosed() (closed bool) {
	raw, err := c.socket.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			watched := []unix.PollFd{{Fd: int32(fd), Events: pollHangUp}}
			_, err := unix.Poll(watched, 0)
			closed = err == nil && watched[0].Revents&(pollHangUp|unix.POLLHUP|unix.POLLERR) != 0
		})
	}
	return closed || err != nil
}
