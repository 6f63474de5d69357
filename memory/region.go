package memory

import (
	"fmt"
	"math/bits"
	"sync"

	"golang.org/x/sys/unix"
)

// Region is a very large buffer outside Go's heap. It takes memory only where it has been written, and
// gives all of it back on release, so it makes no garbage that could outrun the collector.
type Region struct{ whole []byte }

// spareRegions are kept by the power of two of their size. None is ever unmapped, so a stale slice cannot fault.
var spareRegions struct {
	sync.Mutex
	byShift [bits.UintSize][]Region
}

// Map returns a region and its first n bytes, whose contents are undefined.
func Map(n int) (Region, []byte, error) {
	shift := bits.Len(uint(n - 1))
	spareRegions.Lock()
	defer spareRegions.Unlock()
	if spare := spareRegions.byShift[shift]; len(spare) > 0 {
		spareRegions.byShift[shift] = spare[1:]
		return spare[0], spare[0].whole[:n:n], nil
	}
	whole, err := unix.Mmap(-1, 0, 1<<shift, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return Region{}, nil, fmt.Errorf("cannot map %d bytes of memory: %w", n, err)
	}
	return Region{whole}, whole[:n:n], nil
}

// Release empties r. Nothing may use its bytes afterwards.
func (r *Region) Release() {
	if r.whole == nil {
		return
	}
	Discard(r.whole)
	shift := bits.Len(uint(len(r.whole) - 1))
	spareRegions.Lock()
	defer spareRegions.Unlock()
	spareRegions.byShift[shift], r.whole = append(spareRegions.byShift[shift], *r), nil
}
