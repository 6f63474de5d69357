package migrate

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
)

// fault is what stops a mirror. Other errors pass, and are retried.
type fault struct {
	cause string
	final bool // no later start can mend it
}

func (f *fault) Error() string { return f.cause }

func faultf(final bool, format string, args ...any) error {
	return &fault{fmt.Sprintf(format, args...), final}
}

// retryPause is how long a partition that has failed is left alone.
const retryPause = 500 * time.Millisecond

// errOutOfRange means that the source's log does not hold the offset asked for, or not yet.
var errOutOfRange = errors.New("the source's log does not reach the offset to copy next")

// cursor copies one partition while this node leads it in one epoch. One fetcher at a time uses it.
type cursor struct {
	id        protocol.PartitionID
	topic     string
	mirror    *metadata.Mirror
	settings  *config.Topic // the source's, whatever an operator has changed here
	partition *replication.Partition
	epoch     int32

	// leader is the newest that the source has named. The link owns it.
	leader struct{ id, epoch int32 }

	sourceEpoch int32 // of the source's leader, which refuses the fetch once another has replaced it
	// anchor is the last batch copied. Until the cursor is verified, fetches ask for it again: a
	// source that has lost it may have written something else at the same offsets since.
	anchor protocol.Batch
	asked  int64
	// awaited must be replicated before more is fetched, which keeps followers within two fetches.
	awaited    int64
	caughtUpMs int64
	dryFetches int // in a row, that found nothing below the source's end
	retryAt    time.Time

	mu    sync.Mutex
	known knowledge
}

// knowledge is what a cursor has learned of the source.
type knowledge struct {
	sourceEnd int64 // -1 if unknown
	verified  bool
	problem   error
}

func (c *cursor) seen() knowledge {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.known
}

func (c *cursor) learn(change func(*knowledge)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.known)
}

// fault returns why the cursor has stopped for good, or nil.
func (c *cursor) fault() *fault {
	f, _ := errors.AsType[*fault](c.seen().problem)
	return f
}

// fail notes a problem, and reports whether it is news. The source's log must be verified anew.
func (c *cursor) fail(err error, now time.Time) (news bool) {
	c.retryAt, c.dryFetches = now.Add(retryPause), 0
	if c.fault() != nil {
		return false
	}
	if errors.Is(err, kerr.NotLeaderForPartition) || errors.Is(err, kerr.FencedLeaderEpoch) || errors.Is(err, kerr.UnknownLeaderEpoch) {
		err = nil // A leader has moved, on either side.
	}
	c.learn(func(k *knowledge) {
		news = err != nil && (k.problem == nil || k.problem.Error() != err.Error())
		k.verified, k.problem = false, err
	})
	return news
}

// prepare decides where the next fetch starts. held says that it must wait for replicas here.
func (c *cursor) prepare() (held bool, err error) {
	view, err := c.partition.MirrorView(c.epoch)
	if err != nil || view.Refusal != nil || view.HighWatermark < c.awaited {
		return true, err
	}
	if c.asked = view.End; int(c.id.Index) < len(c.mirror.Starts) && view.End < c.mirror.Starts[c.id.Index] {
		c.asked = c.mirror.Starts[c.id.Index]
		return false, c.partition.StartMirrorAt(c.epoch, c.asked)
	}
	if c.anchor = nil; c.seen().verified {
		return false, nil
	}
	if c.anchor, err = c.lastBatch(view); c.anchor != nil {
		c.asked = c.anchor.LastOffset()
	}
	return false, err
}

// lastBatch returns the last batch that came from the source, or nil.
func (c *cursor) lastBatch(view replication.MirrorView) (last protocol.Batch, err error) {
	for back, from := int64(1), view.End; last == nil && err == nil && from > view.Start; back *= 8 {
		from = max(view.End-back, view.Start)
		err = c.partition.Log().Scan(from, view.End, func(b protocol.Batch) error {
			if !isFiller(b) {
				last = append(last[:0], b...)
			}
			return nil
		})
	}
	return last, err
}

// fetched is the source's answer for one partition.
type fetched struct {
	*kmsg.FetchResponseTopicPartition
	// first says that nothing came before it in the reply, so a batch would have been sent whatever its size.
	first bool
}

