package replication

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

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
