package config

import (
	"maps"
	"slices"
)

// table holds every setting of a scope.
type table struct {
	byName map[string]*setting
	sorted []*setting
}

var tables = buildTables()

func buildTables() [3]table {
	topic := topicSettings()
	return [...]table{
		ScopeBroker: newTable(nodeSettings(), webSettings(), networkSettings(), logSettings(), replicationSettings(), balancerSettings(), groupSettings(), shareSettings(),
			transactionSettings(), accessSettings(), topicDefaults(topic), securitySettings(), refusedSettings(), tuningSettings(), absentFeatureSettings()),
		ScopeTopic: newTable(topic),
		ScopeGroup: newTable(perGroupSettings()),
	}
}

func newTable(parts ...[]*setting) table {
	t := table{byName: map[string]*setting{}}
	for _, s := range slices.Concat(parts...) {
		if t.byName[s.name] != nil {
			panic("config: two rows for " + s.name)
		}
		t.byName[s.name] = s
	}
	for _, name := range slices.Sorted(maps.Keys(t.byName)) {
		t.sorted = append(t.sorted, t.byName[name])
	}
	return t
}

// topicDefaults makes the broker row behind each topic setting: it has the same type, limits and class.
func topicDefaults(topic []*setting) []*setting {
	var rows []*setting
	for _, s := range topic {
		if len(s.fallbacks) == 0 {
			continue
		}
		twin := *s
		twin.name, twin.fallbacks, twin.dynamic, twin.unlisted = s.fallbacks[0].name, s.fallbacks[1:], true, false
		if len(twin.fallbacks) > 0 {
			twin.initial = null
		}
		if s.class == honoured {
			twin.doc = "The default for the topic setting " + s.name + "."
		}
		rows = append(rows, &twin)
	}
	return rows
}

// nearest returns the known name with the smallest edit distance to name, and that distance.
func (t table) nearest(name string) (best string, distance int) {
	name = name[:min(len(name), 100)] // names come from clients too
	for _, s := range t.sorted {
		if d := editDistance(name, s.name); best == "" || d < distance {
			best, distance = s.name, d
		}
	}
	return best, distance
}

func editDistance(a, b string) int {
	costs := make([]int, len(b)+1)
	for j := range costs {
		costs[j] = j
	}
	for i := range len(a) {
		diagonal := costs[0]
		costs[0]++
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = costs[j+1]
			costs[j+1] = min(replace, costs[j]+1, costs[j+1]+1)
		}
	}
	return costs[len(b)]
}
