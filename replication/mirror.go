package replication

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage"
)

// ErrMirrored is the refusal of a write to a mirrored topic. No client retries it.
func ErrMirrored(topic string) error {
	return protocol.Errorf(kerr.PolicyViolation, "topic %s is a read-only mirror of another cluster until `weir migrate promote` makes it writable", topic)
}

func mirrorStateOf(mirror *metadata.Mirror) config.MirrorState {
	switch {
	case mirror == nil:
		return config.NotMirrored
	case mirror.Copying():
		return config.MirrorCopying
	}
	return config.MirrorHeld
}

// withMirror turns a mirror's retention off. Its log starts where the source's does.
func withMirror(cfg *config.Topic, mirror *metadata.Mirror) *config.Topic {
	if mirror != nil {
		cfg = new(*cfg)
		cfg.Mirror, cfg.RetentionMs, cfg.RetentionBytes = mirrorStateOf(mirror), -1, -1
	}
	return cfg
}

// MirrorView is a leader's log at one moment.
type MirrorView struct {
	storage.Offsets
	State       config.MirrorState
	LeaderEpoch int32
	// Replicated says that enough replicas are in sync, and that each has the whole log.
	Replicated bool
	// Refusal is why there are too few replicas to take more, or nil.
	Refusal error
}

// MirrorView fails unless this node leads the partition in epoch, or in any epoch if it is -1.
func (p *Partition) MirrorView(epoch int32) (MirrorView, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(epoch); err != nil {
		return MirrorView{}, err
	}
	v := MirrorView{Offsets: p.log.Offsets(), State: p.Config().Mirror, LeaderEpoch: p.state.LeaderEpoch, Refusal: p.checkMinISR()}
	v.Replicated = v.Refusal == nil && v.HighWatermark == v.End && p.leading.replicated(v.Synced) >= v.End
	return v, nil
}

// changeMirror runs change while this node leads in epoch and the mirror is in the given state. A
// promotion reaches the partition under the same lock, so no copier can write after it.
func (p *Partition) changeMirror(epoch int32, state config.MirrorState, change func() error) error {
	fx := p.manager.newEffects()
	defer fx.run()
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.checkLeader(epoch); err != nil {
		return err
	}
	if p.Config().Mirror != state {
		return kerr.NotLeaderForPartition
	}
	if err := p.checkMinISR(); err != nil {
		return err
	}
	before := p.log.Offsets()
	err := change()
	if p.log.Offsets().Start != before.Start {
		p.markWatchers(everyone, fx)
	} else {
		p.markWatchers(followers, fx)
	}
	if len(p.leading.followers) > 0 {
		p.unsettle()
	}
	return err
}

// AppendMirrored stamps whole batches with the leader's epoch, and appends them at their own offsets.
func (p *Partition) AppendMirrored(epoch int32, batches []protocol.Batch) error {
	return p.changeMirror(epoch, config.MirrorCopying, func() error {
		if offsets := p.log.Offsets(); batches[0].BaseOffset() < offsets.End && offsets.Start == offsets.End {
			// The log starts inside this batch, and the epoch must start where the batch does.
			if err := p.log.Truncate(offsets.End); err != nil {
				return err
			}
		}
		for _, b := range batches {
			if err := p.appendAsIs(b); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *Partition) appendAsIs(b protocol.Batch) error {
	b.SetLeaderEpoch(p.state.LeaderEpoch)
	if err := p.log.AppendReplicated(b); err != nil {
		return err
	}
	p.appends.add(b)
	p.written += int64(len(b))
	return nil
}

// StartMirrorAt gives up the records before start. If it lies beyond the log, the log continues there.
func (p *Partition) StartMirrorAt(epoch int32, start int64) error {
	return p.changeMirror(epoch, config.MirrorCopying, func() error {
		if offsets := p.log.Offsets(); start <= offsets.End {
			return p.log.AdvanceStart(min(start, offsets.HighWatermark))
		}
		p.truncations.Add(1)
		if err := p.log.Reset(start); err != nil {
			return err
		}
		p.log.StartEpoch(p.state.LeaderEpoch)
		return nil
	})
}

// AbortMirrored ends the open transactions of a mirror that will never learn their outcome.
func (p *Partition) AbortMirrored(nowMs int64) error {
	return p.changeMirror(-1, config.MirrorHeld, func() error {
		for _, producer := range p.log.Producers() {
			if producer.TxnFirstOffset < 0 {
				continue
			}
			marker := protocol.MarkerBatch(producer.ID, producer.Epoch, false, max(producer.CoordinatorEpoch, 0), nowMs)
			marker.SetBaseOffset(p.log.Offsets().End)
			if err := p.appendAsIs(marker); err != nil {
				return err
			}
		}
		return nil
	})
}
