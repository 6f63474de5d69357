package share

import (
	"slices"
	"testing"
)

func TestLettersWaitUntilTheirRecordsAreReadableAndTheVerdictIsStored(t *testing.T) {
	var w window
	w.extend(4, status{state: rejected})
	w.extend(6, status{state: available})
	w.extend(9, status{state: exhausted, version: 1})
	w.extend(12, status{state: rejected, version: 2})
	for _, c := range []struct {
		highWatermark int64
		want          []stretch
		behind        bool
	}{
		{0, nil, true},
		{3, []stretch{{0, 3}}, true},
		{6, []stretch{{0, 4}}, true},
		{9, []stretch{{0, 4}, {6, 9}}, false},
		{12, []stretch{{0, 4}, {6, 9}}, false},
	} {
		runs, behind := w.givenUp(1, c.highWatermark)
		if !slices.EqualFunc(runs, c.want, func(r run, s stretch) bool { return r.stretch == s }) || behind != c.behind {
			t.Errorf("below %d: got %v and %v, want %v and %v", c.highWatermark, runs, behind, c.want, c.behind)
		}
	}
}
