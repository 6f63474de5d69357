package memory

import "golang.org/x/sys/unix"

func machineBytes() int64 {
	size, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return unlimited
	}
	return int64(size)
}
