package controller

import (
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

// internalFactor is the replication factor that internal topics grow to, unless one is configured.
const internalFactor = 3

func internalTopic(cfg *config.Broker, name string) (topicSpec, error) {
	spec := topicSpec{NewTopic: NewTopic{Name: name, Configs: map[string]string{"cleanup.policy": "compact"}}}
	var factor int
	var factorSetting string
	switch name {
	case protocol.OffsetsTopic:
		spec.Partitions = cfg.OffsetsTopicNumPartitions
		factor, factorSetting = cfg.OffsetsTopicReplicationFactor, "offsets.topic.replication.factor"
		spec.Configs["compression.type"] = "producer"
		spec.Configs["segment.bytes"] = strconv.FormatInt(cfg.OffsetsTopicSegmentBytes, 10)
	case protocol.TransactionsTopic:
		spec.Partitions = cfg.TransactionStateLogNumPartitions
		factor, factorSetting = cfg.TransactionStateLogReplicationFactor, "transaction.state.log.replication.factor"
		spec.Configs["compression.type"] = "uncompressed"
		spec.Configs["segment.bytes"] = strconv.FormatInt(cfg.TransactionStateLogSegmentBytes, 10)
		spec.Configs[uncleanSetting] = "false"
		if cfg.IsSet("transaction.state.log.min.isr") {
			spec.Configs[minISRSetting] = strconv.Itoa(cfg.TransactionStateLogMinISR)
		}
	default:
		return spec, protocol.Errorf(kerr.InvalidTopicException, "%q is not an internal topic", name)
	}
	if !cfg.IsSet(factorSetting) {
		factor, spec.GrowTo = min(internalFactor, cfg.ClusterExpectedSize), internalFactor
	}
	spec.ReplicationFactor = int16(factor)
	return spec, nil
}

// growInternalTopics reassigns their partitions onto more brokers, as far as active ones allow.
func (m *machine) growInternalTopics() {
	for _, name := range []string{protocol.OffsetsTopic, protocol.TransactionsTopic} {
		topic := m.draft.Topic(name)
		if topic == nil {
			continue
		}
		var placer *placer
		for i, p := range topic.Partitions {
			if len(p.Replicas) >= int(topic.GrowTo) || p.Reassigning() || p.Leader == none {
				continue
			}
			if placer == nil {
				placer = m.newPlacer(1)
			}
			spare := without(placer.active, p.Replicas...)
			if len(spare) == 0 {
				continue
			}
			grown := placer.extend(p.Replicas, min(int(topic.GrowTo), len(p.Replicas)+len(spare)))
			// The racks may call for a broker that is down. That replica is added when it returns.
			target := with(p.Replicas, within(grown, spare)...)
			m.update(protocol.PartitionID{Topic: topic.ID, Index: int32(i)}, func(p *metadata.Partition) { startReassignment(p, target) })
		}
	}
}
