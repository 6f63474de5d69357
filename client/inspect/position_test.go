package inspect

import (
	"testing"
	"time"
)

func TestParsePosition(t *testing.T) {
	now := time.UnixMilli(1_000_000_000)
	for text, want := range map[string]Position{
		"start": Start, "latest": End, "0": {atOffset, 0}, "010": {atOffset, 10}, "-10": {beforeEnd, 10}, "@5": {atTime, 5},
		"-1h30m": {atTime, 994_600_000}, "-2d": {atTime, 827_200_000}, "-99999d": {atTime, 0}, "1970-01-01T01:00:01+01:00": {atTime, 1000},
	} {
		if got, err := ParsePosition(text, now); got != want || err != nil {
			t.Errorf("%s: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "+1", "--1", "1h", "@-1", "1,000", "2026-05-01", "2026-05-01T12:00:00", "9223372036854775808"} {
		if got, err := ParsePosition(text, now); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}
