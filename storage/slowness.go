package storage

import (
	"sync"
	"time"
)

// A disk that is only busy takes long because it has much to write. So lateness and patience both grow
// with the bytes, at rates far below those of any working disk.
const (
	// A commit is late after promptCommit, plus its bytes at commitBytesPerSecond.
	promptCommit         = 200 * time.Millisecond
	commitBytesPerSecond = 20 << 20
	// A commit may also have to wait for a checkpoint's sync, which goes at least this fast.
	checkpointBytesPerSecond = 100 << 20
	// slowForAtLeast keeps a node from rejoining its ISRs between two late commits.
	slowForAtLeast = 5 * time.Second
)

// slowness judges a disk by the time spent in an unbroken run of late commits. That time is summed
// from samples, so a pause of the whole process is not held against the disk.
type slowness struct {
	mu        sync.Mutex
	lateAt    time.Time // of the commit under way; zero if there is none
	wasLate   bool      // the last commit
	waited    time.Duration
	sampledAt time.Time
	slowUntil time.Time
}

func timeToWrite(bytes, perSecond int64) time.Duration {
	return time.Duration(bytes * int64(time.Second/time.Microsecond) / perSecond * int64(time.Microsecond))
}

func (s *slowness) begin(now time.Time, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lateAt = now.Add(promptCommit + timeToWrite(bytes, commitBytesPerSecond))
}

func (s *slowness) end(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wasLate, s.lateAt = now.After(s.lateAt), (time.Time{}); !s.wasLate {
		s.waited = 0
	}
}

// sample counts for at most longestStep, and reports whether the disk is slow.
func (s *slowness) sample(now time.Time, longestStep, patience time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	step, slow := min(now.Sub(s.sampledAt), longestStep), now.Before(s.slowUntil)
	s.sampledAt = now
	if s.lateAt.IsZero() || !s.wasLate && !now.After(s.lateAt) {
		return slow
	}
	// One that is slow already stays so for as long as it is late.
	if s.waited += step; slow || s.waited >= patience {
		s.waited, s.slowUntil = 0, now.Add(slowForAtLeast)
		return true
	}
	return false
}

// Slow reports whether a directory's commits have been late, or one has hung, for as long as a broker
// may be silent. Call it once every heartbeat.
func (s *Store) Slow() (slow bool) {
	now, c := s.now(), s.config.Load()
	for _, d := range s.dirs {
		_, position := d.journal.positions()
		patience := c.BrokerSessionTimeout + timeToWrite(position-d.replayFrom.Load(), checkpointBytesPerSecond)
		slow = d.committer.slowness.sample(now, 2*c.BrokerHeartbeatInterval, patience) || slow
	}
	return slow
}
