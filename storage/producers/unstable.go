package producers

import "slices"

// unstable holds the transactions that keep the last stable offset back.
type unstable struct {
	open []int64 // first offsets, ascending
	// ended holds transactions whose marker may still be lost. Both fields ascend: one that began
	// later and ended sooner than another can never be the first unstable, so it is not kept.
	ended []ended
}

type ended struct{ firstOffset, markerOffset int64 }

func (u *unstable) begin(firstOffset int64) { u.open = append(u.open, firstOffset) }

// end closes a transaction and returns the last stable offset once its marker is replicated.
func (u *unstable) end(firstOffset, markerOffset int64) int64 {
	if i, found := slices.BinarySearch(u.open, firstOffset); found {
		u.open = slices.Delete(u.open, i, i+1)
	}
	keep := len(u.ended)
	for keep > 0 && u.ended[keep-1].firstOffset > firstOffset {
		keep--
	}
	u.ended = append(u.ended[:keep], ended{firstOffset, markerOffset})
	if len(u.open) > 0 {
		return u.open[0]
	}
	return markerOffset + 1
}

// FirstUnstable returns the first offset of the earliest transaction that is open, or whose marker
// is not below highWatermark. It forgets those that have become stable, so highWatermark must not
// fall between calls.
func (s *State) FirstUnstable(highWatermark int64) (offset int64, ok bool) {
	u := &s.unstable
	stable := 0
	for stable < len(u.ended) && u.ended[stable].markerOffset < highWatermark {
		stable++
	}
	if stable > 0 {
		u.ended = slices.Delete(u.ended, 0, stable)
	}
	switch {
	case len(u.ended) > 0 && (len(u.open) == 0 || u.ended[0].firstOffset < u.open[0]):
		return u.ended[0].firstOffset, true
	case len(u.open) > 0:
		return u.open[0], true
	}
	return 0, false
}