// accept appends what the source sent, and reports whether that was anything.
func (c *cursor) accept(reply fetched, maxBatch int, now time.Time) (progressed bool, err error) {
	end, topic := c.partition.Log().Offsets().End, c.settings
	switch {
	case reply.ErrorCode == kerr.OffsetOutOfRange.Code, reply.ErrorCode == 0 && reply.HighWatermark < end:
		return false, errOutOfRange
	case reply.ErrorCode == kerr.TopicAuthorizationFailed.Code:
		return false, errUnreadable
	case reply.ErrorCode != 0:
		return false, fmt.Errorf("the source refuses to send records: %w", kerr.ErrorForCode(reply.ErrorCode))
	case reply.PreferredReadReplica >= 0:
		return false, errors.New("the source's replica.selector.class sends the copy to a follower, and it reads only from leaders")
	}
	batches, err := adopt(reply.RecordBatches, c.mirror.Source, maxBatch)
	if err != nil {
		return false, err
	}
	if c.dryFetches++; len(reply.RecordBatches) > 0 || !reply.first || c.asked >= reply.HighWatermark {
		c.dryFetches = 0
	}
	// Only compaction leaves a log that ends in offsets without a batch. Tiered storage, whose
	// topics are never compacted, also sends nothing at times.
	endsInGap := topic.Compact && c.dryFetches >= 3
	if c.anchor != nil {
		if len(batches) == 0 && !endsInGap {
			return false, nil
		}
		if batches, err = continueFrom(c.anchor, batches, end, topic.Compact); err != nil {
			return false, err
		}
	}
	if endsInGap && end < reply.HighWatermark {
		batches = append(batches, filler(reply.HighWatermark-1))
	}
	if len(batches) > 0 {
		if err := c.append(batches, end, now); err != nil {
			return false, err
		}
		c.awaited, end = end, batches[len(batches)-1].NextOffset()
	}
	if end >= reply.HighWatermark {
		c.caughtUpMs = now.UnixMilli()
	}
	c.learn(func(k *knowledge) { *k = knowledge{sourceEnd: reply.HighWatermark, verified: true} })
	if start := min(reply.LogStartOffset, end); start > c.partition.Log().Offsets().Start {
		err = c.partition.StartMirrorAt(c.epoch, start)
	}
	return len(batches) > 0 || c.anchor != nil, err
}

func (c *cursor) append(batches []protocol.Batch, end int64, now time.Time) error {
	view, err := c.partition.MirrorView(c.epoch)
	if err != nil {
		return err
	}
	empty := view.Start == view.End
	if first := batches[0]; first.BaseOffset() < end && (!empty || first.NextOffset() <= end) {
		return errDiverged(end)
	}
	if topic := c.settings; topic.Compact && !empty && now.UnixMilli()-c.caughtUpMs > topic.DeleteRetentionMs {
		if err := c.checkCompaction(batches, view, now.UnixMilli()-topic.DeleteRetentionMs); err != nil {
			return err
		}
	}
	return c.partition.AppendMirrored(c.epoch, batches)
}

// checkCompaction fails if the source may have removed a tombstone or transaction marker that
// concerns what was copied earlier. It keeps those for delete.retention.ms, and so has removed none
// that was written, or whose records were still there, after horizonMs.
func (c *cursor) checkCompaction(batches []protocol.Batch, view replication.MirrorView, horizonMs int64) error {
	before, offset, thinned := firstRemoval(batches, view.End)
	if !thinned {
		return nil
	}
	if before == nil {
		var err error
		if before, err = c.lastBatch(view); err != nil {
			return err
		}
	}
	if before != nil && before.MaxTimestamp() >= horizonMs {
		return nil
	}
	return faultf(true, "the source compacted offset %d while the copy was behind for longer than delete.retention.ms, so deletions and "+
		"transaction outcomes may be missing; raise that setting at the source, delete the topic here and start again", offset)
}

// explain decides what errOutOfRange means, given where the source's log starts and ends. skipped
// counts the offsets that it passed over.
func (c *cursor) explain(sourceStart, sourceEnd int64) (skipped int64, err error) {
	switch end := c.partition.Log().Offsets().End; {
	case sourceEnd < end:
		// A later start compares the last batch, unless compaction has taken it by then.
		return 0, faultf(c.settings.Compact, "the source has truncated its log: it ends at offset %d, and the copy at %d", sourceEnd, end)
	case sourceStart > end && !c.mirror.SkipDeleted:
		return 0, faultf(false, "the source deleted offsets %d to %d before they were copied; to go on without them, start again with --skip-deleted", end, sourceStart-1)
	case sourceStart > end:
		return sourceStart - end, c.partition.StartMirrorAt(c.epoch, sourceStart)
	case sourceStart > c.asked:
		c.learn(func(k *knowledge) { k.verified = true }) // The source has deleted all that there was to compare.
		return 0, nil
	}
	return 0, errOutOfRange
}
