package replication

import (
	"sync"
	"time"
)

// throttle limits the bytes a second that replicas outside the ISR may copy. A transfer may
// overdraw it; the next then waits until the debt is repaid.
type throttle struct {
	mu     sync.Mutex
	freeAt time.Time
}

// throttleBurst is how much unused time a throttle saves up.
const throttleBurst = time.Second

func (t *throttle) openAt() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.freeAt
}

func (t *throttle) charge(bytes int, bytesPerSecond int64, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if earliest := now.Add(-throttleBurst); t.freeAt.Before(earliest) {
		t.freeAt = earliest
	}
	// The cap lets a raised limit take effect soon, however low the old one was.
	seconds := min(float64(bytes)/float64(max(bytesPerSecond, 1)), 30)
	t.freeAt = t.freeAt.Add(time.Duration(seconds * float64(time.Second)))
}
