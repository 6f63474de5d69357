package replication

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/controller"
)

const proposalRetryDelay = 500 * time.Millisecond

// ISRChanges is one request to the controller.
type ISRChanges struct {
	BrokerEpoch int64
	Changes     []controller.ISRChange
	partitions  []*Partition
}

func (p *Partition) sendProposal(now time.Time) {
	if l := p.leading; l.proposal != nil && !l.proposal.sent && !now.Before(l.quietUntil) {
		l.proposal.sent = true
		p.manager.proposing.add(p)
		p.unsettle()
	}
}

// TakeISRChanges returns the changes that are ready to send. Pass the outcome to FinishISRChanges.
func (m *Manager) TakeISRChanges() ISRChanges {
	v := m.view.Load()
	batch := ISRChanges{BrokerEpoch: v.brokerEpoch}
	for _, p := range m.proposing.take() {
		p.mu.Lock()
		if l := p.leading; l != nil && l.proposal != nil {
			batch.partitions = append(batch.partitions, p)
			batch.Changes = append(batch.Changes, controller.ISRChange{
				Partition: p.id, LeaderEpoch: l.state.LeaderEpoch, PartitionEpoch: l.state.PartitionEpoch, ISR: l.members(v),
			})
		}
		p.mu.Unlock()
	}
	return batch
}

// FinishISRChanges takes the controller's answers, or the error that replaced all of them.
func (m *Manager) FinishISRChanges(batch ISRChanges, results []controller.ISRResult, err error) {
	fx, now := m.newEffects(), m.options.Now()
	for i, p := range batch.partitions {
		result := controller.ISRResult{Err: err}
		if err == nil {
			result = results[i]
		}
		p.finishISRChange(batch.Changes[i], result, now, fx)
	}
	fx.run()
}

func (p *Partition) finishISRChange(change controller.ISRChange, result controller.ISRResult, now time.Time, fx *effects) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.leading
	if l == nil || l.proposal == nil || l.state.LeaderEpoch != change.LeaderEpoch || l.state.PartitionEpoch != change.PartitionEpoch {
		return
	}
	if stored := result.State; stored != nil && stored.LeaderEpoch == change.LeaderEpoch && stored.PartitionEpoch > change.PartitionEpoch {
		if len(stored.ISR) < len(l.state.ISR) && result.Err == nil {
			p.manager.log.Warn("followers fell behind and left the in-sync set", zap.Stringer("partition", p.name),
				zap.Int32s("was", l.state.ISR), zap.Int32s("now", stored.ISR))
		}
		p.state = stored
		l.commit(stored)
		p.advance(fx)
		return
	}
	if errors.Is(result.Err, kerr.IneligibleReplica) {
		// An earlier copy of the request may still be on its way, and succeed. Committing the
		// unchanged ISR moves the partition epoch, which rules that out.
		if !slices.Equal(l.proposal.isr, l.state.ISR) {
			l.proposal = &proposal{isr: l.state.ISR}
			l.quietUntil = time.Time{}
			p.sendProposal(now)
			l.quietUntil = now.Add(proposalRetryDelay)
			return
		}
	}
	l.proposal.sent, l.quietUntil = false, now.Add(proposalRetryDelay)
}
