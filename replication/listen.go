package replication

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
)

// Bounds are what a leader may show a consumer: the offsets in [Start, Visible).
type Bounds struct {
	Start, Visible int64
	LeaderEpoch    int32
	ReadCommitted  bool
	truncations    uint32
}

// Bounds fails unless this node leads the partition.
func (p *Partition) Bounds(readCommitted bool) (Bounds, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(-1); err != nil {
		return Bounds{LeaderEpoch: -1}, err
	}
	offsets := p.log.Offsets()
	return Bounds{offsets.Start, visibleEnd(offsets, readCommitted), p.state.LeaderEpoch, readCommitted, p.truncations.Load()}, nil
}

// ReadWithin is Log.ReadEnough up to what is visible, but fails if the log has been cut since the bounds were taken.
func (p *Partition) ReadWithin(bounds Bounds, from, enough int64, maxBytes int, atLeastOne bool) (spans []protocol.Span, next int64, err error) {
	spans, next, err = p.log.ReadEnough(from, enough, bounds.Visible, maxBytes, atLeastOne, nil)
	if p.truncations.Load() != bounds.truncations {
		protocol.ReleaseSpans(spans)
		return nil, from, kerr.NotLeaderForPartition
	}
	return spans, next, err
}

// Listen calls changed, with no lock held, whenever the partition's bounds or leader may have changed. A call that
// is already due may follow stop.
func (p *Partition) Listen(changed func()) (stop func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listeners = append(p.listeners, &changed)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.listeners = slices.DeleteFunc(p.listeners, func(listener *func()) bool { return listener == &changed })
	}
}

func (p *Partition) tellListeners(fx *effects) {
	for _, listener := range p.listeners {
		fx.notices = append(fx.notices, *listener)
	}
}
