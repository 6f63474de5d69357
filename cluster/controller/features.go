package controller

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

func checkFeatures(node *metadata.Node, active map[string]int16) error {
	for _, name := range slices.Sorted(maps.Keys(active)) {
		if node.Features[name] < active[name] {
			return protocol.Errorf(kerr.UnsupportedVersion, "the cluster uses %s format %d and node %d knows only up to %d; upgrade weir on that node",
				name, active[name], node.ID, node.Features[name])
		}
	}
	return nil
}

// activateFeatures raises each format to the highest level that every registered node has, running
// or not. checkFeatures keeps that from ever falling.
func (m *machine) activateFeatures() {
	var common map[string]int16
	for _, node := range m.draft.Nodes {
		if common == nil {
			common = map[string]int16{}
			maps.Copy(common, node.Features)
		}
		for name, level := range common {
			common[name] = min(level, node.Features[name])
		}
	}
	maps.DeleteFunc(common, func(_ string, level int16) bool { return level == 0 })
	if len(common) > 0 {
		m.draft.Features = common
	}
}
