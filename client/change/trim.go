package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/client/inspect"
)

// Trim is a plan to delete a topic's oldest records.
type Trim struct {
	Topic      string       `json:"topic"`
	Partitions []TrimmedLog `json:"partitions"`
}

// TrimmedLog is one partition's part of a Trim.
type TrimmedLog struct {
	Partition int32 `json:"partition"`
	Start     int64 `json:"start"`
	NewStart  int64 `json:"newStart"`
	End       int64 `json:"end"`
}

// PlanTrim changes nothing. It spares open transactions, and refuses an offset that a log has not
// reached: that is more likely a mistake than a wish to empty it.
func PlanTrim(ctx context.Context, cl *kgo.Client, topic string, partitions []int32, before inspect.Position) (*Trim, error) {
	logs, err := inspect.Measure(ctx, cl, topic, partitions, true)
	if err != nil {
		return nil, err
	}
	starts, err := logs.Resolve(ctx, cl, before)
	if err != nil {
		return nil, err
	}
	trim := &Trim{Topic: topic}
	for _, partition := range slices.Sorted(maps.Keys(starts)) {
		span := logs.Spans[partition]
		if offset, exact := before.Offset(); exact && offset > span.End {
			return nil, fmt.Errorf("%s-%d ends at offset %d, before %d; choose partitions with --partition, or write --before end", topic, partition, span.End, offset)
		}
		trim.Partitions = append(trim.Partitions, TrimmedLog{Partition: partition, Start: span.Start, NewStart: starts[partition], End: span.End})
	}
	return trim, nil
}

// Apply deletes the planned records, and no later ones.
func (t *Trim) Apply(ctx context.Context, cl *kgo.Client) error {
	var offsets kadm.Offsets
	for _, p := range t.Partitions {
		offsets.AddOffset(t.Topic, p.Partition, p.NewStart, inspect.Unknown)
	}
	deleted, err := kadm.NewClient(cl).DeleteRecords(ctx, offsets)
	if err = cmp.Or(err, deleted.Error()); errors.Is(err, kerr.PolicyViolation) {
		err = client.WithMessage(err, "only a topic whose cleanup.policy includes delete can be trimmed")
	}
	return client.TopicError(t.Topic, err)
}
