package storage

import "time"

const (
	// Commits overlap where one alone takes between these. Below, there is little to gain. Above, flights
	// that queued in the disk would be late, and a sound disk would count as slow.
	shortestFlight = 2 * flightSpacing
	longestFlight  = promptCommit / (2 * maxFlights)
	// commitsInARow tell the disk's nature from a busy processor.
	commitsInARow = 8
	// commitsAfterQueueing go one at a time before a disk that made flights queue is tried again.
	commitsAfterQueueing = 1024
)

// pace judges from a directory's latest commits whether they should overlap.
type pace struct {
	alone  time.Duration // of the latest that began with none ahead
	suited int           // in a row; negative after flights queued
	queued int           // in a row
}

func (p *pace) observe(took time.Duration, behindAnother bool) {
	if !behindAnother {
		p.alone = took
	}
	// A disk that serves one sync at a time gains nothing from overlap, and each write waits longer.
	if p.queued++; took <= 2*p.alone {
		p.queued = 0
	}
	switch {
	case p.queued >= commitsInARow:
		p.suited = -commitsAfterQueueing
	case p.suited >= 0 && (took < shortestFlight || p.alone > longestFlight):
		p.suited = 0
	default:
		p.suited++
	}
}

// favoursOverlap is false for a disk that has shown it can sync quickly: its commits are long only for their bytes.
func (c *committer) favoursOverlap() bool {
	return c.pace.suited >= commitsInARow && c.speed.latency >= flightSpacing
}
