package pipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/client/inspect"
)

// cursor is a reader's place in a partition.
type cursor struct {
	next, end int64
	floor     int64 // earlier records are not printed: the reader asked for an offset past the log's end
}

func (c *cursor) done() bool { return c.next >= c.end }

func (r *reading) addCursor(topic string, partition int32, c cursor) *cursor {
	if r.cursors[topic] == nil {
		r.cursors[topic] = map[int32]*cursor{}
	}
	if r.cursors[topic][partition] = &c; !c.done() {
		r.open++
	}
	return &c
}

func (r *reading) advance(c *cursor, next int64) {
	if !c.done() && next > c.next {
		if c.next = next; c.done() {
			r.open--
		}
	}
}

func (r *reading) endOfNewPartitions() int64 {
	if r.Until != nil {
		return 0
	}
	return math.MaxInt64
}

// plan fixes where reading starts and ends, before the first record is fetched.
func (r *reading) plan(ctx context.Context) error {
	committed, err := client.WithCoordinator(ctx, func() (kadm.OffsetResponses, error) { return r.committed(ctx) })
	if err != nil {
		return err
	}
	var first kadm.Offsets
	for _, topic := range r.Topics {
		if r.cursors[topic] != nil {
			continue
		}
		logs, err := inspect.Measure(ctx, r.scout, topic, r.Partitions, !r.Uncommitted)
		if err != nil {
			return err
		}
		starts, err := logs.Resolve(ctx, r.scout, r.From)
		if err != nil {
			return err
		}
		var ends map[int32]int64
		if r.Until != nil {
			if ends, err = logs.Resolve(ctx, r.scout, *r.Until); err != nil {
				return err
			}
		}
		for partition, span := range logs.Spans {
			c := cursor{next: starts[partition], end: math.MaxInt64}
			if r.Until != nil {
				c.end = ends[partition]
			}
			if at, found := committed.Lookup(topic, partition); found && at.At >= 0 {
				c.next = span.Clamp(at.At)
			} else {
				first.AddOffset(topic, partition, c.next, inspect.Unknown)
				if offset, exact := r.From.Offset(); exact {
					c.floor = offset
				}
			}
			r.addCursor(topic, partition, c)
		}
	}
	return r.commitFirst(ctx, first)
}

// commitFirst records where a group starts. Otherwise one that starts at the end, and reads nothing,
// would miss all that is written before its next run.
func (r *reading) commitFirst(ctx context.Context, first kadm.Offsets) error {
	if r.Group == "" || len(first) == 0 {
		return nil
	}
	err := kadm.NewClient(r.scout).CommitAllOffsets(ctx, r.Group, first)
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.RebalanceInProgress) {
		return nil // it has members, which have started already
	}
	return client.GroupError(r.Group, err)
}

func (r *reading) committed(ctx context.Context) (kadm.OffsetResponses, error) {
	if r.Group == "" {
		return nil, nil
	}
	committed, err := kadm.NewClient(r.scout).FetchOffsets(ctx, r.Group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return nil, nil
	}
	return committed, client.GroupError(r.Group, cmp.Or(err, committed.Error()))
}

// survey takes up new partitions, and tells the user when the cluster goes away: kgo retries in silence.
func (r *reading) survey(ctx context.Context) {
	if time.Since(r.lastSurvey) < surveyEvery {
		return
	}
	asking, cancel := context.WithTimeout(ctx, surveyEvery)
	defer cancel()
	var failure error
	for _, topic := range r.Topics {
		leaders, err := inspect.Leaders(asking, r.scout, topic)
		failure = cmp.Or(failure, err)
		for partition := range int32(len(leaders)) {
			if r.Group == "" && len(r.Partitions) == 0 && r.cursors[topic][partition] == nil {
				r.addCursor(topic, partition, cursor{end: r.endOfNewPartitions()})
				r.cl.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}})
			}
		}
	}
	if failure != nil && !r.cutOff && ctx.Err() == nil {
		r.Warn(fmt.Errorf("still trying: %w", failure))
	}
	r.lastSurvey, r.cutOff = time.Now(), failure != nil
}
