package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"github.com/weirmq/weir/config"
)

// heapFloor is never touched, so it takes no memory. It counts as live, which keeps a lightly
// loaded node from collecting its small heap several times a second.
var heapFloor []byte

// tuneRuntime fits Go's scheduler and collector to a broker, unless the environment says otherwise.
func tuneRuntime(cfg *config.Broker) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(cfg.MemoryShares().Heap)
	}
	if os.Getenv("GOMAXPROCS") == "" {
		// A goroutine that waits for the disk keeps its processor for a while, and two often do:
		// the journal's and the segments'.
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
	}
	if os.Getenv("GOGC") == "" && heapFloor == nil {
		heapFloor = make([]byte, min(16<<20, cfg.MemoryMaxBytes/64))
	}
}
