package config

import "slices"

const (
	minute = 60 * 1000
	hour   = 60 * minute
)

func topicSettings() []*setting {
	return slices.Concat([]*setting{
		row("cleanup.policy", list, "delete", "How old data goes: delete drops whole segments by age and size, compact keeps each key's last record. An empty list keeps everything.").
			oneOf("compact", "delete").from("log.cleanup.policy", 1),
		row("retention.ms", long, "604800000", "Age at which the delete policy drops a segment. -1 keeps it forever.").
			atLeast(-1).from("log.retention.ms", 1).from("log.retention.minutes", minute).from("log.retention.hours", hour),
		row("retention.bytes", long, "-1", "Size of a partition above which the delete policy drops its oldest segments. -1 is no limit.").
			from("log.retention.bytes", 1),
		row("segment.bytes", integer, "1073741824", "Size at which a new segment starts.").atLeast(1<<20).from("log.segment.bytes", 1),
		row("internal.segment.bytes", integer, null, "Replaces segment.bytes and may be smaller than its minimum. Meant for tests.").atLeast(14).hidden(),
		row("segment.ms", long, "604800000", "Age at which a new segment starts, so that the old one can be deleted or compacted.").
			atLeast(1).from("log.roll.ms", 1).from("log.roll.hours", hour),
		row("segment.jitter.ms", long, "0", "Most that is taken off segment.ms, so that partitions do not all roll together.").
			atLeast(0).from("log.roll.jitter.ms", 1).from("log.roll.jitter.hours", hour),
		row("delete.retention.ms", long, "86400000", "How long compaction keeps a tombstone after first seeing it.").
			atLeast(0).from("log.cleaner.delete.retention.ms", 1),
		row("min.compaction.lag.ms", long, "0", "Age below which a record is never compacted.").
			atLeast(0).from("log.cleaner.min.compaction.lag.ms", 1),
		row("max.compaction.lag.ms", long, maxLong, "Age of an uncompacted record at which compaction runs whatever the dirty ratio.").
			atLeast(1).from("log.cleaner.max.compaction.lag.ms", 1),
		row("min.cleanable.dirty.ratio", double, "0.5", "Share of a partition that must be uncompacted before compaction runs.").
			between(0, 1).from("log.cleaner.min.cleanable.ratio", 1),
		row("max.message.bytes", integer, "1048588", "Largest batch accepted, measured after compression.").atLeast(0).from("message.max.bytes", 1),
		row("max.decompressed.message.bytes", integer, "2147483639", "Largest record accepted inside a compressed batch, measured after decompression.").
			between(1, 2147483639).from("max.decompressed.message.bytes", 1),
		row("message.timestamp.type", text, "CreateTime", "Whether records keep the producer's timestamp or get the leader's.").
			oneOf("CreateTime", "LogAppendTime").from("log.message.timestamp.type", 1),
		row("message.timestamp.before.max.ms", long, maxLong, "How far a producer's timestamp may lie in the past.").
			atLeast(0).from("log.message.timestamp.before.max.ms", 1),
		row("message.timestamp.after.max.ms", long, "3600000", "How far a producer's timestamp may lie in the future.").
			atLeast(0).from("log.message.timestamp.after.max.ms", 1),
		row("compression.type", text, "producer", "Codec that batches are stored in. producer stores them as sent.").
			oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd").from("compression.type", 1),
		row("compression.gzip.level", integer, "-1", "Level used when compression.type is gzip. -1 is the codec's default.").
			where("-1 or from 1 to 9", func(v string) bool { return v == "-1" || inRange(1, 9)(v) }).from("compression.gzip.level", 1),
		row("compression.lz4.level", integer, "9", "Level used when compression.type is lz4.").between(1, 17).from("compression.lz4.level", 1),
		row("compression.zstd.level", integer, "3", "Level used when compression.type is zstd.").between(-131072, 22).from("compression.zstd.level", 1),
		row("min.insync.replicas", integer, "1", "Fewest in-sync replicas with which acks=all writes are accepted. Unless set, it is 2 on topics with three or more replicas.").
			atLeast(1).from("min.insync.replicas", 1),
		row("unclean.leader.election.enable", boolean, "false", "Lets a replica that may lack acknowledged records lead when no other can. Those records are lost.").
			from("unclean.leader.election.enable", 1),
		row("log.sync", boolean, "true", "Syncs each write to disk before acknowledging it. With false, acknowledged data survives a killed process but not a power cut.").
			from("log.sync", 1).hidden(),
		row("balancer.partitions", text, BalanceAutomatic, "Which partitions the balancer may move: automatic leaves alone those whose replicas a user chose.").
			oneOf(BalanceAutomatic, BalanceAll, BalanceNone).from("balancer.partitions", 1).hidden(),
		row("flush.messages", long, maxLong, "Any value but the default makes every write sync, even with log.sync=false.").
			atLeast(1).from("log.flush.interval.messages", 1),
		row("flush.ms", long, maxLong, "Any value but the default makes every write sync, even with log.sync=false.").
			atLeast(0).from("log.flush.interval.ms", 1).from("log.flush.scheduler.interval.ms", 1),
		row("errors.deadletterqueue.group.enable", boolean, "false", "Lets share groups write their dead letters to the topic."),
		row("leader.replication.throttled.replicas", list, "", "Replicas that leader.replication.throttled.rate limits while they lead.").replicaList(),
		row("follower.replication.throttled.replicas", list, "", "Replicas that follower.replication.throttled.rate limits while they catch up.").replicaList(),
	},
		classed(inert, otherStorage,
			bare("file.delete.delay.ms", long, "60000").atLeast(0).from("log.segment.delete.delay.ms", 1),
			bare("index.interval.bytes", integer, "4096").atLeast(0).from("log.index.interval.bytes", 1),
			bare("preallocate", boolean, "false").from("log.preallocate", 1),
			bare("segment.index.bytes", integer, "10485760").atLeast(4).from("log.index.size.max.bytes", 1),
		),
		classed(inert, noTieredStorage,
			bare("local.retention.bytes", long, "-2").atLeast(-2).from("log.local.retention.bytes", 1),
			bare("local.retention.ms", long, "-2").atLeast(-2).from("log.local.retention.ms", 1),
			bare("remote.copy.lag.bytes", long, "-1").atLeast(-1).from("log.remote.copy.lag.bytes", 1),
			bare("remote.copy.lag.ms", long, "0").atLeast(-1).from("log.remote.copy.lag.ms", 1),
			bare("remote.log.copy.disable", boolean, "false"),
			bare("remote.log.delete.on.disable", boolean, "false"),
		),
		classed(refused, noTieredStorage, bare("remote.storage.enable", boolean, "false")),
	)
}
