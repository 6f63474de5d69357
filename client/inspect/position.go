package inspect

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// PositionForms lists what ParsePosition reads.
const PositionForms = "start, end, an offset, -N (before the end), a time (2026-05-01T12:00:00Z, @MILLISECONDS) or an age (-90m, -2d)"

// Position is a place in any partition's log. The zero value is its start.
type Position struct {
	kind   positionKind
	amount int64
}

type positionKind int

const (
	atStart positionKind = iota
	atOffset
	beforeEnd
	atTime
)

// The two ends of a log.
var (
	Start = Position{kind: atStart}
	End   = Position{kind: beforeEnd}
)

// Offset returns the offset, if the position is a plain one.
func (p Position) Offset() (int64, bool) { return p.amount, p.kind == atOffset }

var days = regexp.MustCompile(`^-(\d{1,5})d$`)

// ParsePosition reads one of PositionForms. A time needs its zone, since a guess would miss by hours.
func ParsePosition(text string, now time.Time) (Position, error) {
	switch text {
	case "start", "earliest", "beginning":
		return Start, nil
	case "end", "latest":
		return End, nil
	}
	if number, err := strconv.ParseUint(text, 10, 63); err == nil {
		return Position{atOffset, int64(number)}, nil
	}
	if number, err := strconv.ParseUint(strings.TrimPrefix(text, "-"), 10, 63); err == nil {
		return Position{beforeEnd, int64(number)}, nil
	}
	if number, err := strconv.ParseUint(strings.TrimPrefix(text, "@"), 10, 63); err == nil {
		return Position{atTime, int64(number)}, nil
	}
	at, err := time.Parse(time.RFC3339, text)
	if match := days.FindStringSubmatch(text); match != nil {
		var count int
		count, err = strconv.Atoi(match[1])
		at = now.UTC().AddDate(0, 0, -count)
	} else if age, ageErr := time.ParseDuration(text); ageErr == nil && age < 0 {
		at, err = now.Add(age), nil
	}
	if err != nil {
		return Position{}, fmt.Errorf("%q is not a position; write %s", text, PositionForms)
	}
	return Position{atTime, max(at.UnixMilli(), 0)}, nil
}
