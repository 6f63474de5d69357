package config

import "slices"

func groupSettings() []*setting {
	return []*setting{
		row("group.coordinator.rebalance.protocols", list, "classic,consumer", "Group protocols that are served. classic is required; share groups are served whether or not it is listed, as in Kafka, and streams is accepted but not served.").
			oneOfAnyCase("classic", "consumer", "share", "streams"),
		row("group.min.session.timeout.ms", integer, "6000", "Shortest session timeout that a member of a classic group may ask for.").atLeast(0),
		row("group.max.session.timeout.ms", integer, "1800000", "Longest session timeout that a member of a classic group may ask for.").atLeast(1),
		row("group.initial.rebalance.delay.ms", integer, "3000", "How long an empty classic group waits for more members before its first rebalance. Unless set, it is 0 when cluster.expected.size is 1.").atLeast(0),
		row("group.coordinator.max.bytes", long, "1073741824", "Estimated memory that groups and their offsets may hold on one broker. At the limit, new groups, members and offsets are refused. Unless set, it is at most an eighth of memory.max.bytes.").atLeast(1),
		row("group.max.size", integer, maxInt, "Most members of a classic group.").atLeast(1),
		row("group.consumer.session.timeout.ms", integer, "45000", "The default for the group setting consumer.session.timeout.ms.").atLeast(1),
		row("group.consumer.min.session.timeout.ms", integer, "45000", "Lower limit of consumer.session.timeout.ms.").atLeast(1),
		row("group.consumer.max.session.timeout.ms", integer, "60000", "Upper limit of consumer.session.timeout.ms.").atLeast(1),
		row("group.consumer.heartbeat.interval.ms", integer, "5000", "The default for the group setting consumer.heartbeat.interval.ms.").atLeast(1),
		row("group.consumer.min.heartbeat.interval.ms", integer, "5000", "Lower limit of consumer.heartbeat.interval.ms.").atLeast(1),
		row("group.consumer.max.heartbeat.interval.ms", integer, "15000", "Upper limit of consumer.heartbeat.interval.ms.").atLeast(1),
		row("group.consumer.max.size", integer, maxInt, "Most members of a group on the consumer protocol.").atLeast(1),
		row("group.consumer.assignors", list, "uniform,range", "Assignors that members may choose from. The first is the default.").
			where("a list out of uniform, range", func(value string) bool { return len(assignorNames(value)) > 0 }),
		row("group.consumer.migration.policy", text, "bidirectional", "Which way a live group may change between the classic and consumer protocols.").
			oneOfAnyCase("bidirectional", "upgrade", "downgrade", "disabled"),
		row("offset.metadata.max.bytes", integer, "4096", "Longest metadata string of a committed offset.").atLeast(0),
		row("offsets.retention.minutes", integer, "10080", "How long offsets are kept after their group empties or stops reading the topic.").atLeast(1),
		row("offsets.retention.check.interval.ms", long, "600000", "Time between searches for expired offsets.").atLeast(1),
		row("offsets.commit.timeout.ms", integer, "5000", "How long a write of the group coordinator waits for replication.").atLeast(1),
		row("offsets.topic.num.partitions", integer, "50", "Partitions of __consumer_offsets when it is created.").atLeast(1),
		row("offsets.topic.replication.factor", short, "3", "Replicas of __consumer_offsets. Unless set, it follows the cluster's size up to 3.").atLeast(1),
		row("offsets.topic.segment.bytes", integer, "104857600", "Segment size of __consumer_offsets when it is created.").atLeast(1 << 20),
	}
}

func transactionSettings() []*setting {
	return []*setting{
		row("transaction.max.timeout.ms", integer, "900000", "Longest transaction timeout that a producer may ask for.").atLeast(1),
		row("transactional.id.expiration.ms", integer, "604800000", "How long an unused transactional ID is kept.").atLeast(1),
		row("transaction.remove.expired.transaction.cleanup.interval.ms", integer, "3600000", "Time between searches for expired transactional IDs.").atLeast(1),
		row("transaction.partition.verification.enable", boolean, "true", "Checks with the coordinator that a transactional write belongs to an open transaction.").live(),
		row("transaction.state.log.num.partitions", integer, "50", "Partitions of __transaction_state when it is created.").atLeast(1),
		row("transaction.state.log.replication.factor", short, "3", "Replicas of __transaction_state. Unless set, it follows the cluster's size up to 3.").atLeast(1),
		row("transaction.state.log.min.isr", integer, "2", "min.insync.replicas of __transaction_state when it is created. Unless set, the usual default applies.").atLeast(1),
		row("transaction.state.log.segment.bytes", integer, "104857600", "Segment size of __transaction_state when it is created.").atLeast(1 << 20),
		row("producer.id.expiration.ms", integer, "86400000", "How long a partition remembers a producer that has stopped writing to it.").atLeast(1).live(),
		row("producer.id.expiration.check.interval.ms", integer, "600000", "Time between searches for expired producers.").atLeast(1),
	}
}

func perGroupSettings() []*setting {
	return slices.Concat([]*setting{
		row("consumer.session.timeout.ms", integer, "45000", "Silence after which a member on the consumer protocol is removed.").
			atLeast(1).from("group.consumer.session.timeout.ms", 1),
		row("consumer.heartbeat.interval.ms", integer, "5000", "Time between the heartbeats of a member on the consumer protocol.").
			atLeast(1).from("group.consumer.heartbeat.interval.ms", 1),
	},
		classed(inert, promptAssignment,
			bare("consumer.assignment.interval.ms", integer, "1000").from("group.consumer.assignment.interval.ms", 1),
			bare("consumer.assignor.offload.enable", boolean, "true").from("group.consumer.assignor.offload.enable", 1).hidden(),
		),
		perShareGroupSettings(),
		classed(refused, noStreamsGroups,
			bare("streams.acceptable.recovery.lag", long, "10000").hidden(),
			bare("streams.assignment.interval.ms", integer, "1000"),
			bare("streams.assignor.name", text, "sticky"),
			bare("streams.assignor.offload.enable", boolean, "true").hidden(),
			bare("streams.heartbeat.interval.ms", integer, "5000"),
			bare("streams.initial.rebalance.delay.ms", integer, "3000"),
			bare("streams.num.standby.replicas", integer, "0"),
			bare("streams.num.warmup.replicas", integer, "2").hidden(),
			bare("streams.rack.aware.assignment.tags", list, ""),
			bare("streams.session.timeout.ms", integer, "45000"),
			bare("streams.task.offset.interval.ms", integer, "60000").hidden(),
		),
	)
}
