package share

import (
	"math"
	"time"
)

// maxAdmitted is the most offsets of one batch that enter a window at a time. A window may pass its limit to take
// a batch whole, and this bounds the state that acknowledging such a batch can leave.
const maxAdmitted = 1 << 15

// appetite is how many records a fetch asks for, and how it wants them cut.
type appetite struct {
	records  int
	unitSize int
	exact    bool // records is a limit; otherwise whole batches are sent
}

// batch is what a window needs to know of a batch in the log.
type batch struct {
	stretch
	bytes   int
	aborted bool
}

// plan is what a fetch should read.
type plan struct {
	stretch
	appetite
	fresh bool // it may move the window's end
}

// plan returns false if the window has nothing to give out of a log that is readable below visible.
func (w *window) plan(want appetite, visible int64, maxLocks, deliveryLimit int) (plan, bool) {
	room := int64(maxLocks) - (w.end - w.start)
	if room > 0 {
		want.records = min(want.records, int(room))
	}
	picks, more := w.choose(want, visible, deliveryLimit, nil)
	p := plan{stretch{w.end, w.end}, want, more > 0 && room > 0 && w.end < visible}
	if len(picks) > 0 {
		p.stretch = stretch{picks[0].first, picks[len(picks)-1].next}
	}
	if p.fresh {
		p.next = min(w.end+int64(more), visible)
	}
	return p, p.first < p.next
}

// choose appends the available records below an offset that one fetch gets, and says how many more it could take.
//
// A record that keeps failing must not use up its neighbours' deliveries. So from half the limit on a unit goes out
// alone, in pieces that halve with each attempt, and the last attempt is one record at a time.
func (w *window) choose(want appetite, below int64, deliveryLimit int, picks []run) (_ []run, more int) {
	suspect := max(2, (deliveryLimit+1)/2)
	taken, most, wary := 0, math.MaxInt, false
	if want.exact {
		most = want.records
	}
	for _, r := range w.runs {
		if r.state != available {
			continue
		}
		newUnit := taken > 0 && r.unitFirst != picks[len(picks)-1].unitFirst
		if r.first >= below || taken >= most || newUnit && (wary || taken >= want.records) {
			return picks, 0
		}
		if count := r.failures(); count >= suspect {
			lastTry := count >= deliveryLimit-1
			switch {
			case taken > 0 && (lastTry || !wary):
				return picks, 0
			case lastTry:
				most = 1
			case !wary:
				most = min(most, max(1, int(r.unitSize)>>(count-suspect+1)))
			}
			wary = true
		}
		r.next = min(r.next, below)
		r.next = r.first + int64(min(r.size(), most-taken))
		picks, taken = append(picks, r), taken+r.size()
	}
	if wary {
		return picks, 0
	}
	return picks, max(want.records-taken, 0)
}

// absorb takes in what was read for a plan: batches, and nothing else below next.
func (w *window) absorb(p plan, batches []batch, next int64) {
	if p.fresh {
		w.admit(batches, next, p.appetite)
	}
	var absent []stretch
	covered := p.first
	for _, b := range batches {
		if b.aborted {
			continue
		}
		if covered < b.first {
			absent = append(absent, stretch{covered, b.first})
		}
		covered = b.next
	}
	if covered < next {
		absent = append(absent, stretch{covered, next})
	}
	w.skip(absent...)
}

// admit moves the window's end over batches. A unit ends with the batch that fills it.
func (w *window) admit(batches []batch, next int64, want appetite) {
	endUnit := func(next int64) {
		w.extend(next, status{unitFirst: w.end, unitSize: int32(min(next-w.end, maxAdmitted))})
	}
	for _, b := range batches {
		if !want.exact && b.first-w.end >= int64(want.unitSize) {
			endUnit(b.first)
		}
		if cut := max(b.first, w.end) + maxAdmitted; b.next > cut {
			endUnit(cut)
			return
		}
	}
	endUnit(next)
}

// move changes the picked records that are in one state.
func (w *window) move(picks []run, from state, change func(*status)) {
	var room [8]stretch
	stretches := room[:0]
	for i := range picks {
		stretches = append(stretches, picks[i].stretch)
	}
	w.edit(stretches, func(s *status, _ int) {
		if s.state == from {
			change(s)
		}
	})
}

func (w *window) reserve(picks []run) {
	w.move(picks, available, func(s *status) { s.state = reserved })
}

// unreserve returns records that never left the broker, so they have used up no delivery.
func (w *window) unreserve(picks []run) {
	w.move(picks, reserved, func(s *status) { s.state = available })
}

func (w *window) lock(picks []run, member string, expires time.Time) {
	w.move(picks, reserved, func(s *status) { s.state, s.count, s.member, s.expires = acquired, s.count+1, member, expires })
}
