package simulator

import (
	"context"
	"fmt"
	"slices"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// electWhereLost is the operator whom a partition waits for once the controller knows of no complete
// log. The faults always leave one, so the election must lose nothing.
func electWhereLost(t *task) {
	for _, p := range t.partitions {
		state := t.latest().Partition(p.id)
		if state == nil || !state.Lost && !t.rottedAlone(p, state) {
			continue
		}
		if state.Lost && t.counts["disk wiped"] == 0 {
			t.fail(fmt.Errorf("%s waits for an operator, though no disk was lost", p))
		}
		if t.allServing() == nil {
			t.counts["election by an operator"]++
			t.notef("unclean election of %s: %v", p, administer(t, func(ctx context.Context, c *controller.Client) ([]error, error) {
				return c.ElectLeaders(ctx, []protocol.TopicPartition{p.name}, true)
			}))
		}
	}
}

// rottedAlone reports whether the only eligible replica of a new partition is damaged. The others stopped
// being eligible by losing power before their logs existed, and the controller cannot know that nothing was committed.
func (s *simulation) rottedAlone(p *partition, state *metadata.Partition) bool {
	return s.shape.rot && p.committed == 0 && slices.Contains(state.Offline, rottenNode) && slices.Equal(slices.Concat(state.ISR, state.ELR), []int32{rottenNode})
}
