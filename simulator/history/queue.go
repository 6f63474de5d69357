package history

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// The violations of a queue, beside ErrLost for a record that it never delivered.
var (
	ErrTwoHolders  = errors.New("record with two holders")
	ErrRedelivered = errors.New("record delivered after its acceptance was confirmed")
	ErrDropped     = errors.New("record neither accepted nor dead-lettered")
)

// Verdict is what a consumer says of a record.
type Verdict int

// The verdicts, with their values on the wire. Abandon is said by closing the session or by giving up on it.
const (
	Abandon Verdict = iota
	Accept
	Release
	Reject
	Renew
)

// Queue is what one share group did with one partition, from offset 0 on and reading committed records.
//
// A consumer must give its verdict on a record before it can be delivered that record again, or else use a new member
// ID: a broker cannot tell which of a member's deliveries a verdict is for.
type Queue struct {
	history   *History
	partition string
	limit     int

	records   map[int64]*queued
	moments   Moment
	disrupted Moment
}

// Moment orders the events of a queue. The zero value is before them all.
type Moment int64

// Delivery is one record in one consumer's hands.
type Delivery struct {
	Record
	Member string
	Count  int
	// Asked is a moment before the fetch was sent.
	Asked Moment
	// The lock lasts at least from Received to HeldUntil, on the caller's clock. They may be left out.
	Received, HeldUntil time.Duration

	verdict Verdict
	judged  bool
}

type queued struct {
	deliveries []*Delivery
	// final is a delivery whose holder is known to have had the last word.
	final     *Delivery
	confirmed Moment
	buried    bool
}

// NewQueue starts the history of a group whose share.delivery.count.limit is limit.
func (h *History) NewQueue(partition string, limit int) *Queue {
	return &Queue{history: h, partition: partition, limit: limit, records: map[int64]*queued{}}
}

func (q *Queue) lock() func() {
	q.history.mu.Lock()
	q.moments++
	return q.history.mu.Unlock
}

func (q *Queue) violated(kind error, format string, args ...any) {
	q.history.note(q.history.partitions[q.partition].errorf(kind, format, args...))
}

// Now returns a moment after all that has been noted.
func (q *Queue) Now() Moment {
	defer q.lock()()
	return q.moments
}

// Disrupted notes that a leader is taking the queue over, which ends every lock.
func (q *Queue) Disrupted() {
	defer q.lock()()
	q.disrupted = q.moments
}

// Delivered notes that a consumer has received a record. A Count of 0 says only that, and is never judged.
func (q *Queue) Delivered(d Delivery) *Delivery {
	defer q.lock()()
	r := q.records[d.Offset]
	if r == nil {
		r = new(queued)
		q.records[d.Offset] = r
	}
	if r.confirmed > 0 && (d.Asked > r.confirmed || r.final != nil && d.Count > r.final.Count) {
		q.violated(ErrRedelivered, "%v", &d)
	}
	for _, other := range r.deliveries {
		switch {
		case other.Record != d.Record:
			q.violated(ErrTwoValues, "%v, and then %v", other, &d)
		case d.Count == 0:
		case other.Count == d.Count && d.Count < q.limit: // A change of leader repeats the last delivery.
			q.violated(ErrTwoHolders, "%v, and %v", other, &d)
		case other.Count < d.Count && d.Received < other.HeldUntil && other.Asked > q.disrupted && (!other.judged || other.verdict == Renew):
			q.violated(ErrTwoHolders, "%v, while the lock of %v had %v to run", &d, other, other.HeldUntil-d.Received)
		}
	}
	r.deliveries = append(r.deliveries, &d)
	return &d
}

// Judging notes a verdict before it is sent.
func (q *Queue) Judging(d *Delivery, verdict Verdict) {
	defer q.lock()()
	if !d.settling() {
		d.verdict, d.judged = verdict, true
	}
}

func (d *Delivery) settling() bool { return d.judged && (d.verdict == Accept || d.verdict == Reject) }

// Confirmed notes that the broker has confirmed d's verdict.
func (q *Queue) Confirmed(d *Delivery) {
	defer q.lock()()
	r := q.records[d.Offset]
	if d.settling() && r.confirmed == 0 {
		r.confirmed = q.moments
	}
	// Like Kafka, the broker confirms any verdict on a record that is already settled.
	if slices.ContainsFunc(r.deliveries, func(other *Delivery) bool { return other != d && other.settling() || other.Count >= q.limit }) {
		return
	}
	if d.settling() {
		r.final = d
		if i := slices.IndexFunc(r.deliveries, func(other *Delivery) bool { return other.Count > d.Count }); i >= 0 {
			q.violated(ErrTwoHolders, "the verdict on %v was confirmed after %v", d, r.deliveries[i])
		}
	}
}

// Buried notes that the dead-letter topic has a record.
func (q *Queue) Buried(offset int64) {
	defer q.lock()()
	r := q.records[offset]
	if r == nil || !slices.ContainsFunc(r.deliveries, func(d *Delivery) bool { return d.verdict == Reject || d.Count >= q.limit-1 }) {
		q.violated(ErrInvented, "a dead letter for offset %d, which was neither rejected nor exhausted", offset)
		return
	}
	r.buried = true
}

// Drained notes that the broker holds everything below end to be settled. History.Check then finds what was never
// delivered, or should not have been.
func (q *Queue) Drained(end int64) {
	read := Read{Reader: "the share group", Upto: end, ReadCommitted: true}
	unlock := q.lock()
	for _, offset := range slices.Sorted(maps.Keys(q.records)) {
		r := q.records[offset]
		if offset >= end {
			break
		}
		read.Records = append(read.Records, r.deliveries[0].Record)
		if !r.buried && !slices.ContainsFunc(r.deliveries, func(d *Delivery) bool { return d.verdict == Accept }) {
			q.violated(ErrDropped, "%v", r.deliveries[len(r.deliveries)-1])
		}
	}
	unlock()
	q.history.Saw(q.partition, read)
}

func (d *Delivery) String() string {
	return fmt.Sprintf("delivery %d of %v to %s", d.Count, d.Record, d.Member)
}
