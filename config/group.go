package config

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"
)

// Group is a group's effective configuration. It is immutable.
type Group struct {
	ConsumerSessionTimeout    time.Duration `setting:"consumer.session.timeout.ms"`
	ConsumerHeartbeatInterval time.Duration `setting:"consumer.heartbeat.interval.ms"`

	ShareSessionTimeout          time.Duration `setting:"share.session.timeout.ms"`
	ShareHeartbeatInterval       time.Duration `setting:"share.heartbeat.interval.ms"`
	ShareRecordLockDuration      time.Duration `setting:"share.record.lock.duration.ms"`
	ShareDeliveryCountLimit      int           `setting:"share.delivery.count.limit"`
	SharePartitionMaxRecordLocks int           `setting:"share.partition.max.record.locks"`
	ShareRenewAcknowledgeEnable  bool          `setting:"share.renew.acknowledge.enable"`
	ShareReadCommitted           bool
	ShareStartAge                time.Duration // of the first record to read, or StartLatest or StartEarliest
	DeadLetterTopic              string        `setting:"errors.deadletterqueue.topic.name"`
	DeadLetterCopyRecord         bool          `setting:"errors.deadletterqueue.copy.record.enable"`
}

// boundedGroupSettings must lie between two settings of the broker.
var boundedGroupSettings = []string{
	"consumer.session.timeout.ms", "consumer.heartbeat.interval.ms", "share.session.timeout.ms", "share.heartbeat.interval.ms",
	"share.record.lock.duration.ms", "share.delivery.count.limit", "share.partition.max.record.locks",
}

func boundsOf(name string) (low, high string) {
	kind, rest, _ := strings.Cut(name, ".")
	return "group." + kind + ".min." + rest, "group." + kind + ".max." + rest
}

// Group returns the effective configuration of a group.
func (b *Broker) Group(overrides map[string]string) *Group {
	if len(overrides) == 0 {
		return b.group
	}
	// The broker's limits may have narrowed since the overrides were accepted.
	v := b.groupView(maps.Clone(overrides))
	for _, name := range boundedGroupSettings {
		if _, set := overrides[name]; set {
			v.overrides[name] = strconv.FormatInt(b.bounded(v, name), 10)
		}
	}
	return v.group()
}

func (b *Broker) bounded(group view, name string) int64 {
	low, high := boundsOf(name)
	return min(max(wholeNumber(group.get(name)), wholeNumber(b.view().get(low))), wholeNumber(b.view().get(high)))
}

// checkGroupDefaults checks the broker's defaults for groups against its limits on them.
func (b *Broker) checkGroupDefaults() error {
	for _, name := range boundedGroupSettings {
		low, high := boundsOf(name)
		if err := cmp.Or(b.view().atMost(low, "group."+name), b.view().atMost("group."+name, high)); err != nil {
			return err
		}
	}
	return cmp.Or(b.view().atMost("group.share.max.size", "group.share.max.share.sessions"), b.group.checkHeartbeats("group."))
}

func (b *Broker) checkGroup(overrides map[string]string) error {
	v := b.groupView(overrides)
	for _, name := range boundedGroupSettings {
		if low, high := boundsOf(name); b.bounded(v, name) != wholeNumber(v.get(name)) {
			return fmt.Errorf("%s=%s must be from %s to %s, the broker's %s and %s", name, v.get(name), b.view().get(low), b.view().get(high), low, high)
		}
	}
	return v.group().checkHeartbeats("")
}

func (g *Group) checkHeartbeats(prefix string) error {
	return cmp.Or(
		shorter(prefix+"consumer.heartbeat.interval.ms", g.ConsumerHeartbeatInterval, prefix+"consumer.session.timeout.ms", g.ConsumerSessionTimeout),
		shorter(prefix+"share.heartbeat.interval.ms", g.ShareHeartbeatInterval, prefix+"share.session.timeout.ms", g.ShareSessionTimeout),
	)
}

func (b *Broker) groupView(overrides map[string]string) view {
	return view{values: b.values, scope: ScopeGroup, overrides: overrides}
}

func (v view) group() *Group {
	g := new(Group)
	v.fill(g)
	g.ShareReadCommitted = v.get("share.isolation.level") == "read_committed"
	g.ShareStartAge, _ = parseStartAge(v.get("share.auto.offset.reset"))
	return g
}
