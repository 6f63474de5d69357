package replication

import (
	"slices"
	"sync"
	"time"
)

// throttle limits the bytes a second that replicas outside the ISR may copy. A transfer may
// overdraw it; the next then waits until the debt is repaid.
type throttle struct {
	mu     sync.Mutex
	freeAt time.Time
	rate   int64 // that the debt was run up at
}

// throttleBurst is how much unused time a throttle saves up.
const throttleBurst = time.Second

// throttleRecheck is how soon a follower that the throttle holds back notices a raised limit.
const throttleRecheck = time.Second

// openAt returns when the next transfer may start. Raising the limit forgives the debt.
func (t *throttle) openAt(bytesPerSecond int64) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	if bytesPerSecond > t.rate {
		t.freeAt = time.Time{}
	}
	return t.freeAt
}

// resumeAt returns when a throttled follower should next look at the throttle.
func (t *throttle) resumeAt(bytesPerSecond int64, now time.Time) time.Time {
	return now.Add(min(max(t.openAt(bytesPerSecond).Sub(now), 0), throttleRecheck))
}

func (t *throttle) charge(bytes int, bytesPerSecond int64, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if earliest := now.Add(-throttleBurst); t.freeAt.Before(earliest) {
		t.freeAt = earliest
	}
	t.rate = bytesPerSecond
	// The cap bounds the wait of a replica that is taken off the throttled list.
	seconds := min(float64(bytes)/float64(max(bytesPerSecond, 1)), 30)
	t.freeAt = t.freeAt.Add(time.Duration(seconds * float64(time.Second)))
}

// chargeMove holds a replica that the balancer is adding to balancer.bytes.per.second, for the records
// that were there when it began. Later ones go free, or a busy partition's move might never end. It
// returns when the follower may ask again.
func (f *following) chargeMove(bytes int, from, leaderEnd int64, now time.Time) (resumeAt time.Time) {
	p, m := f.partition, f.partition.manager
	if !p.state.Balancing || !slices.Contains(p.state.Adding, m.self) {
		return time.Time{}
	}
	if f.backlogEnd == 0 {
		f.backlogEnd = leaderEnd
	}
	if from >= f.backlogEnd {
		return time.Time{}
	}
	f.heldBy = (*Manager).moveResumeAt
	m.moveThrottle.charge(bytes, m.Config().BalancerBytesPerSecond, now)
	return m.moveResumeAt(now)
}

func (m *Manager) moveResumeAt(now time.Time) time.Time {
	return m.moveThrottle.resumeAt(m.Config().BalancerBytesPerSecond, now)
}
