package vfs

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Cached reports whether most of a short range of a file is in the page cache. It reads nothing, and says no if it cannot tell.
func Cached(f File, from, to int64) bool {
	fd, ok := f.Descriptor()
	if !ok {
		return false
	}
	page := int64(os.Getpagesize())
	from -= from % page
	mapped, err := unix.Mmap(fd, from, int(to-from), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return false
	}
	defer unix.Munmap(mapped) //nolint:errcheck // fails only for a range that is not mapped
	states := make([]byte, (to-from+page-1)/page)
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, address(mapped), uintptr(len(mapped)), uintptr(unsafe.Pointer(&states[0]))) // x/sys has no wrapper
	resident := 0
	for _, state := range states {
		resident += int(state & 1)
	}
	return errno == 0 && 2*resident > len(states)
}
