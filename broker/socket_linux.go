package broker

import "golang.org/x/sys/unix"

// bytesMoved returns what a socket has received, plus what its peer has.
func bytesMoved(fd int) (int64, error) {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0, err
	}
	return int64(info.Bytes_received + info.Bytes_acked), nil
}
