// Package cleaner compacts logs: it drops each record that a later one with the same key has
// superseded, the records of aborted transactions, and in time tombstones and markers.
package cleaner

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage"
)

// failurePause is how long a log is left alone after compacting it has failed.
const failurePause = 5 * time.Minute

// Options are a Cleaner's surroundings.
type Options struct {
	Store  *storage.Store
	Config *config.Broker
	Logger *zap.Logger
	Now    func() time.Time
	// CleanedElsewhere asks the partition's other replicas to compact up to offset, and reports
	// whether all have. It may block briefly.
	CleanedElsewhere func(ctx context.Context, id protocol.PartitionID, offset int64) bool
}

// Cleaner compacts the logs of one store, one at a time.
type Cleaner struct {
	Options
	logs map[*storage.Log]*schedule // only those with anything to remember

	mu     sync.Mutex
	wanted map[*storage.Log]int64 // how far other replicas need each log compacted
}

type schedule struct {
	pausedUntil time.Time
	// barrier, unless zero, waits for the other replicas.
	barrier barrier
}

// barrier covers the tombstones and markers below offset whose delete horizon had come by timeMs.
// They may go once every replica has compacted up to offset: then no copy is left of what they
// cancel, so no replica, however long it was down, can bring that back.
type barrier struct{ offset, timeMs int64 }

// New returns a cleaner that does nothing until Clean or Run is called.
func New(options Options) *Cleaner {
	return &Cleaner{Options: options, wanted: map[*storage.Log]int64{}}
}

// Run compacts until ctx ends.
func (c *Cleaner) Run(ctx context.Context) {
	for async.Sleep(ctx, max(c.Config.LogCleanerBackoff, 10*time.Millisecond)) {
		for c.Clean(ctx) {
		}
	}
}

// Reach asks for the partition to be compacted up to offset, and returns how far it is, or -1.
func (c *Cleaner) Reach(id protocol.PartitionID, offset int64) int64 {
	log := c.Store.Log(id)
	if log == nil || log.Err() != nil {
		return -1
	}
	cleaned := log.Cleaned().Offset
	if cleaned < offset && c.Config.LogCleanerEnable {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.wanted[log] = max(c.wanted[log], offset)
	}
	return cleaned
}

// Clean makes one pass over each log that is due, dirtiest first, and reports whether any was.
func (c *Cleaner) Clean(ctx context.Context) (worked bool) {
	for _, p := range c.plan(ctx) {
		err := p.run(ctx, newKeyMap(c.Config.LogCleanerDedupeBufferSize), &pacer{bytesPerSecond: c.Config.LogCleanerIOMaxBytesPerSecond})
		switch {
		case ctx.Err() != nil:
			return false
		case err == nil:
			worked = true
		case !errors.Is(err, storage.ErrChanged) && usable(p.log):
			c.Logger.Error("cannot compact a partition; trying again later", zap.Stringer("partition", p.log.Name()), zap.Error(err))
			c.logs[p.log] = &schedule{pausedUntil: c.Now().Add(failurePause)}
		}
	}
	return worked
}

// usable is false for a log that awaits repair, since a pass would only meet the damage again.
func usable(log *storage.Log) bool { return log.Err() == nil && len(log.BadRanges()) == 0 }

func (c *Cleaner) plan(ctx context.Context) (passes []*pass) {
	c.mu.Lock()
	wanted := c.wanted
	c.wanted = map[*storage.Log]int64{}
	c.mu.Unlock()
	remembered := c.logs
	c.logs = map[*storage.Log]*schedule{}
	for _, log := range c.Store.CompactedLogs() {
		if topic := log.Config(); topic != nil && topic.Compact && usable(log) {
			s := cmp.Or(remembered[log], new(schedule))
			if p := c.consider(ctx, log, topic, s, wanted[log]); p != nil {
				passes = append(passes, p)
			}
			if *s != (schedule{}) {
				c.logs[log] = s
			}
		}
	}
	slices.SortStableFunc(passes, func(a, b *pass) int { return cmp.Compare(b.dirtyRatio, a.dirtyRatio) })
	return passes
}

// consider returns the pass that the log is due, or nil.
func (c *Cleaner) consider(ctx context.Context, log *storage.Log, topic *config.Topic, s *schedule, wanted int64) *pass {
	now := c.Now()
	if now.Before(s.pausedUntil) {
		return nil
	}
	s.pausedUntil = time.Time{}
	p := &pass{log: log, topic: topic, nowMs: now.UnixMilli(), finish: log.BeginCleaning()}
	overdueMs := p.nowMs - topic.MaxCompactionLagMs
	log.SealIf(wanted, overdueMs)
	cleaned := log.Cleaned()
	p.dirtyFrom = cleaned.Offset
	overdue := p.chooseSegments(overdueMs)
	if len(p.segments) == 0 {
		return nil
	}
	if cleaned.NextHorizonMs != 0 && cleaned.NextHorizonMs <= p.nowMs {
		if s.barrier == (barrier{}) {
			s.barrier = barrier{offset: cleaned.Offset, timeMs: p.nowMs}
		}
		if c.CleanedElsewhere(ctx, log.ID(), s.barrier.offset) {
			p.purge, s.barrier = s.barrier, barrier{}
			return p
		}
	}
	if p.dirtyRatio > 0 && (p.dirtyRatio > topic.MinCleanableDirtyRatio || overdue || cleaned.Offset < wanted) {
		return p
	}
	return nil
}

// pacer holds compaction to log.cleaner.io.max.bytes.per.second.
type pacer struct {
	bytesPerSecond float64
	owedSeconds    float64
}

func (p *pacer) charge(ctx context.Context, bytes int) error {
	if p.owedSeconds += float64(bytes) / p.bytesPerSecond; p.owedSeconds >= 0.01 {
		async.Sleep(ctx, time.Duration(p.owedSeconds*float64(time.Second)))
		p.owedSeconds = 0
	}
	return ctx.Err()
}
