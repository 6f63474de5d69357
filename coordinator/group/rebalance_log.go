package group

import (
	"go.uber.org/zap"

	"github.com/weirmq/weir/coordinator"
)

// logRebalance records why a group's partitions are about to be shared out anew. generation is the
// generation or epoch that ends.
func (s *Shard) logRebalance(groupID string, generation int32, reason string) {
	s.owner.rebalances.Add(1)
	s.host.Logger().Info("a group is rebalancing", zap.String("group", groupID), zap.Int32("generation", generation), zap.String("reason", reason))
}

// appendRebalance appends a batch that raises the group's epoch for a reason. Without one it only appends.
func (c *consumerGroup) appendRebalance(batch *coordinator.Batch, reason string) error {
	ending := c.epoch
	err := batch.Append()
	if err == nil && reason != "" {
		c.shard.logRebalance(c.id, ending, reason)
	}
	return err
}
