package config

func logSettings() []*setting {
	return []*setting{
		row("log.dirs", list, null, "Directories that hold partitions, usually one for each disk.").from("log.dir", 1),
		row("log.dir", list, "./weir-data", "Read when log.dirs is not set."),
		row("metadata.log.dir", text, null, "Directory of the embedded etcd. Unless set, it is the first of log.dirs."),
		row("log.dir.failure.timeout.ms", long, "30000", "How long a write or sync may hang before the node gives up even the leaderships and ISR places that min.insync.replicas needs.").atLeast(1),
		row("log.tail.cache.bytes", long, "134217728", "Memory for the newest batches of all partitions, from which up-to-date consumers and followers are served. Unless set, it is at most a sixteenth of memory.max.bytes.").atLeast(0),
		row("log.retention.minutes", integer, null, "Read when log.retention.ms is not set."),
		row("log.retention.hours", integer, "168", "Read when neither log.retention.ms nor log.retention.minutes is set."),
		row("log.retention.check.interval.ms", long, "300000", "Time between searches for segments to delete.").atLeast(1),
		row("log.roll.hours", integer, "168", "Read when log.roll.ms is not set.").atLeast(1),
		row("log.roll.jitter.hours", integer, "0", "Read when log.roll.jitter.ms is not set.").atLeast(0),
		row("log.flush.scheduler.interval.ms", long, maxLong, "Read when log.flush.interval.ms is not set.").atLeast(0),
		row("log.scrub.interval.ms", long, "86400000", "Time from the start of one check of every stored batch to the start of the next.").atLeast(1),
		row("log.scrub.bytes.per.second", long, "16777216", "Limit on what that check reads from each log directory.").atLeast(65536).live(),
		row("log.cleaner.enable", boolean, "true", "Runs compaction. Without it, compacted topics grow forever, the internal ones included."),
		row("log.cleaner.backoff.ms", long, "15000", "Time between searches for partitions to compact.").atLeast(0),
		row("log.cleaner.dedupe.buffer.size", long, "134217728", "Most memory for the keys of one compaction pass. Unless set, it is at most a sixteenth of memory.max.bytes.").atLeast(1024),
		row("log.cleaner.io.max.bytes.per.second", double, "1.7976931348623157E308", "Limit on what compaction reads and writes.").atLeast(1),
	}
}

func replicationSettings() []*setting {
	return []*setting{
		row("replica.lag.time.max.ms", long, "30000", "How long a follower may stay behind before it leaves the in-sync set.").atLeast(1),
		row("replica.fetch.wait.max.ms", integer, "500", "How long a follower's fetch waits at the leader for data.").atLeast(0),
		row("replica.fetch.min.bytes", integer, "1", "Data that a follower's fetch waits for."),
		row("replica.fetch.max.bytes", integer, "1048576", "Most that a follower fetches of one partition at a time. A larger first batch is still returned.").atLeast(0),
		row("replica.fetch.response.max.bytes", integer, "10485760", "Most that a follower fetches in one request. A larger first batch is still returned.").atLeast(0),
		row("replica.fetch.backoff.ms", integer, "1000", "Longest pause before a follower retries a failed fetch.").atLeast(0),
		row("replica.socket.timeout.ms", integer, "30000", "How long a follower waits for its leader to answer.").atLeast(1),
		row("num.replica.fetchers", integer, "1", "Connections that a follower opens to each leader.").atLeast(1),
		row("replica.selector.class", text, null, "With Kafka's RackAwareReplicaSelector, a consumer that names its rack fetches from a replica there.").
			oneOf(rackAwareSelector, "org.apache.kafka.common.replica.LeaderSelector"),
		row("leader.replication.throttled.rate", long, maxLong, "Bytes a second sent for throttled replicas that are catching up.").atLeast(0).live().hidden(),
		row("follower.replication.throttled.rate", long, maxLong, "Bytes a second fetched for throttled replicas that are catching up.").atLeast(0).live().hidden(),
		row("replica.alter.log.dirs.io.max.bytes.per.second", long, maxLong, "Bytes a second copied when a replica moves between log directories.").atLeast(0).live().hidden(),
	}
}

const rackAwareSelector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
