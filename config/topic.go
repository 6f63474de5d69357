package config

import (
	"maps"
	"slices"
)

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
	MaxDecompressedMessageBytes int     `setting:"max.decompressed.message.bytes"`
	MinInsyncReplicas           int     `setting:"min.insync.replicas"`
	CompressionType             string  `setting:"compression.type"` // producer, uncompressed, gzip, snappy, lz4 or zstd
	CompressionGzipLevel        int     `setting:"compression.gzip.level"`
	CompressionLz4Level         int     `setting:"compression.lz4.level"`
	CompressionZstdLevel        int     `setting:"compression.zstd.level"`
	LogAppendTime               bool
	Sync                        bool   `setting:"log.sync"`
	UncleanLeaderElectionEnable bool   `setting:"unclean.leader.election.enable"`
	TakesDeadLetters            bool   `setting:"errors.deadletterqueue.group.enable"`
	BalancerPartitions          string `setting:"balancer.partitions"`
	LeaderThrottled             ThrottledReplicas
	FollowerThrottled           ThrottledReplicas
	Mirror                      MirrorState // from the topic's metadata; no setting changes it
}

// MirrorState says who may write to a topic.
type MirrorState int8

// The states.
const (
	NotMirrored   MirrorState = iota // clients
	MirrorCopying                    // only the copy from another cluster
	MirrorHeld                       // nobody
)

// safeReplicas is the replication factor from which a partition can lose a node and still keep two copies.
const safeReplicas = 3

// Topic returns the effective configuration of a topic. replicas excludes those still being added.
func (b *Broker) Topic(overrides map[string]string, replicas int) *Topic {
	switch {
	case len(overrides) > 0:
		return b.topicView(overrides, replicas).topic()
	case replicas >= safeReplicas:
		return b.replicatedTopic
	default:
		return b.smallTopic
	}
}

func (b *Broker) topicView(overrides map[string]string, replicas int) view {
	v := view{values: b.values, scope: ScopeTopic, overrides: overrides}
	if replicas >= safeReplicas {
		v.derived = maps.Clone(v.derived)
		v.derived["min.insync.replicas"] = "2"
	}
	return v
}

func (v view) topic() *Topic {
	t := new(Topic)
	v.fill(t)
	policy := splitList(v.get("cleanup.policy"))
	t.Compact, t.Delete = slices.Contains(policy, "compact"), slices.Contains(policy, "delete")
	t.LogAppendTime = v.get("message.timestamp.type") == "LogAppendTime"
	// Syncing every write keeps whatever promise a flush interval makes.
	t.Sync = t.Sync || v.get("flush.messages") != maxLong || v.get("flush.ms") != maxLong
	if size := v.get("internal.segment.bytes"); size != "" {
		t.SegmentBytes = wholeNumber(size)
	}
	t.LeaderThrottled = must(parseThrottledReplicas(v.get("leader.replication.throttled.replicas")))
	t.FollowerThrottled = must(parseThrottledReplicas(v.get("follower.replication.throttled.replicas")))
	return t
}
