package coordinator

import (
	"container/heap"
	"time"
)

// Timer calls a function inside its shard at a set time. It dies with the machine.
type Timer struct {
	host  *Host
	fire  func()
	at    time.Time
	order uint64 // breaks ties, so that timers due together fire in the order they were set
	slot  int    // place in the heap; -1 while stopped
}

// NewTimer returns a stopped timer.
func (h *Host) NewTimer(fire func()) *Timer { return &Timer{host: h, fire: fire, slot: -1} }

// Reset makes the timer fire once, after the delay, instead of whenever it was due.
func (t *Timer) Reset(delay time.Duration) {
	h := t.host
	h.timersSet++
	t.at, t.order = h.now.Add(delay), h.timersSet
	if t.slot < 0 {
		heap.Push(&h.timers, t)
	} else {
		heap.Fix(&h.timers, t.slot)
	}
}

// Stop cancels the timer. A nil timer counts as stopped.
func (t *Timer) Stop() {
	if t.Running() {
		heap.Remove(&t.host.timers, t.slot)
	}
}

// Running reports whether the timer has yet to fire.
func (t *Timer) Running() bool { return t != nil && t.slot >= 0 }

// fireTimers runs the timers that are due. One set meanwhile waits for the next call, however short its delay.
func (h *Host) fireTimers() {
	last := h.timersSet
	for len(h.timers) > 0 && h.broken == nil {
		next := h.timers[0]
		if next.at.After(h.now) || next.order > last {
			return
		}
		next.Stop()
		next.fire()
	}
}

type timerHeap []*Timer

func (q timerHeap) Len() int { return len(q) }

func (q timerHeap) Less(i, j int) bool {
	if order := q[i].at.Compare(q[j].at); order != 0 {
		return order < 0
	}
	return q[i].order < q[j].order
}

func (q timerHeap) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].slot, q[j].slot = i, j
}

func (q *timerHeap) Push(item any) {
	t := item.(*Timer)
	t.slot = len(*q)
	*q = append(*q, t)
}

func (q *timerHeap) Pop() any {
	last := len(*q) - 1
	t := (*q)[last]
	(*q)[last], t.slot = nil, -1
	*q = (*q)[:last]
	return t
}
