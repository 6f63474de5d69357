// Package async holds the two ways in which weir's goroutines pause and wake each other.
package async

import (
	"context"
	"time"
)

// Sleep reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Wake rouses the goroutine that reads signal, which has room for one. It never waits, and waking
// twice is the same as waking once.
func Wake(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
