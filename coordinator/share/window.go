package share

import (
	"slices"
	"time"
)

// state is what has become of a record.
type state int8

const (
	available state = iota
	reserved        // picked for a fetch, which waits for that to be stored
	acquired        // locked for a member
	rejected        // on its way to the dead-letter topic, as is exhausted
	exhausted
	settled // accepted, given up on, or not there at all
)

// status is what the records of a run have in common. Fields that do not apply to the state are zero.
type status struct {
	state state
	count int16 // deliveries so far
	// excused is how many of them ended because the member closed its session. It is not stored.
	excused int16
	// Records first handed out together form a unit, which is also handed out again together.
	unitSize  int32
	unitFirst int64

	member  string    // acquired
	expires time.Time // acquired
	version uint64    // rejected, exhausted: the queue's version that made them so
}

// failures is the deliveries that count against the limit.
func (s *status) failures() int { return int(s.count - s.excused) }

// stretch is the offsets in [first, next).
type stretch struct{ first, next int64 }

func (s stretch) size() int { return int(s.next - s.first) }

type run struct {
	stretch
	status
}

// window is one group's progress through one partition. Everything below start is settled, and nothing from end
// on has been handed out.
//
// Invariant: runs cover [start, end) exactly, neighbours differ, and the first is not settled.
type window struct {
	start, end int64
	runs       []run
	spare      []run
}

// edit calls change with the part of each run that lies in a stretch, and that stretch's index. The stretches
// must be in order and apart.
func (w *window) edit(stretches []stretch, change func(s *status, index int)) {
	if len(stretches) == 0 {
		return
	}
	old, i := w.runs, 0
	w.runs = w.spare[:0]
	for _, r := range old {
		for r.first < r.next {
			for i < len(stretches) && stretches[i].next <= r.first {
				i++
			}
			w.runs = append(w.runs, r)
			last := &w.runs[len(w.runs)-1]
			switch {
			case i == len(stretches):
			case r.first < stretches[i].first:
				last.next = min(r.next, stretches[i].first)
			default:
				last.next = min(r.next, stretches[i].next)
				change(&last.status, i)
			}
			r.first = last.next
			w.tidy()
		}
	}
	clear(old)
	w.spare = old
}

// editAll calls change with every run.
func (w *window) editAll(change func(*status)) {
	w.edit([]stretch{{w.start, w.end}}, func(s *status, _ int) { change(s) })
}

// extend adds the offsets from end to next.
func (w *window) extend(next int64, s status) {
	if next > w.end {
		w.runs, w.end = append(w.runs, run{stretch{w.end, next}, s}), next
		w.tidy()
	}
}

// tidy restores the invariant after a run was appended.
func (w *window) tidy() {
	switch n := len(w.runs); {
	case n == 1 && w.runs[0].state == settled:
		w.start, w.runs = w.runs[0].next, w.runs[:0]
	case n > 1 && w.runs[n-2].status == w.runs[n-1].status:
		w.runs[n-2].next, w.runs = w.runs[n-1].next, w.runs[:n-1]
	}
}

// from returns the runs that end after offset.
func (w *window) from(offset int64) []run {
	i, _ := slices.BinarySearchFunc(w.runs, offset, func(r run, offset int64) int {
		if r.next <= offset {
			return -1
		}
		return 1
	})
	return w.runs[i:]
}

func (w *window) has(wanted state) bool {
	for i := range w.runs {
		if w.runs[i].state == wanted {
			return true
		}
	}
	return false
}

// skip settles the available records in the stretches, which the log does not hold or must not show.
func (w *window) skip(stretches ...stretch) {
	w.edit(stretches, func(s *status, _ int) {
		if s.state == available {
			*s = status{state: settled}
		}
	})
}

// skipBelow follows the log's start. Members keep what they hold.
func (w *window) skipBelow(offset int64) {
	if offset > w.start {
		w.skip(stretch{w.start, offset})
		w.extend(offset, status{state: settled})
	}
}
