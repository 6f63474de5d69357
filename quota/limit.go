package quota

import (
	"maps"
	"math"
	"sync"
	"time"
)

const (
	// longest is what throttle_time_ms can say. It bounds every burst and debt, so sums cannot overflow.
	longest = math.MaxInt32 * time.Millisecond

	// maxMeters bounds the clients that are measured apart. Beyond it, each user's newcomers share one
	// of crowdMeters, so inventing more client IDs gains nothing and takes no memory.
	maxMeters   = 100_000
	crowdMeters = 1024
	sweepPeriod = 5 * time.Second
)

// meters holds, for each account, the time at which its use so far is paid off. An account whose
// time has passed is the same as none, so it can be forgotten.
type meters struct {
	mu      sync.Mutex
	origin  time.Time
	paidOff map[uint64]time.Duration // since origin
	crowd   [crowdMeters]time.Duration
	swept   time.Duration
}

// Limit is one quota as it applies to one client. The zero value is no quota, and never delays.
//
// It is a token bucket that can go into debt: use is free until it exceeds a burst, and beyond that
// the client must wait until the excess is paid off at the quota's rate.
type Limit struct {
	meters          *meters
	key, crowdKey   uint64
	rate            float64
	burst, maxDelay time.Duration
}

// IsSet reports whether there is a quota.
func (l *Limit) IsSet() bool { return l.meters != nil }

// Burst returns the most that can be used at once without a delay.
func (l *Limit) Burst() float64 { return l.rate * l.burst.Seconds() }

// Charge records use, or takes it back if amount is negative, and returns how long the client must wait.
func (l *Limit) Charge(amount float64, now time.Time) time.Duration {
	return l.update(now, func(owed time.Duration) (time.Duration, time.Duration) {
		// A debt beyond the longest delay would never be worked off.
		owed = min(owed+l.cost(amount), l.burst+l.maxDelay)
		return owed, owed - l.burst
	})
}

// Delay returns how long the client must wait to be out of debt.
func (l *Limit) Delay(now time.Time) time.Duration { return l.Charge(0, now) }

// Take records use only if it fits. Otherwise it returns how long the client must wait until it does.
// What exceeds a whole burst fits when the client owes nothing, or it could never pass.
func (l *Limit) Take(amount float64, now time.Time) time.Duration {
	return l.update(now, func(owed time.Duration) (time.Duration, time.Duration) {
		cost := l.cost(amount)
		if wait := owed + min(cost, l.burst) - l.burst; wait > 0 {
			return owed, wait
		}
		return owed + cost, 0
	})
}

func (l *Limit) cost(amount float64) time.Duration {
	if amount == 0 { // The rate may be too small to tell from 0.
		return 0
	}
	return time.Duration(max(min(amount/l.rate*float64(time.Second), float64(longest)), -float64(longest)))
}

// update replaces the time that the account needs to pay off its use, and returns the delay in whole milliseconds.
func (l *Limit) update(now time.Time, change func(owed time.Duration) (next, delay time.Duration)) time.Duration {
	m := l.meters
	if m == nil {
		return 0
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	at := m.advance(now)
	paidOff, apart := m.paidOff[l.key]
	crowd := &m.crowd[l.crowdKey%crowdMeters]
	if apart = apart || len(m.paidOff) < maxMeters; !apart {
		paidOff = *crowd
	}
	owed, delay := change(max(paidOff-at, 0))
	switch {
	case !apart:
		*crowd = at + owed
	case owed > 0:
		m.paidOff[l.key] = at + owed
	default:
		delete(m.paidOff, l.key)
	}
	return min((max(delay, 0) + time.Millisecond - 1).Truncate(time.Millisecond), l.maxDelay)
}

// advance returns now in the meters' terms, and at times forgets the accounts that owe nothing.
func (m *meters) advance(now time.Time) time.Duration {
	if m.paidOff == nil {
		m.origin, m.paidOff = now, map[uint64]time.Duration{}
	}
	at := now.Sub(m.origin)
	if at-m.swept >= sweepPeriod {
		m.swept = at
		maps.DeleteFunc(m.paidOff, func(_ uint64, paidOff time.Duration) bool { return paidOff <= at })
	}
	return at
}
