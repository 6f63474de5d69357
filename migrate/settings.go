package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/config"
)

// inheritedSettings decide which records a topic takes and keeps. Where the source's brokers give a
// topic another value than ours would, the topic gets that value as its own.
var inheritedSettings = []string{
	"cleanup.policy", "compression.type", "delete.retention.ms", "max.compaction.lag.ms", "max.message.bytes",
	"message.timestamp.after.max.ms", "message.timestamp.before.max.ms", "message.timestamp.type",
	"min.compaction.lag.ms", "retention.bytes", "retention.ms", "segment.bytes", "segment.ms",
}

// carrySettings returns the settings that a copy of the topic gets, and why each of the others is left.
func carrySettings(here *config.Broker, entries []kmsg.DescribeConfigsResponseResourceConfig) (carried map[string]string, left []string) {
	defaults := map[string]string{}
	for _, entry := range here.DescribeTopic(nil, 1, inheritedSettings) {
		if entry.Value != nil {
			defaults[entry.Name] = *entry.Value
		}
	}
	carried = map[string]string{}
	for _, entry := range entries {
		ours, inherited := defaults[entry.Name]
		if entry.Value == nil || entry.Source != kmsg.ConfigSourceDynamicTopicConfig && (!inherited || ours == *entry.Value) {
			continue
		}
		setting := map[string]string{entry.Name: *entry.Value}
		_, err := here.Alter(config.ScopeTopic, nil, settingChanges(nil, setting))
		switch {
		case strings.HasSuffix(entry.Name, ".throttled.replicas"):
			left = append(left, entry.Name+" names the source's brokers")
		case err != nil:
			left = append(left, fmt.Sprintf("%s=%s is refused: %v", entry.Name, *entry.Value, err))
		case len(config.Inert(config.ScopeTopic, setting)) > 0:
			left = append(left, entry.Name+" has no meaning in weir")
		default:
			maps.Copy(carried, setting)
		}
	}
	slices.Sort(left)
	return carried, left
}

// settingChanges returns the edits that lead from one set of settings to another.
func settingChanges(from, to map[string]string) (changes []config.Change) {
	for _, name := range slices.Sorted(maps.Keys(from)) {
		if _, kept := to[name]; !kept {
			changes = append(changes, config.Change{Name: name, Op: config.OpDelete})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(to)) {
		if old, had := from[name]; !had || old != to[name] {
			changes = append(changes, config.Change{Name: name, Op: config.OpSet, Value: new(to[name])})
		}
	}
	return changes
}
