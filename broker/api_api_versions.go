package broker

import (
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/txn"
)

var softwareLabel = regexp.MustCompile(`^[a-zA-Z0-9](?:[a-zA-Z0-9\-.]*[a-zA-Z0-9])?$`)

// feature is one of Kafka's feature flags. Clients read the level to choose a protocol.
type feature struct {
	name       string
	min, level int16
}

var features = []feature{
	{name: "eligible.leader.replicas.version", level: 1},
	{name: "group.version", level: 1},
	{name: "metadata.version", min: 7, level: 33},
	{name: "share.version", level: 2},
	{name: "transaction.version", level: txn.Version},
}

// apiVersions: v3 names the client's software and adds features, v5 checks that the client reached
// the node it meant to.
func (n *Node) apiVersions(_ *call, req *kmsg.ApiVersionsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ApiVersionsResponse)
	image := n.cluster.Image()
	switch {
	case req.Version >= 3 && (!softwareLabel.MatchString(req.ClientSoftwareName) || !softwareLabel.MatchString(req.ClientSoftwareVersion)),
		req.Version >= 5 && (req.ClusterID == nil) != (req.NodeID == -1):
		resp.ErrorCode = kerr.InvalidRequest.Code
		return resp
	case req.ClusterID != nil && (*req.ClusterID != image.ClusterID || req.NodeID != n.id):
		resp.ErrorCode = kerr.RebootstrapRequired.Code
		return resp
	}
	for _, api := range n.apis {
		if api != nil && !api.unlisted {
			resp.ApiKeys = append(resp.ApiKeys, api.advertised())
		}
	}
	resp.FinalizedFeaturesEpoch = image.EpochBase + image.Revision
	for _, f := range features {
		// Clients before v4 cannot read a range that starts at 0.
		if f.min > 0 || req.Version >= 4 {
			resp.SupportedFeatures = append(resp.SupportedFeatures, kmsg.ApiVersionsResponseSupportedFeature{Name: f.name, MinVersion: f.min, MaxVersion: f.level})
		}
		resp.FinalizedFeatures = append(resp.FinalizedFeatures, kmsg.ApiVersionsResponseFinalizedFeature{Name: f.name, MinVersionLevel: f.level, MaxVersionLevel: f.level})
	}
	return resp
}

func (a *api) advertised() kmsg.ApiVersionsResponseApiKey {
	versions := kmsg.ApiVersionsResponseApiKey{ApiKey: a.key, MinVersion: a.min, MaxVersion: a.max}
	if a.key == kmsg.Produce.Int16() {
		// As Kafka does: older librdkafka compresses nothing unless Produce v0 is listed (KAFKA-18659).
		versions.MinVersion = 0
	}
	return versions
}

// tooNew is the v0 reply that tells a client which ApiVersions to retry with (KIP-511).
func (a *api) tooNew() kmsg.Response {
	return &kmsg.ApiVersionsResponse{ErrorCode: kerr.UnsupportedVersion.Code, ApiKeys: []kmsg.ApiVersionsResponseApiKey{a.advertised()}}
}
