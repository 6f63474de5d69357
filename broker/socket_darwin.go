package broker

import "golang.org/x/sys/unix"

// bytesMoved returns what a socket has received and sent.
func bytesMoved(fd int) (int64, error) {
	info, err := unix.GetsockoptTCPConnectionInfo(fd, unix.IPPROTO_TCP, unix.TCP_CONNECTION_INFO)
	if err != nil {
		return 0, err
	}
	return int64(info.Rxbytes + info.Txbytes), nil
}
