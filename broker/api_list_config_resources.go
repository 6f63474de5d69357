package broker

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var listableResources = []kmsg.ConfigResourceType{
	kmsg.ConfigResourceTypeGroupConfig, kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeBrokerLogger,
	kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeTopic,
}

// listConfigResources: v0 lists client-metrics subscriptions, of which there are never any; v1 lists every type.
func (n *Node) listConfigResources(c *call, req *kmsg.ListConfigResourcesRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ListConfigResourcesResponse)
	if req.Version == 0 {
		return resp
	}
	for _, kind := range req.ResourceTypes {
		if !slices.Contains(listableResources, kmsg.ConfigResourceType(kind)) {
			resp.ErrorCode = kerr.UnsupportedVersion.Code
			return resp
		}
	}
	add := func(kind kmsg.ConfigResourceType, name string) {
		if len(req.ResourceTypes) == 0 || slices.Contains(req.ResourceTypes, int8(kind)) {
			resp.ConfigResources = append(resp.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
		}
	}
	slices.Sort(req.ResourceTypes)
	req.ResourceTypes = slices.Compact(req.ResourceTypes)
	finder := n.findTopics(c.ctx)
	finder.catchUp()
	image := n.cluster.Image()
	for _, group := range image.ConfiguredGroups() {
		add(kmsg.ConfigResourceTypeGroupConfig, group)
	}
	for _, id := range image.BrokerIDs() {
		add(kmsg.ConfigResourceTypeBrokerLogger, strconv.Itoa(int(id)))
		add(kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(id)))
	}
	for topic := range image.Topics() {
		add(kmsg.ConfigResourceTypeTopic, topic.Name)
	}
	return resp
}
