package storage

import (
	"sync"
	"time"
)

// progress restarts the measure of how long the holder of d.io has been stalled.
func (d *dir) progress() { d.busy.start(d.store.now()) }

// stopwatch shows other goroutines how long an operation has been running.
type stopwatch struct {
	mu    sync.Mutex
	since time.Time
}

func (s *stopwatch) start(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.since = now
}

func (s *stopwatch) stop() { s.start(time.Time{}) }

func (s *stopwatch) elapsed(now time.Time) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.since.IsZero() {
		return 0
	}
	return now.Sub(s.since)
}

func (d *dir) stalledFor() time.Duration {
	if d.err() != nil {
		return 0
	}
	now := d.store.now()
	return max(d.busy.elapsed(now), d.committer.busy.elapsed(now))
}

func (d *dir) hung() bool { return d.stalledFor() > d.store.config.Load().LogDirFailureTimeout }
