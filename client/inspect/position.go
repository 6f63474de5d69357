package inspect

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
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

// Span is the offsets that a partition holds: from Start up to, but without, End.
type Span struct{ Start, End int64 }

// Clamp returns the nearest offset at which a reader may stand.
func (s Span) Clamp(offset int64) int64 { return max(s.Start, min(offset, s.End)) }

// Logs is the extent of some partitions of one topic.
type Logs struct {
	Topic     string
	Spans     map[int32]Span
	committed bool
}

// Measure finds the extent of the given partitions, or of all if there are none. With committed, a
// log ends where its oldest open transaction begins. It fails if any of them is unavailable.
func Measure(ctx context.Context, cl *kgo.Client, topic string, partitions []int32, committed bool) (Logs, error) {
	leaders, err := Leaders(ctx, cl, topic)
	if err != nil {
		return Logs{}, err
	}
	logs := Logs{Topic: topic, Spans: map[int32]Span{}, committed: committed}
	for _, p := range partitions {
		if err := CheckPartition(topic, p, len(leaders)); err != nil {
			return Logs{}, err
		}
		logs.Spans[p] = Span{}
	}
	for p := range int32(len(leaders)) {
		if _, named := logs.Spans[p]; !named && len(partitions) > 0 {
			continue
		}
		if logs.Spans[p] = (Span{}); leaders[p] == Unknown {
			return Logs{}, unavailable(partitionID{topic, p}, errors.New("it has no leader"))
		}
	}
	starts, err := logs.list(ctx, cl, earliest)
	if err != nil {
		return Logs{}, err
	}
	ends, err := logs.list(ctx, cl, latest)
	for p, end := range ends {
		logs.Spans[p] = Span{starts[p], max(starts[p], end)}
	}
	return logs, err
}

func (l Logs) list(ctx context.Context, cl *kgo.Client, timestamp int64) (map[int32]int64, error) {
	var partitions []int32
	for p := range l.Spans {
		partitions = append(partitions, p)
	}
	listed := listOffsets(ctx, cl, map[string][]int32{l.Topic: partitions}, timestamp, l.committed)
	found := map[int32]int64{}
	for _, p := range partitions {
		var err error
		if found[p], err = listed.get(partitionID{l.Topic, p}); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// Resolve returns the offset of a position in each log. One outside a log becomes its nearer end.
func (l Logs) Resolve(ctx context.Context, cl *kgo.Client, at Position) (resolved map[int32]int64, err error) {
	resolved = map[int32]int64{}
	if at.kind == atTime {
		if resolved, err = l.list(ctx, cl, at.amount); err != nil {
			return nil, err
		}
	}
	for p, span := range l.Spans {
		switch at.kind {
		case atStart, atOffset:
			resolved[p] = at.amount
		case beforeEnd:
			resolved[p] = span.End - at.amount
		case atTime:
			if resolved[p] == Unknown { // no record is that recent
				resolved[p] = span.End
			}
		}
		resolved[p] = span.Clamp(resolved[p])
	}
	return resolved, nil
}

// Resolve returns the offset of a position in the given partitions, or in all if there are none.
func Resolve(ctx context.Context, cl *kgo.Client, topic string, partitions []int32, at Position) (map[int32]int64, error) {
	logs, err := Measure(ctx, cl, topic, partitions, false)
	if err != nil {
		return nil, err
	}
	return logs.Resolve(ctx, cl, at)
}
