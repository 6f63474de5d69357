package main

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	monitorPeriod = 100 * time.Millisecond
	// busyWaits is how often the threads of a busy process go to sleep in a period.
	busyWaits = 150
	// calmPeriods is how long a busy spell is taken to last.
	calmPeriods = 10
)

// calmMonitor keeps Go's monitor thread at its slowest pace while the node is busy. The monitor sleeps
// whenever every processor is idle, and the next system call has it poll every 20 µs again. On a broker
// that happens at each sync, and costs up to a fifth of its CPU time. One processor that is never idle prevents it.
func calmMonitor() {
	for remaining := 0; ; remaining = max(remaining-1, 0) {
		before := threadWaits()
		if remaining > 0 {
			sleepOnProcessor(monitorPeriod)
		} else {
			time.Sleep(monitorPeriod)
		}
		if threadWaits()-before >= busyWaits {
			remaining = calmPeriods + 1
		}
	}
}

func threadWaits() int64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // It fails only on bad arguments.
	return usage.Nvcsw
}

// sleepOnProcessor sleeps without telling the scheduler. The signal that preempts a goroutine ends each
// nap, so the collector does not wait for it.
func sleepOnProcessor(d time.Duration) {
	nap := unix.NsecToTimespec(int64(d / 5))
	for began := time.Now(); time.Since(began) < d; {
		_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&nap)), 0, 0) // Its only error is that signal.
	}
}
