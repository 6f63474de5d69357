package share

import (
	"slices"
	"time"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
)

// queue is a window in service on its partition's leader. Its group's lock guards it.
//
// Each change raises version and takes effect at once, but no client hears of it until stored has caught up.
type queue struct {
	window
	group     *group
	id        protocol.PartitionID
	partition *replication.Partition
	unlisten  func()

	claimed    bool  // the coordinator has sent the stored state; start is still -1 if there was none
	stateEpoch int32 // the coordinator takes writes only under the epoch of the latest claim
	// unreachable is set while the last exchange with the coordinator has failed.
	unreachable bool
	// ended is why the queue is out of service for good.
	ended error

	version, sending, stored uint64
	listed                   bool      // in the group's list of claims or of writes
	checkedAt                time.Time // when the coordinator was last asked whether the claim stands

	sessions int
	reading  bool       // a fetch is reading the log, outside the lock
	hungry   []*Request // fetches that wait for records, oldest first
	awaiting []*Request // requests that wait for stored to move

	burying  bool // dead letters are being written
	buryAt   time.Time
	warnedAt time.Time
}

func (q *queue) terms(now time.Time, closing bool) terms {
	return terms{q.group.settings(), now, q.version + 1, closing}
}

// changed notes a change that must be stored, and returns the version that covers it.
func (q *queue) changed() uint64 {
	q.version++
	q.group.list(q)
	return q.version
}

// stop takes the queue out of service. Its locks end with it.
func (q *queue) stop(cause error) {
	if q.ended != nil {
		return
	}
	q.ended = cause
	delete(q.group.queues, q.id)
	q.unlisten()
	q.wakeAll()
}

func (q *queue) wakeAll() {
	for _, r := range slices.Concat(q.hungry, q.awaiting) {
		r.raise()
	}
}

// retireIfIdle drops a queue that holds nothing but what the coordinator has.
func (q *queue) retireIfIdle() {
	if q.sessions == 0 && (q.stored == q.version || q.unreachable) && !q.burying && !q.has(acquired) {
		q.stop(errRetired)
	}
}

// logChanged is called when the partition's high watermark, start or leader has changed.
func (q *queue) logChanged() {
	q.group.mu.Lock()
	defer q.group.mu.Unlock()
	if q.ended == nil {
		q.offer()
	}
}

// bounds ends the queue if this node no longer leads the partition.
func (q *queue) bounds() (replication.Bounds, bool) {
	bounds, err := q.partition.Bounds(q.group.settings().ShareReadCommitted)
	if err != nil {
		q.stop(err)
	}
	return bounds, err == nil
}

// offer wakes the fetch that has waited longest, if there is something for it. That fetch offers again when it is
// done, so a few records do not wake a crowd.
func (q *queue) offer() {
	if q.ended != nil || len(q.hungry) == 0 {
		return
	}
	bounds, ok := q.bounds()
	hasRoom := q.end-q.start < int64(q.group.settings().SharePartitionMaxRecordLocks)
	if !ok || !q.claimed || q.reading || (!hasRoom || q.end >= bounds.Visible) && !q.has(available) {
		return
	}
	for _, r := range q.hungry {
		if r.raise(); r.minBytes <= 1 { // the others may choose to go on waiting
			return
		}
	}
}

// dismissWaiting answers the waiting fetches with nothing, if a member that closes has returned records. Members
// often close together, and each first sees its last fetch out, so the records would pass through them all. Only
// those that stay will ask again.
func (q *queue) dismissWaiting() {
	if q.has(available) {
		for _, r := range q.hungry {
			r.dismissed = true
			r.raise()
		}
	}
}

// hasEarlierTaker reports whether a fetch that takes whatever there is has waited longer than r.
func (q *queue) hasEarlierTaker(r *Request) bool {
	i := slices.IndexFunc(q.hungry, func(other *Request) bool { return other == r || other.minBytes <= 1 })
	return i >= 0 && q.hungry[i] != r
}

// releaseIf ends the locks that match.
func (q *queue) releaseIf(matches func(*status) bool, t terms) {
	if q.ended == nil && q.window.releaseIf(matches, t) {
		if q.changed(); t.closing {
			q.dismissWaiting()
		}
		q.offer()
	}
}

func (q *queue) tick(now time.Time) {
	if _, ok := q.bounds(); !ok {
		return
	}
	q.releaseIf(func(s *status) bool { return !s.expires.After(now) }, q.terms(now, false))
	for i := range q.runs {
		if q.runs[i].state == acquired {
			q.group.tickBy(q.runs[i].expires)
		}
	}
	q.bury(now)
	q.retireIfIdle()
}

func without(requests []*Request, r *Request) []*Request {
	return slices.DeleteFunc(requests, func(other *Request) bool { return other == r })
}
