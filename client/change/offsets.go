// Package change makes the changes to a cluster that take more than one request. Those that destroy
// something are planned first, so that a person can see the plan.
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

// ErrActive refuses a change to a group that has members.
var ErrActive = errors.New("it has members; stop its consumers first")

// ResetRequest says which of a group's offsets to move, and where.
type ResetRequest struct {
	Group      string
	Topics     []string // if empty, the partitions in which the group has an offset
	Partitions []int32  // all if empty
	To         *inspect.Position
	Shift      int64 // from the committed offset, if To is nil
}

// Reset is a plan to move a group's offsets.
type Reset struct {
	Group   string `json:"group"`
	Moves   []Move `json:"moves"`
	Applied bool   `json:"applied"`
	share   bool
}

// Move is one partition's part of a Reset.
type Move struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
	End       int64  `json:"end"`
}

// PlanReset changes nothing. A group that does not exist can be given offsets in named topics.
func PlanReset(ctx context.Context, cl *kgo.Client, r ResetRequest) (*Reset, error) {
	group := inspect.Group{Name: r.Group}
	if groups, err := inspect.DescribeGroups(ctx, cl, r.Group); err == nil {
		group = groups[0]
	} else if !errors.Is(err, client.ErrNotFound) || len(r.Topics) == 0 {
		return nil, err
	}
	if len(group.Members) > 0 {
		return nil, client.GroupError(r.Group, ErrActive)
	}
	var committed kadm.Offsets
	scope := map[string][]int32{}
	for _, o := range group.Offsets {
		if committed.AddOffset(o.Topic, o.Partition, o.Committed, inspect.Unknown); len(r.Topics) == 0 {
			scope[o.Topic] = append(scope[o.Topic], o.Partition)
		}
	}
	for _, topic := range r.Topics {
		scope[topic] = r.Partitions
	}
	if len(scope) == 0 {
		return nil, client.GroupError(r.Group, errors.New("it has no offsets; name a --topic"))
	}
	reset := &Reset{Group: r.Group, share: group.Type == inspect.Share}
	for _, topic := range slices.Sorted(maps.Keys(scope)) {
		// Passing an open transaction would make read_committed consumers miss its records.
		logs, err := inspect.Measure(ctx, cl, topic, scope[topic], true)
		if err != nil {
			return nil, err
		}
		moves, err := r.moves(ctx, cl, logs, committed)
		if err != nil {
			return nil, err
		}
		reset.Moves = append(reset.Moves, moves...)
	}
	return reset, nil
}

func (r ResetRequest) moves(ctx context.Context, cl *kgo.Client, logs inspect.Logs, committed kadm.Offsets) ([]Move, error) {
	resolved, err := logs.Resolve(ctx, cl, *cmp.Or(r.To, &inspect.Start))
	if err != nil {
		return nil, err
	}
	var moves []Move
	for _, partition := range slices.Sorted(maps.Keys(logs.Spans)) {
		span := logs.Spans[partition]
		m := Move{Topic: logs.Topic, Partition: partition, From: inspect.Unknown, To: resolved[partition], End: span.End}
		if at, found := committed.Lookup(logs.Topic, partition); found {
			m.From = at.At
		}
		if r.To == nil {
			if m.From == inspect.Unknown {
				return nil, client.GroupError(r.Group, fmt.Errorf("it has no offset in %s-%d to shift; use --to", m.Topic, partition))
			}
			m.To = span.Clamp(m.From + min(r.Shift, span.End)) // the limit keeps the sum from overflowing
		}
		moves = append(moves, m)
	}
	return moves, nil
}

// Apply commits the planned offsets.
func (r *Reset) Apply(ctx context.Context, cl *kgo.Client) (err error) {
	var offsets kadm.Offsets
	for _, m := range r.Moves {
		offsets.AddOffset(m.Topic, m.Partition, m.To, inspect.Unknown)
	}
	if admin := kadm.NewClient(cl); r.share {
		altered, failure := admin.AlterShareGroupOffsets(ctx, r.Group, offsets)
		err = cmp.Or(failure, altered.Error())
	} else {
		err = admin.CommitAllOffsets(ctx, r.Group, offsets)
	}
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.NonEmptyGroup) {
		err = ErrActive
	}
	r.Applied = err == nil
	return client.GroupError(r.Group, err)
}
