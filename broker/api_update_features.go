package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

// updateFeatures succeeds only when it has nothing to change, since each feature has one level.
// v1 names the kind of change, v2 drops the result for each feature.
func updateFeatures(_ *call, req *kmsg.UpdateFeaturesRequest) kmsg.Response {
	resp := &kmsg.UpdateFeaturesResponse{Version: req.Version}
	// As in Kafka, only the last mention of a feature counts.
	last := map[string]int{}
	for i, update := range req.FeatureUpdates {
		last[update.Feature] = i
	}
	for i, update := range req.FeatureUpdates {
		if err := checkFeatureUpdate(update, req.Version); err != nil && last[update.Feature] == i {
			return &kmsg.UpdateFeaturesResponse{Version: req.Version, ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err)}
		}
		resp.Results = append(resp.Results, kmsg.UpdateFeaturesResponseResult{Feature: update.Feature})
	}
	return resp
}

func checkFeatureUpdate(update kmsg.UpdateFeaturesRequestFeatureUpdate, version int16) error {
	const upgrade, unsafeDowngrade = 1, 3
	if version >= 1 && (update.UpgradeType < upgrade || update.UpgradeType > unsafeDowngrade) {
		return protocol.Errorf(kerr.InvalidUpdateVersion, "Unknown upgrade type %d for feature %.100q.", update.UpgradeType, update.Feature)
	}
	i := slices.IndexFunc(features, func(f feature) bool { return f.name == update.Feature })
	if i < 0 {
		return protocol.Errorf(kerr.InvalidUpdateVersion, "weir has no feature %.100q.", update.Feature)
	}
	if level := features[i].level; update.MaxVersionLevel != level {
		return protocol.Errorf(kerr.InvalidUpdateVersion, "Invalid update version %d for feature %.100q. weir supports only level %d.", update.MaxVersionLevel, update.Feature, level)
	}
	return nil
}
