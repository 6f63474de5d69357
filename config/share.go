package config

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Share holds a broker's settings for share groups, apart from those that a group can override.
type Share struct {
	MaxMembers           int    `setting:"group.share.max.size"`
	MaxSessions          int    `setting:"group.share.max.share.sessions"`
	DeadLetterPrefix     string `setting:"errors.deadletterqueue.topic.name.prefix"`
	DeadLetterAutoCreate bool   `setting:"errors.deadletterqueue.auto.create.topics.enable"`
}

// The values of Group.ShareStartAge that are not ages.
const (
	StartLatest   time.Duration = -1
	StartEarliest time.Duration = -2
)

const (
	noShareCoordinator = "weir keeps a share group's delivery state with the group, in __consumer_offsets."
	simpleAssignor     = "org.apache.kafka.coordinator.group.assignor.SimpleAssignor"
)

// shareRange makes the broker's default for a group setting, and its two limits. Each gets a default, then a range.
func shareRange(name string, initial, low, high [3]float64) []*setting {
	number := func(prefix, doc string, v [3]float64) *setting {
		s := row("group.share."+prefix+name, integer, strconv.Itoa(int(v[0])), doc+" share."+name+".")
		if v[2] == math.MaxInt32 {
			return s.atLeast(v[1])
		}
		return s.between(v[1], v[2])
	}
	return []*setting{number("", "The default for the group setting", initial), number("min.", "Lower limit of", low), number("max.", "Upper limit of", high)}
}

func shareSettings() []*setting {
	type v = [3]float64
	const most = math.MaxInt32
	return slices.Concat(
		shareRange("session.timeout.ms", v{45000, 1, most}, v{45000, 1, most}, v{60000, 1, most}),
		shareRange("heartbeat.interval.ms", v{5000, 1, most}, v{5000, 1, most}, v{15000, 1, most}),
		shareRange("record.lock.duration.ms", v{30000, 1000, 3600000}, v{15000, 1000, 30000}, v{60000, 30000, 3600000}),
		shareRange("delivery.count.limit", v{5, 2, 10}, v{2, 2, 5}, v{10, 5, 25}),
		shareRange("partition.max.record.locks", v{2000, 100, 10000}, v{100, 100, 2000}, v{4000, 2000, 10000}),
		[]*setting{
			row("group.share.max.size", integer, "200", "Most members of a share group.").between(1, 1000),
			row("group.share.max.share.sessions", integer, "2000", "Most share sessions on one broker. A member has one on each broker that it reads from.").atLeast(1),
			row("group.share.assignors", list, "simple", "The assignor of share groups.").
				where("simple", func(value string) bool { return value == "simple" || value == simpleAssignor }),
			row("errors.deadletterqueue.topic.name.prefix", text, "dlq.", "How the name of every dead-letter topic must start.").live(),
			row("errors.deadletterqueue.auto.create.topics.enable", boolean, "false", "Creates a share group's dead-letter topic when it is first needed.").live(),
		},
		classed(inert, promptAssignment,
			bare("group.share.assignment.interval.ms", integer, "1000").live(),
			bare("group.share.assignor.offload.enable", boolean, "true").live().hidden(),
			bare("group.share.max.assignment.interval.ms", integer, "15000"),
			bare("group.share.min.assignment.interval.ms", integer, "0"),
		),
		classed(inert, noShareCoordinator,
			bare("group.share.dlq.manager.class.name", text, null).hidden(),
			bare("group.share.initialize.retry.interval.ms", integer, "30000").hidden(),
			bare("group.share.persister.class.name", text, null).hidden(),
			bare("share.coordinator.append.linger.ms", integer, "-1"),
			bare("share.coordinator.cached.buffer.max.bytes", integer, "1048588").live(),
			bare("share.coordinator.cold.partition.snapshot.interval.ms", integer, "300000").hidden(),
			bare("share.coordinator.load.buffer.size", integer, "5242880"),
			bare("share.coordinator.snapshot.update.records.per.snapshot", integer, "500"),
			bare("share.coordinator.state.topic.compression.codec", integer, "0"),
			bare("share.coordinator.state.topic.min.isr", short, "2"),
			bare("share.coordinator.state.topic.num.partitions", integer, "50"),
			bare("share.coordinator.state.topic.prune.interval.ms", integer, "300000").hidden(),
			bare("share.coordinator.state.topic.replication.factor", short, "3"),
			bare("share.coordinator.state.topic.segment.bytes", integer, "104857600"),
			bare("share.coordinator.threads", integer, "1"),
			bare("share.coordinator.write.timeout.ms", integer, "5000"),
			bare("share.fetch.purgatory.purge.interval.requests", integer, "1000"),
		),
	)
}

func perShareGroupSettings() []*setting {
	bounded := func(name, initial string, least float64, doc string) *setting {
		return row(name, integer, initial, doc).atLeast(least).from("group."+name, 1)
	}
	return slices.Concat([]*setting{
		bounded("share.session.timeout.ms", "45000", 1, "Silence after which a member of a share group is removed."),
		bounded("share.heartbeat.interval.ms", "5000", 1, "Time between the heartbeats of a member of a share group."),
		bounded("share.record.lock.duration.ms", "30000", 1000, "How long a member holds a record that it neither acknowledges nor renews."),
		bounded("share.delivery.count.limit", "5", 2, "Deliveries after which a share group gives up on a record."),
		bounded("share.partition.max.record.locks", "2000", 100, "How far past its oldest unsettled record a share group reads a partition."),
		row("share.auto.offset.reset", text, "latest", "Where a share group starts in a topic that it has not read before.").
			where("earliest, latest, or by_duration: and an ISO 8601 duration such as P1DT12H", func(value string) bool { _, ok := parseStartAge(value); return ok }),
		row("share.isolation.level", text, "read_uncommitted", "Whether a share group gets the records of open and aborted transactions.").
			oneOf("read_committed", "read_uncommitted"),
		row("share.renew.acknowledge.enable", boolean, "true", "Lets the members of a share group renew their locks."),
		row("errors.deadletterqueue.topic.name", text, "", "The topic that gets a letter for each record that a share group rejects or gives up on.").
			where("a name that does not start with __", func(value string) bool { return !strings.HasPrefix(value, "__") }),
		row("errors.deadletterqueue.copy.record.enable", boolean, "false", "Puts the record's key and value in its dead letter."),
	},
		classed(inert, promptAssignment,
			bare("share.assignment.interval.ms", integer, "1000").from("group.share.assignment.interval.ms", 1),
			bare("share.assignor.offload.enable", boolean, "true").from("group.share.assignor.offload.enable", 1).hidden(),
		),
	)
}

var byDuration = regexp.MustCompile(`^by_duration:(?i:P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d{0,9})?)S)?)?)$`)

func parseStartAge(value string) (age time.Duration, ok bool) {
	parts := byDuration.FindStringSubmatch(value)
	switch {
	case value == "latest":
		return StartLatest, true
	case value == "earliest":
		return StartEarliest, true
	case parts == nil || strings.ContainsAny(value[len(value)-1:], "PpTt"):
		return 0, false
	}
	total := 0.0
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		count, _ := strconv.ParseFloat(parts[i+1], 64) // 0 if absent, infinite if huge
		total += count * float64(unit)
	}
	return time.Duration(min(total, math.MaxInt64/2)), true
}
