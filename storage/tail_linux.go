package storage

import "golang.org/x/sys/unix"

// adviseHugePages lets direct writes pin one page instead of 512.
func adviseHugePages(memory []byte) {
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // a hint that some kernels lack
}
