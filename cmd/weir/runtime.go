package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/weirmq/weir/config"
)

// heapFloor is never touched, so it takes no memory. It counts as live, which keeps a lightly
// loaded node from collecting its small heap several times a second.
var heapFloor []byte

// With profiles on, one contention in this many is recorded, and one wait for each such time spent waiting.
const (
	sampledContentions = 100
	sampledWait        = 100 * time.Millisecond
)

// tuneRuntime fits Go's scheduler and collector to a broker, unless the environment says otherwise.
func tuneRuntime(cfg *config.Broker) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(cfg.MemoryShares().Heap)
	}
	if os.Getenv("GOMAXPROCS") == "" {
		// One is for calmMonitor, and one for goroutines in system calls that keep their processors.
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
		go calmMonitor()
	}
	if cfg.Web().Profiles {
		runtime.SetMutexProfileFraction(sampledContentions)
		runtime.SetBlockProfileRate(int(sampledWait))
	}
	if os.Getenv("GOGC") == "" && heapFloor == nil {
		heapFloor = make([]byte, min(16<<20, cfg.MemoryMaxBytes/64))
	}
}
