package replication

import (
	"github.com/twmb/franz-go/pkg/kerr"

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
