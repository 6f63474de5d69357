package config

import (
	"math"
	"testing"
	"time"
)

func TestStartOfAShareGroup(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"latest": StartLatest, "earliest": StartEarliest, "by_duration:PT0S": 0, "by_duration:pt1.5s": 1500 * time.Millisecond,
		"by_duration:P1DT2H3M": 26*time.Hour + 3*time.Minute, "by_duration:P99999999999999999999D": math.MaxInt64/2 + 1,
	} {
		age, ok := parseStartAge(value)
		equal(t, value, []any{age, ok}, []any{want, true})
	}
	for _, value := range []string{"", "none", "by_duration", "by_duration:", "by_duration:P", "by_duration:P1DT", "by_duration:-PT1H", "by_duration:P1M", "by_duration:1h"} {
		_, ok := parseStartAge(value)
		equal(t, value, ok, false)
	}
}
