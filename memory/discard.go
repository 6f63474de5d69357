package memory

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Discard gives the pages of a large slice back to the system now, where the collector would take
// its time. The slice stays valid, with undefined contents.
func Discard(b []byte) {
	page := uintptr(os.Getpagesize())
	skip := -uintptr(unsafe.Pointer(unsafe.SliceData(b))) % page // only its alignment is used
	if size := uintptr(len(b)); size >= skip+page {
		_ = unix.Madvise(b[skip:][:(size-skip)/page*page], unix.MADV_DONTNEED) // If it fails, the collector frees them.
	}
}
