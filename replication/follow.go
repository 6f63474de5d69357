package replication

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// following is a replica's time as a follower in one leader epoch.
type following struct {
	partition *Partition
	fetcher   *Fetcher
	epoch     int32

	// Guarded by the partition's lock.
	leaderHighWatermark int64 // only from replies that found no divergence
	awaited             bool  // the fetcher waits for the log's sync

	// Owned by the fetcher.
	inSession  bool
	position   int64                                     // to fetch from
	dirty      bool                                      // the leader must be told a new position
	throttled  bool                                      // why it is paused
	heldBy     func(m *Manager, now time.Time) time.Time // says when that throttle opens
	backlogEnd int64                                     // see chargeMove
	retryAt    time.Time
	failures   int
}

func (m *Manager) follow(p *Partition, state *metadata.Partition) *following {
	f := &following{partition: p, fetcher: m.fetcherFor(state.Leader, p.id), epoch: state.LeaderEpoch}
	f.fetcher.changed(f, false)
	return f
}

// settlePosition reports whether the leader may be told where the log ends. If not, the fetcher is told
// when it may. That is once the log is synced, unless it ends below the leader's high watermark, which
// never falls within an epoch: such an offset can neither commit a record nor admit the replica to the ISR.
func (f *following) settlePosition() bool {
	p := f.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	offsets := p.log.Offsets()
	switch f.position = offsets.Synced; {
	case p.following != f || offsets.Synced >= offsets.End:
	case offsets.End < f.leaderHighWatermark:
		f.position = offsets.End
	default:
		f.awaited = true
		f.fetcher.unsynced.Add(1)
	}
	return !f.awaited
}

func (f *following) endAwait() {
	if f.awaited {
		f.awaited = false
		f.fetcher.synced(nil)
	}
}

// accept applies a leader's reply to the log, unless the replica's role has changed since it
// asked. It returns when the follower's throttle lets it ask again, if it is throttled.
func (f *following) accept(reply *kmsg.FetchResponseTopicPartition, now time.Time, fx *effects) (resumeAt time.Time, err error) {
	p := f.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.following != f:
		return time.Time{}, nil
	case reply.ErrorCode == kerr.OffsetOutOfRange.Code:
		return time.Time{}, p.restartAt(reply.LogStartOffset)
	case reply.ErrorCode != 0:
		return time.Time{}, kerr.ErrorForCode(reply.ErrorCode)
	case reply.DivergingEpoch.EndOffset >= 0:
		return time.Time{}, p.truncateToShared(reply.DivergingEpoch.Epoch, reply.DivergingEpoch.EndOffset)
	}
	from := p.log.Offsets().End
	var refusal error // The log's start must follow the leader's even so, since that is how a full disk gets room.
	if len(reply.RecordBatches) > 0 {
		if holdsEpochAfter(reply.RecordBatches, f.epoch) {
			return time.Time{}, kerr.FencedLeaderEpoch
		}
		if refusal = p.log.AppendReplicated(reply.RecordBatches); refusal == nil {
			p.meter.replicated(len(reply.RecordBatches))
		} else if !errors.Is(refusal, kerr.KafkaStorageError) || p.log.Err() != nil {
			return time.Time{}, refusal
		}
	}
	offsets := p.log.Offsets()
	f.leaderHighWatermark = reply.HighWatermark
	reached := min(reply.HighWatermark, offsets.Synced)
	p.raiseHighWatermark(reached, fx)
	if start := min(reply.LogStartOffset, reached); start > offsets.Start {
		if err := p.log.AdvanceStart(start); err != nil {
			return time.Time{}, err
		}
	}
	if refusal != nil {
		return time.Time{}, refusal
	}
	m := p.manager
	if p.Config().FollowerThrottled.Contains(p.id.Index, m.self) && !slices.Contains(p.state.ISR, m.self) {
		m.followerThrottle.charge(len(reply.RecordBatches), m.Config().FollowerReplicationThrottledRate, now)
		f.heldBy = (*Manager).followerResumeAt
		return m.followerResumeAt(now), nil
	}
	return f.chargeMove(len(reply.RecordBatches), from, reply.HighWatermark, now), nil
}

// holdsEpochAfter catches a deposed leader whose files were cut and refilled while it was sending
// them. Such batches would hide the divergence of those before them from the next leader.
func holdsEpochAfter(batches []byte, epoch int32) bool {
	for {
		b, rest, err := protocol.NextBatch(batches)
		if err != nil || b.LeaderEpoch() > epoch {
			return err == nil
		}
		batches = rest
	}
}

func (m *Manager) followerResumeAt(now time.Time) time.Time {
	return m.followerThrottle.resumeAt(m.Config().FollowerReplicationThrottledRate, now)
}

// truncateToShared cuts the log to where the leader's epoch ends on both sides (KIP-279). If this
// replica lacks that epoch, its next fetch asks about an earlier one.
func (p *Partition) truncateToShared(leaderEpoch int32, leaderEnd int64) error {
	offsets := p.log.Offsets()
	end := min(leaderEnd, offsets.End)
	if _, ownEnd := p.log.EndOfEpoch(leaderEpoch); ownEnd >= 0 {
		end = min(end, ownEnd)
	}
	if end < offsets.HighWatermark {
		p.manager.log.Warn("dropping committed records that the new leader lacks", zap.Stringer("partition", p.name),
			zap.Int64("from", end), zap.Int64("to", offsets.HighWatermark))
	}
	p.truncations.Add(1)
	p.following.leaderHighWatermark = 0
	return p.log.Truncate(end)
}

// restartAt empties a log that has nothing in common with the leader's.
func (p *Partition) restartAt(leaderStart int64) error {
	offsets := p.log.Offsets()
	if leaderStart < 0 || offsets.End > leaderStart && offsets.Start < offsets.End {
		return fmt.Errorf("the leader, whose log starts at %d, refuses offset %d of epoch %d", leaderStart, offsets.End, p.log.LastEpoch())
	}
	p.truncations.Add(1)
	p.following.leaderHighWatermark = 0
	return p.log.Reset(leaderStart)
}

// isRoutine reports whether a leader's error only means that one side's metadata lags.
func isRoutine(err error) bool {
	switch protocol.CodeOf(err) {
	case kerr.NotLeaderForPartition.Code, kerr.FencedLeaderEpoch.Code, kerr.UnknownLeaderEpoch.Code,
		kerr.UnknownTopicID.Code, kerr.UnknownTopicOrPartition.Code:
		return true
	default:
		return false
	}
}
