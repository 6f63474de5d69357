package cleaner

import (
	"context"
	"errors"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage"
)

var errMapFull = errors.New("the key map is full")

// pass is one compaction of one log. It maps the keys of as much of the dirty part as fits, then
// rewrites the log up to there.
type pass struct {
	log        *storage.Log
	topic      *config.Topic
	nowMs      int64
	finish     func(storage.Cleaned)
	segments   []storage.Segment
	dirtyFrom  int64
	dirtyRatio float64
	purge      barrier
}

// chooseSegments takes the sealed segments that are stable and old enough, and reports whether a
// dirty one is older than overdueMs.
func (p *pass) chooseSegments(overdueMs int64) (overdue bool) {
	stable := p.log.Offsets().LastStable
	var total, dirty int64
	for _, s := range p.log.Sealed() {
		isDirty := s.End > p.dirtyFrom
		tooYoung := p.topic.MinCompactionLagMs > 0 && s.MaxTimestamp > p.nowMs-p.topic.MinCompactionLagMs
		if s.End > stable || isDirty && tooYoung {
			break
		}
		p.segments, total = append(p.segments, s), total+s.Size
		if isDirty {
			dirty, overdue = dirty+s.Size, overdue || s.FirstTimestamp < overdueMs
		}
	}
	p.dirtyRatio = float64(dirty) / float64(max(total, 1))
	return overdue
}

func (p *pass) run(ctx context.Context, keys *keyMap, pace *pacer) error {
	end, err := p.mapKeys(ctx, keys, pace)
	if err != nil {
		return err
	}
	filter := newFilter(p, keys, end)
	for rest := p.segments; len(rest) > 0 && rest[0].Base < end; {
		count, size := 1, rest[0].Size
		for count < len(rest) && rest[count].Base < end && size+rest[count].Size <= p.topic.SegmentBytes {
			count, size = count+1, size+rest[count].Size
		}
		base, upto := rest[0].Base, rest[count-1].End
		rest = rest[count:]
		err := p.log.Replace(base, upto, func(write func(protocol.Batch) error) error {
			return p.rewrite(ctx, base, upto, filter, pace, write)
		})
		if err != nil {
			return err
		}
	}
	p.finish(storage.Cleaned{Offset: end, NextHorizonMs: filter.nextHorizonMs})
	return nil
}

// mapKeys returns the offset up to which the map covers the dirty part.
func (p *pass) mapKeys(ctx context.Context, keys *keyMap, pace *pacer) (end int64, err error) {
	end = p.segments[len(p.segments)-1].End
	aborted := newAbortedSet(p.log.AbortedIn(p.dirtyFrom, end))
	add := func(r protocol.Record) error {
		if r.Key != nil && r.Offset >= p.dirtyFrom && !keys.put(r.Key, r.Offset) {
			end = r.Offset
			return errMapFull
		}
		return nil
	}
	err = p.log.Scan(p.dirtyFrom, end, func(b protocol.Batch) error {
		if err := pace.charge(ctx, len(b)); err != nil || b.IsControl() || aborted.holds(b) {
			return err
		}
		return b.EachRecord(add)
	})
	if errors.Is(err, errMapFull) {
		return end, nil
	}
	return end, err
}

func (p *pass) rewrite(ctx context.Context, base, upto int64, filter *filter, pace *pacer, write func(protocol.Batch) error) error {
	filter.droppedMarkers = filter.droppedMarkers[:0]
	err := p.log.Scan(base, upto, func(b protocol.Batch) error {
		kept, err := filter.apply(b)
		if err == nil && kept != nil {
			err = write(kept)
		}
		if err != nil {
			return err
		}
		return pace.charge(ctx, len(b)+len(kept))
	})
	// A pass can run long after it was planned, and the topic may since have asked to keep more.
	if now := p.log.Config(); err == nil && (!now.Compact || now.MinCompactionLagMs > p.topic.MinCompactionLagMs) {
		return storage.ErrChanged
	}
	if err == nil && len(filter.droppedMarkers) > 0 {
		p.log.ForgetAborted(filter.droppedMarkers)
	}
	return err
}
