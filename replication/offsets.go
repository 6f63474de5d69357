package replication

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage"
)

// The timestamps that ask ListOffsets for something other than a time.
const (
	Latest                int64 = -1
	Earliest              int64 = -2
	MaxTimestamp          int64 = -3
	EarliestLocal         int64 = -4
	LatestTiered          int64 = -5
	EarliestPendingUpload int64 = -6
)

// DebugReplica is the replica ID of tools that inspect followers too.
const DebugReplica int32 = -2

var notFound = storage.Found{Offset: -1, Timestamp: -1, LeaderEpoch: -1}

// OffsetQuery is one partition of a ListOffsets request.
type OffsetQuery struct {
	Timestamp     int64
	LeaderEpoch   int32
	ReplicaID     int32 // -1 for a consumer
	ReadCommitted bool
}

// ListOffset finds the first record at or after a time, or one of the log's boundaries.
func (p *Partition) ListOffset(query OffsetQuery) (storage.Found, error) {
	bounds, err := p.offsetBounds(query)
	if err != nil {
		return notFound, err
	}
	var found storage.Found
	var ok bool
	switch query.Timestamp {
	case Earliest, EarliestLocal:
		return storage.Found{Offset: bounds.start, Timestamp: -1, LeaderEpoch: p.log.EpochAt(bounds.start)}, nil
	case LatestTiered, EarliestPendingUpload:
		return notFound, nil
	case Latest:
		found, ok = storage.Found{Offset: bounds.end, Timestamp: -1, LeaderEpoch: bounds.epoch}, !bounds.stale
	case MaxTimestamp:
		found, ok, err = p.log.MaxTimestamp(bounds.end)
	default:
		found, ok, err = p.log.OffsetForTime(query.Timestamp, bounds.end)
	}
	switch {
	case err != nil:
		return notFound, err
	case ok:
		return found, nil
	case bounds.stale:
		return notFound, kerr.OffsetNotAvailable
	default:
		return notFound, nil
	}
}

type offsetBounds struct {
	start, end int64
	epoch      int32
	// stale is true while a new leader's watermark may be below what its predecessor showed (KIP-207).
	stale bool
}

func (p *Partition) offsetBounds(query OffsetQuery) (offsetBounds, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkReader(query.LeaderEpoch, query.ReplicaID); err != nil {
		return offsetBounds{}, err
	}
	offsets := p.log.Offsets()
	bounds := offsetBounds{start: offsets.Start, end: offsets.End, epoch: p.state.LeaderEpoch}
	if query.ReplicaID == -1 {
		bounds.end = visibleEnd(offsets, query.ReadCommitted)
		bounds.stale = offsets.HighWatermark < p.leading.epochStart
	}
	return bounds, nil
}

func (p *Partition) checkReader(epoch, replicaID int32) error {
	if replicaID == DebugReplica {
		return p.checkEpoch(epoch)
	}
	return p.checkLeader(epoch)
}

func visibleEnd(offsets storage.Offsets, readCommitted bool) int64 {
	if readCommitted {
		return offsets.LastStable
	}
	return offsets.HighWatermark
}

// EndOfEpoch returns the largest epoch not above the one asked for, and where it ends.
func (p *Partition) EndOfEpoch(currentEpoch, epoch int32) (found int32, end int64, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(currentEpoch); err != nil {
		return -1, -1, err
	}
	found, end = p.log.EndOfEpoch(epoch)
	return found, end, nil
}

// DeleteRecords makes everything below offset unreadable; -1 means the high watermark. If it
// succeeds, w is told once every live replica has made that durable.
func (p *Partition) DeleteRecords(offset int64, w Waiter, deadline time.Time) (start int64, err error) {
	fx := p.manager.newEffects()
	defer fx.run()
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(-1); err != nil {
		return -1, err
	}
	if p.Config().Mirror != config.NotMirrored {
		return -1, ErrMirrored(p.name.Topic)
	}
	if !p.Config().Delete && p.Config().Compact {
		return -1, protocol.Errorf(kerr.PolicyViolation, "records of %s cannot be deleted: its cleanup.policy is compact", p.name)
	}
	offsets := p.log.Offsets()
	if offset == -1 {
		offset = offsets.HighWatermark
	}
	if offset < 0 || offset > offsets.HighWatermark {
		return -1, protocol.Errorf(kerr.OffsetOutOfRange, "offset %d is outside 0 to the high watermark %d of %s", offset, offsets.HighWatermark, p.name)
	}
	if err := p.log.AdvanceStart(offset); err != nil {
		return -1, err
	}
	start = max(offset, offsets.Start)
	p.markWatchers(everyone, fx)
	fx.notices = append(fx.notices, func() {
		p.log.Flush(func(err error) { p.awaitLowWatermark(start, w, deadline, err) })
	})
	return start, nil
}

func (p *Partition) awaitLowWatermark(offset int64, w Waiter, deadline time.Time, err error) {
	fx := p.manager.newEffects()
	defer fx.run()
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		err = p.checkLeader(-1)
	}
	if err != nil {
		fx.acks = append(fx.acks, ack{w, err})
		return
	}
	p.await(w, lowWatermark, offset, deadline)
	p.releaseWaiters(p.log.Offsets(), fx)
}
