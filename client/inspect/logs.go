package inspect

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"
)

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
