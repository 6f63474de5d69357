package controller

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
)

// checkCapacity refuses partitions that the brokers lack the memory for. It takes each to have the usual
// number of replicas, so that it need not count them. Internal topics are needed, and few.
func (m *machine) checkCapacity(topic string, added int) error {
	const usualReplicas = 3
	total := m.draft.PartitionCount() + added
	if total > maxPartitions {
		return protocol.Errorf(kerr.PolicyViolation, "A cluster holds at most %d partitions.", maxPartitions)
	}
	var replicas int64
	for _, broker := range m.draft.Brokers {
		if broker.MaxReplicas == 0 {
			return nil
		}
		replicas += broker.MaxReplicas
	}
	if limit := replicas / int64(max(min(len(m.draft.Brokers), usualReplicas), 1)); int64(total) > limit && !protocol.IsInternalTopic(topic) {
		return protocol.Errorf(kerr.PolicyViolation, "The brokers have memory for %d partitions: delete topics, add brokers or raise memory.max.bytes.", limit)
	}
	return nil
}
