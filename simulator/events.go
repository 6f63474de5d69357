package simulator

import (
	"math/bits"
	"time"
)

// event is something that is to happen on a host. Afterwards the host's waiting tasks are looked at.
type event struct {
	host *host
	run  func() // may be nil
	task *task  // to wake; may be nil
	// armed, if set, cancels the event unless it still holds the event's serial.
	armed *uint64
}

// appointment is when the event in a slot is due. It holds no pointer, so that it is cheap to move.
type appointment struct {
	at     time.Duration
	serial uint64
	slot   int
}

// before returns 1 if a is due first, and otherwise 0. A branch on that would be mispredicted half the time.
func (a appointment) before(b appointment) int {
	_, borrow := bits.Sub64(a.serial, b.serial, 0)
	_, borrow = bits.Sub64(uint64(a.at), uint64(b.at), borrow)
	return int(borrow)
}

// eventQueue is a binary heap. container/heap would allocate for each event.
type eventQueue struct {
	heap   []appointment
	events []event
	free   []int // slots of events
}

func (q *eventQueue) push(at time.Duration, serial uint64, e event) {
	a := appointment{at, serial, len(q.events)}
	if last := len(q.free) - 1; last >= 0 {
		a.slot, q.free = q.free[last], q.free[:last]
		q.events[a.slot] = e
	} else {
		q.events = append(q.events, e)
	}
	q.heap = append(q.heap, a)
	q.rise(len(q.heap)-1, a)
}

// rise puts a at i or above it.
func (q *eventQueue) rise(i int, a appointment) {
	for ; i > 0 && a.before(q.heap[(i-1)/2]) == 1; i = (i - 1) / 2 {
		q.heap[i] = q.heap[(i-1)/2]
	}
	q.heap[i] = a
}

func (q *eventQueue) pop() (appointment, event) {
	first, last, hole := q.heap[0], len(q.heap)-1, 0
	for child := 1; child < last; hole, child = child, 2*child+1 {
		child += q.heap[child+1].before(q.heap[child])
		q.heap[hole] = q.heap[child]
	}
	q.rise(hole, q.heap[last])
	q.heap, q.free = q.heap[:last], append(q.free, first.slot)
	return first, q.events[first.slot]
}
