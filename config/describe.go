package config

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Entry is a setting as DescribeConfigs reports it. A sensitive one has no value, in its synonyms either.
type Entry struct {
	Name                string
	Value               *string
	Source              kmsg.ConfigSource
	Type                kmsg.ConfigType
	ReadOnly, Sensitive bool
	Synonyms            []Synonym // in order of precedence
	Doc                 string
}

// DescribeTopic lists a topic's settings by name: those in names, or all if it is empty.
func (b *Broker) DescribeTopic(overrides map[string]string, replicas int, names []string) []Entry {
	return b.topicView(overrides, replicas).describe(names)
}

// DescribeGroup is DescribeTopic for a group.
func (b *Broker) DescribeGroup(overrides map[string]string, names []string) []Entry {
	return b.groupView(overrides).describe(names)
}

// Describe is DescribeTopic for this node.
func (b *Broker) Describe(names []string) []Entry { return b.view().describe(names) }

// DescribeClusterWide lists only the dynamic settings that apply to every broker.
func (b *Broker) DescribeClusterWide(names []string) []Entry {
	v := b.view()
	v.own = nil
	return slices.DeleteFunc(v.describe(names), func(e Entry) bool { return e.Source != kmsg.ConfigSourceDynamicDefaultBrokerConfig })
}

func (v view) describe(names []string) []Entry {
	var entries []Entry
	for _, s := range v.rows() {
		if len(names) > 0 && !slices.Contains(names, s.name) {
			continue
		}
		value, source := v.resolve(s)
		if s.unlisted && len(names) == 0 && source == kmsg.ConfigSourceDefaultConfig {
			continue
		}
		entry := Entry{
			Name: s.name, Value: s.shown(value), Source: source, Type: s.kind, Doc: s.description(),
			ReadOnly: v.scope == ScopeBroker && !s.dynamic, Sensitive: s.kind == password,
		}
		for c := range v.candidates(s) {
			entry.Synonyms = append(entry.Synonyms, Synonym{Name: c.name, Value: s.shown(c.value), Source: c.source})
		}
		entries = append(entries, entry)
	}
	return entries
}

func (s *setting) shown(value string) *string {
	if value == null || s.kind == password {
		return nil
	}
	return &value
}

func (s *setting) description() string {
	switch s.class {
	case inert:
		return "Has no effect: " + s.doc
	case refused:
		return "Only the default is accepted: " + s.doc
	default:
		return s.doc
	}
}
