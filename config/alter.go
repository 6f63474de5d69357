package config

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Op is what a Change does. The values are those of IncrementalAlterConfigs.
type Op int8

// The operations.
const (
	OpSet Op = iota
	OpDelete
	OpAppend
	OpSubtract
)

// Change is one edit of a resource's dynamic settings.
type Change struct {
	Name  string
	Op    Op
	Value *string
}

// rejection carries the code that Kafka answers with.
type rejection struct {
	error
	code *kerr.Error
}

func (r rejection) Unwrap() error { return r.code }

func reject(code *kerr.Error, format string, args ...any) error {
	return rejection{fmt.Errorf(format, args...), code}
}

// Alter applies changes to a copy of current and validates the result. Its errors wrap Kafka's code for the fault.
func (b *Broker) Alter(scope Scope, current map[string]string, changes []Change) (map[string]string, error) {
	next := make(map[string]string, len(current)+len(changes))
	maps.Copy(next, current)
	seen := map[string]bool{}
	for _, change := range changes {
		if seen[change.Name] {
			return nil, reject(kerr.InvalidRequest, "%.200q is changed twice in one request", change.Name)
		}
		seen[change.Name] = true
		if err := b.apply(scope, next, change); err != nil {
			return nil, err
		}
	}
	if err := b.checkOverrides(scope, next); err != nil {
		return nil, rejection{err, badValueCode(scope)}
	}
	return next, nil
}

// badValueCode follows Kafka, which answers differently for brokers than for topics and groups.
func badValueCode(scope Scope) *kerr.Error {
	if scope == ScopeBroker {
		return kerr.InvalidRequest
	}
	return kerr.InvalidConfig
}

func (b *Broker) apply(scope Scope, settings map[string]string, change Change) error {
	s := tables[scope].find(change.Name)
	switch {
	case change.Op < OpSet || change.Op > OpSubtract:
		return reject(kerr.InvalidRequest, "unknown operation %d on %.200q", change.Op, change.Name)
	case change.Op == OpDelete:
		delete(settings, change.Name)
		return nil
	case change.Value == nil:
		return reject(kerr.InvalidRequest, "%.200q has a null value", change.Name)
	case s == nil:
		return rejection{unknownSetting(scope, change.Name), kerr.InvalidConfig}
	case scope == ScopeBroker && !s.dynamic:
		return reject(kerr.InvalidRequest, "%s cannot change while a node runs; set it in the node's configuration and restart", s.name)
	case change.Op != OpSet && s.kind != list:
		return reject(kerr.InvalidConfig, "%s is not a list, so nothing can be appended to it or subtracted from it", s.name)
	}
	value := *change.Value
	if change.Op != OpSet {
		value = editList(b.viewOf(scope, settings).get(s.name), change.Op, value)
	}
	if len(value) > math.MaxInt16 {
		return reject(kerr.InvalidConfig, "the value of %s is longer than %d bytes", s.name, math.MaxInt16)
	}
	clean, err := s.validate(value)
	if err != nil {
		return rejection{err, badValueCode(scope)}
	}
	settings[s.name] = clean
	return nil
}

func editList(current string, op Op, operand string) string {
	items, edits := splitList(current), splitList(operand)
	present := map[string]bool{}
	if op == OpSubtract {
		for _, item := range edits {
			present[item] = true
		}
	} else {
		items = append(items, edits...)
	}
	return strings.Join(slices.DeleteFunc(items, func(item string) bool {
		drop := present[item]
		present[item] = true
		return drop
	}), ",")
}

func (b *Broker) viewOf(scope Scope, overrides map[string]string) view {
	if scope == ScopeBroker {
		return b.WithDynamic(b.values.clusterWide, overrides).view()
	}
	return view{values: b.values, scope: scope, overrides: overrides}
}

// checkOverrides checks the rules that span settings.
func (b *Broker) checkOverrides(scope Scope, overrides map[string]string) error {
	switch scope {
	case ScopeBroker:
		return b.WithDynamic(b.values.clusterWide, overrides).checkRelations()
	case ScopeTopic:
		return b.viewOf(scope, overrides).atMost("min.compaction.lag.ms", "max.compaction.lag.ms")
	default:
		return b.checkGroup(overrides)
	}
}
