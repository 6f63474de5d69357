package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const (
	listenerPrefix = "listener.name."
	maxNameLength  = 250
)

const connectionRate = "max.connection.creation.rate"

// listenerScoped matches a setting for one listener, and perhaps for one SASL mechanism on it.
var listenerScoped = regexp.MustCompile(`^listener\.name\.([^.A-Z]+)\.(?:([^.A-Z]+)\.(sasl\..+|connections\.max\.reauth\.ms)|(.+))$`)

// find returns the row of a name, or nil. A setting for one listener gets a row made from the general one.
func (t table) find(name string) *setting {
	if s := t.byName[name]; s != nil {
		return s
	}
	match := listenerScoped.FindStringSubmatch(name)
	if match == nil {
		return nil
	}
	general := t.byName[match[3]+match[4]]
	if general == nil || len(name) > maxNameLength || general.class != inert && !variesByListener(general.name) {
		return nil
	}
	s := *general
	s.name, s.dynamic, s.fallbacks = name, isStoreSetting(general.name) || general.name == connectionRate, nil
	return &s
}

func variesByListener(name string) bool {
	return strings.HasPrefix(name, "ssl.") || strings.HasPrefix(name, "sasl.") && !strings.HasPrefix(name, "sasl.scram.initial.") ||
		name == "connections.max.reauth.ms" || name == "principal.builder.class" || name == connectionRate
}

func notPerListener(name string) error {
	return fmt.Errorf("%q is not supported: only ssl.* and sasl.* settings, connections.max.reauth.ms and max.connection.creation.rate can be set for single listeners. "+
		"Write the listener's name in lower case, and in a variable, an underscore in it as two", name)
}

// perListenerNames returns, in order, the settings for single listeners that have a value.
func (v values) perListenerNames() []string {
	names := map[string]bool{}
	for _, layer := range v.layers() {
		for name := range layer.values {
			if strings.HasPrefix(name, listenerPrefix) {
				names[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// rows returns every row that the resource has, in order.
func (v view) rows() []*setting {
	rows := tables[v.scope].sorted
	if v.scope != ScopeBroker {
		return rows
	}
	for _, name := range v.perListenerNames() {
		rows = append(slices.Clip(rows), tables[ScopeBroker].find(name))
	}
	return slices.SortedFunc(slices.Values(rows), func(a, b *setting) int { return strings.Compare(a.name, b.name) })
}

// given returns a value that is not a default.
func (v values) given(name string) (string, bool) {
	for _, layer := range v.layers() {
		if value, ok := layer.values[name]; ok {
			return value, true
		}
	}
	return "", false
}

// ListenerSettings returns the settings as they apply to a listener, and unless mechanism is empty,
// to that SASL mechanism on it.
func (b *Broker) ListenerSettings(listener, mechanism string) func(name string) string {
	prefix := listenerPrefix + strings.ToLower(listener) + "."
	return func(name string) string {
		for _, scoped := range []string{prefix + strings.ToLower(mechanism) + "." + name, prefix + name} {
			if value, ok := b.values.given(scoped); ok {
				return value
			}
		}
		return b.view().get(name)
	}
}

// ListenerConnectionRate returns a listener's own max.connection.creation.rate, if it has one.
func (b *Broker) ListenerConnectionRate(listener string) (perSecond int, ok bool) {
	value, ok := b.values.given(listenerPrefix + strings.ToLower(listener) + "." + connectionRate)
	if !ok {
		return 0, false
	}
	return int(wholeNumber(value)), true
}

// strayListenerSettings names those for a listener or mechanism that the node does not have.
func (b *Broker) strayListenerSettings() (stray []string) {
	for _, name := range b.values.perListenerNames() {
		match := listenerScoped.FindStringSubmatch(name)
		listener := strings.ToUpper(match[1])
		if tables[ScopeBroker].find(name).class == honoured && (findListener(b.Listeners, listener) == nil ||
			match[2] != "" && !slices.Contains(b.Security(listener).Mechanisms, strings.ToUpper(match[2]))) {
			stray = append(stray, name)
		}
	}
	return stray
}

// WithEdits returns b as it would be after changes to the node's own dynamic settings.
func (b *Broker) WithEdits(changes []Change, replace bool) (*Broker, error) {
	own := b.values.own
	if replace {
		own = nil
	}
	own, err := b.Alter(ScopeBroker, own, changes)
	if err != nil {
		return nil, err
	}
	return b.WithDynamic(b.values.clusterWide, own), nil
}

// ListenerOf returns the listener that a setting is for, or "" if it is a general one.
func ListenerOf(setting string) string {
	if match := listenerScoped.FindStringSubmatch(setting); match != nil {
		return strings.ToUpper(match[1])
	}
	return ""
}
