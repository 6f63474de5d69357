package main

import (
	"syscall"
	"time"
)

// sleepUntil sleeps in the kernel, because Go's timers can be a millisecond late.
func sleepUntil(at time.Time) {
	for left := time.Until(at); left > 0; left = time.Until(at) {
		_ = syscall.Nanosleep(new(syscall.NsecToTimespec(int64(left))), nil) // A signal only ends it early.
	}
}
