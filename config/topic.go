package config

// Topic is a topic's effective configuration. It is immutable.
type Topic struct {
	Compact, Delete             bool
	RetentionMs                 int64   `setting:"retention.ms"`    // -1 means forever
	RetentionBytes              int64   `setting:"retention.bytes"` // negative means no limit
	SegmentMs                   int64   `setting:"segment.ms"`
	SegmentJitterMs             int64   `setting:"segment.jitter.ms"`
	SegmentBytes                int64   `setting:"segment.bytes"`
	DeleteRetentionMs           int64   `setting:"delete.retention.ms"`
	MinCompactionLagMs          int64   `setting:"min.compaction.lag.ms"`
	MaxCompactionLagMs          int64   `setting:"max.compaction.lag.ms"`
	MessageTimestampBeforeMaxMs int64   `setting:"message.timestamp.before.max.ms"`
	MessageTimestampAfterMaxMs  int64   `setting:"message.timestamp.after.max.ms"`
	MinCleanableDirtyRatio      float64 `setting:"min.cleanable.dirty.ratio"`
	MaxMessageBytes             int     `setting:"max.message.bytes"`
	MinInsyncReplicas           int     `setting:"min.insync.replicas"`
	CompressionType             string  `setting:"compression.type"` // producer, uncompressed, gzip, snappy, lz4 or zstd
	CompressionGzipLevel        int     `setting:"compression.gzip.level"`
	CompressionLz4Level         int     `setting:"compression.lz4.level"`
	CompressionZstdLevel        int     `setting:"compression.zstd.level"`
	LogAppendTime               bool
	Sync                        bool `setting:"log.sync"`
	UncleanLeaderElectionEnable bool `setting:"unclean.leader.election.enable"`
	LeaderThrottled             ThrottledReplicas
	FollowerThrottled           ThrottledReplicas
}
