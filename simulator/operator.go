package simulator

import (
	"context"
	"fmt"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/protocol"
)

// electWhereLost is the operator whom a partition waits for once the controller knows of no complete
// log. The faults always leave one, so the election must lose nothing.
func electWhereLost(t *task) {
	for _, p := range t.partitions {
		if state := t.latest().Partition(p.id); state == nil || !state.Lost {
			continue
		}
		if t.counts["disk wiped"] == 0 {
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
