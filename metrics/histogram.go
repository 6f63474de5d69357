package metrics

import (
	"sync/atomic"
	"time"
)

// bounds are the upper ends of every histogram's buckets.
var bounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second,
}

// Histogram counts durations. The zero value is ready, and an observation is two atomic additions:
// Prometheus's own type takes several times as long, which the produce path would feel.
type Histogram struct {
	counts [len(bounds) + 1]atomic.Uint64
	micros atomic.Uint64 // nanoseconds would overflow within a day of 200,000 waiting fetches
}

// Observe counts one duration.
func (h *Histogram) Observe(d time.Duration) { h.ObserveMany(d, 1) }

// ObserveMany counts a duration several times.
func (h *Histogram) ObserveMany(d time.Duration, times uint64) {
	i := 0
	for i < len(bounds) && d > bounds[i] {
		i++
	}
	h.counts[i].Add(times)
	h.micros.Add(times * uint64(max(d+time.Microsecond/2, 0)/time.Microsecond))
}

// Count returns how many durations were observed.
func (h *Histogram) Count() (count uint64) {
	for i := range h.counts {
		count += h.counts[i].Load()
	}
	return count
}

func (h *Histogram) read() (count uint64, seconds float64, cumulative map[float64]uint64) {
	cumulative = make(map[float64]uint64, len(bounds))
	for i, bound := range bounds {
		count += h.counts[i].Load()
		cumulative[bound.Seconds()] = count
	}
	return count + h.counts[len(bounds)].Load(), float64(h.micros.Load()) / 1e6, cumulative
}
