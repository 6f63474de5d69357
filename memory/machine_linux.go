package memory

import "golang.org/x/sys/unix"

func machineBytes() int64 {
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return unlimited
	}
	return int64(info.Totalram) * int64(info.Unit)
}
