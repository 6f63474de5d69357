//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir/simulator/history"
)

// poll passes on each partition's records, and fails if the consumer finds that the log went back.
func (c *client) poll(ctx context.Context, consumer *kgo.Client, take func(partition, []history.Record)) (err error) {
	fetches := consumer.PollFetches(ctx)
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if len(p.Records) > 0 {
			take(partitionOf(p.Records[0]), recordsOf(p.Records))
		}
		if _, lost := errors.AsType[*kgo.ErrDataLoss](p.Err); lost || errors.Is(p.Err, kerr.OffsetOutOfRange) {
			err = fmt.Errorf("%s-%d: %w", p.Topic, p.Partition, p.Err)
		} else if p.Err != nil && ctx.Err() == nil {
			c.setback(c.id, p.Err)
		}
	})
	pause(ctx, 100*time.Millisecond)
	return err
}

// trail notes the reads of a consumer that starts each partition at its beginning and skips nothing.
type trail struct {
	*client
	readCommitted bool
	positions     map[partition]int64
	unfinished    int32
}

func (c *client) newTrail(readCommitted bool, partitions int32) *trail {
	return &trail{c, readCommitted, map[partition]int64{}, partitions}
}

func (t *trail) take(p partition, records []history.Record) {
	last := records[len(records)-1]
	t.saw(p, history.Read{Reader: t.id, From: t.positions[p], Upto: last.Offset + 1, ReadCommitted: t.readCommitted, Records: records})
	t.positions[p] = last.Offset + 1
	if slices.ContainsFunc(records, isClosing) {
		t.unfinished--
	}
}

func isClosing(r history.Record) bool { return r.Value == closingValue }

func follow(readCommitted bool) func(context.Context, *client) error {
	return func(ctx context.Context, c *client) error {
		isolation := kgo.ReadUncommitted()
		if readCommitted {
			isolation = kgo.ReadCommitted()
		}
		consumer, err := c.client(kgo.ConsumeTopics(c.name(plain.name), c.name(compacted.name)), kgo.FetchIsolationLevel(isolation),
			kgo.ConsumeStartOffset(kgo.NewOffset().At(0)), kgo.ConsumeResetOffset(kgo.NoResetOffset()))
		if err != nil {
			return err
		}
		defer consumer.Close()
		t := c.newTrail(readCommitted, plain.partitions+compacted.partitions)
		for t.unfinished > 0 && err == nil && ctx.Err() == nil {
			err = c.poll(ctx, consumer, t.take)
		}
		return err
	}
}

// consumeInGroup runs members that come and go, and resume from the offsets they commit. Between
// them they must be given every committed record at least once.
func consumeInGroup(options ...kgo.Opt) func(context.Context, *client) error {
	return func(ctx context.Context, c *client) error {
		members, ctx := errgroup.WithContext(ctx)
		ctx, finish := context.WithCancel(ctx)
		defer finish()
		g := &group{client: c, delivered: map[partition]map[int64]history.Record{}, closed: map[partition]bool{}, finish: finish}
		for member := range 2 {
			random := c.randomFor(fmt.Sprint(c.id, member))
			members.Go(func() (err error) {
				for err == nil && ctx.Err() == nil {
					err = g.join(ctx, between(random, 5*time.Second, 40*time.Second), options)
				}
				return err
			})
		}
		if err := members.Wait(); err != nil || len(g.closed) < int(plain.partitions) {
			return err
		}
		for p, delivered := range g.delivered {
			read := history.Read{Reader: c.id + " as a whole", ReadCommitted: true}
			for _, offset := range slices.Sorted(maps.Keys(delivered)) {
				read.Records, read.Upto = append(read.Records, delivered[offset]), offset+1
			}
			c.saw(p, read)
		}
		return nil
	}
}

type group struct {
	*client
	finish func()

	mu        sync.Mutex
	delivered map[partition]map[int64]history.Record
	closed    map[partition]bool
}

func (g *group) join(ctx context.Context, stay time.Duration, options []kgo.Opt) error {
	member, err := g.fleet.client(append([]kgo.Opt{
		kgo.ConsumerGroup(g.name(g.id)), kgo.ConsumeTopics(g.name(plain.name)), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.AutoCommitInterval(time.Second), kgo.HeartbeatInterval(time.Second), kgo.SessionTimeout(6 * time.Second), kgo.RebalanceTimeout(6 * time.Second),
	}, options...)...)
	if err != nil {
		return err
	}
	defer member.Close()
	ctx, cancel := context.WithTimeout(ctx, stay)
	defer cancel()
	for err == nil && ctx.Err() == nil {
		err = g.poll(ctx, member, g.take)
	}
	return err
}

func (g *group) take(p partition, records []history.Record) {
	g.saw(p, history.Read{Reader: g.id, From: records[0].Offset, Upto: records[len(records)-1].Offset + 1, ReadCommitted: true, Records: records})
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.delivered[p] == nil {
		g.delivered[p] = map[int64]history.Record{}
	}
	for _, r := range records {
		if g.delivered[p][r.Offset] = r; isClosing(r) {
			g.closed[p] = true
		}
	}
	if len(g.closed) == int(plain.partitions) {
		g.finish()
	}
}

// reread goes back to the start of some replica, as a new consumer would, so that old and damaged
// segments are read while there are faults.
func reread(_ context.Context, c *client) error {
	for c.think(time.Second) {
		n, t := pick(c.random, c.nodes), pick(c.random, topics)
		p := partition{topic: c.name(t.name), index: c.random.Int32N(t.partitions)}
		copied, err := n.readReplica(p, c.random.IntN(2) == 0)
		if err != nil {
			c.setback(c.id, err)
		}
		if copied.Upto > 0 {
			c.saw(p, copied.Read)
		}
	}
	return nil
}
