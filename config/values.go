package config

import (
	"fmt"
	"iter"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// values are the layers that give broker settings their values. Every value in them is valid and canonical.
type values struct {
	own, clusterWide map[string]string // dynamic
	static           map[string]string
	derived          map[string]string // defaults that depend on other settings; they replace the table's
}

// Synonym is one place that gives a setting a value.
type Synonym struct {
	Name   string
	Value  *string
	Source kmsg.ConfigSource
}

// candidate is a value that a setting takes unless an earlier candidate exists.
type candidate struct {
	fallback
	value  string
	source kmsg.ConfigSource
}

// view resolves the settings of one resource.
type view struct {
	values
	scope     Scope
	overrides map[string]string // of a topic or group, as stored
}

// candidates yields every value that s has, in order of precedence.
func (v view) candidates(s *setting) iter.Seq[candidate] {
	return func(yield func(candidate) bool) {
		names := s.fallbacks
		if v.scope == ScopeBroker {
			names = append([]fallback{{s.name, 1}}, names...)
		} else if stored, ok := v.overrides[s.name]; ok {
			source := kmsg.ConfigSourceDynamicTopicConfig
			if v.scope == ScopeGroup {
				source = kmsg.ConfigSourceGroupConfig
			}
			// A value that only a newer release accepts is passed over.
			if value, err := s.validate(stored); err == nil && !yield(candidate{fallback{s.name, 1}, value, source}) {
				return
			}
		}
		for _, name := range names {
			for _, layer := range v.layers() {
				if value, ok := layer.values[name.name]; ok && !yield(candidate{name, value, layer.source}) {
					return
				}
			}
			value, ok := v.derived[name.name]
			if !ok {
				value = tables[ScopeBroker].find(name.name).initial
			}
			if value != null && !yield(candidate{name, value, kmsg.ConfigSourceDefaultConfig}) {
				return
			}
		}
	}
}

type layer struct {
	values map[string]string
	source kmsg.ConfigSource
}

func (v values) layers() [3]layer {
	return [...]layer{
		{v.own, kmsg.ConfigSourceDynamicBrokerConfig},
		{v.clusterWide, kmsg.ConfigSourceDynamicDefaultBrokerConfig},
		{v.static, kmsg.ConfigSourceStaticBrokerConfig},
	}
}

// resolve returns the effective value of s, which may be null, and where it comes from.
func (v view) resolve(s *setting) (string, kmsg.ConfigSource) {
	for c := range v.candidates(s) {
		if c.factor == 1 {
			return c.value, c.source
		}
		// Only retention may be negative, and then it means forever in any unit.
		return strconv.FormatInt(max(-1, wholeNumber(c.value)*c.factor), 10), c.source
	}
	return s.initial, kmsg.ConfigSourceDefaultConfig
}

// get returns the effective value of a setting, or "" if it has none.
func (v view) get(name string) string {
	value, _ := v.resolve(tables[v.scope].byName[name])
	return strings.TrimPrefix(value, null)
}

func (v view) isSet(name string) bool {
	_, source := v.resolve(tables[v.scope].byName[name])
	return source != kmsg.ConfigSourceDefaultConfig
}

// fill sets each tagged field of the struct that target points to.
func (v view) fill(target any) {
	for info, field := range reflect.ValueOf(target).Elem().Fields() {
		name, ok := info.Tag.Lookup("setting")
		if !ok {
			continue
		}
		value := v.get(name)
		switch typed := field.Addr().Interface().(type) {
		case *string:
			*typed = value
		case *bool:
			*typed = value == "true"
		case *[]string:
			*typed = splitList(value)
		case *float64:
			*typed = must(strconv.ParseFloat(value, 64))
		case *time.Duration:
			*typed = duration(name, wholeNumber(value))
		default:
			field.SetInt(wholeNumber(value))
		}
	}
}

// duration reads the unit from the setting's name, and saturates instead of overflowing.
func duration(name string, count int64) time.Duration {
	unit := time.Millisecond
	switch {
	case strings.HasSuffix(name, ".seconds"):
		unit = time.Second
	case strings.HasSuffix(name, ".minutes"):
		unit = time.Minute
	}
	limit := int64(math.MaxInt64 / 2 / unit) // half, so that adding it to a time or another duration is safe
	return time.Duration(max(-limit, min(count, limit))) * unit
}

func wholeNumber(value string) int64 { return must(strconv.ParseInt(value, 10, 64)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("config: a validated value does not parse: %v", err))
	}
	return value
}
