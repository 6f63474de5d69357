package broker

import (
	"math"
	"sync"

	"golang.org/x/sys/unix"
)

// descriptorsForClients is how many connections the process can afford. The rest of its descriptors
// are for storage and etcd, to which running out is fatal.
var descriptorsForClients = sync.OnceValue(func() int {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur/8*5, math.MaxInt32))
})
