package broker

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/security/acl"
)

const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

// describeCluster: v1 adds the endpoint type, v2 fenced brokers.
func (n *Node) describeCluster(c *call, req *kmsg.DescribeClusterRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeClusterResponse)
	switch req.EndpointType {
	case brokerEndpoints:
	case controllerEndpoints:
		resp.ErrorCode, resp.ErrorMessage = kerr.MismatchedEndpointType.Code, new("this is a broker's endpoint, not a controller's")
		return resp
	default:
		resp.ErrorCode, resp.ErrorMessage = kerr.UnsupportedEndpointType.Code, new("the endpoint type is neither broker nor controller")
		return resp
	}
	image := n.cluster.Image()
	resp.ClusterID, resp.ControllerID = image.ClusterID, n.adminBroker(image, c.listener())
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = n.clusterOperations(c)
	}
	for _, id := range image.BrokerIDs() {
		broker := image.Brokers[id]
		if b, ok := advertisedBy(broker, c.listener()); ok && (!broker.Fenced || req.IncludeFencedBrokers) {
			resp.Brokers = append(resp.Brokers,
				kmsg.DescribeClusterResponseBroker{NodeID: id, Host: b.host, Port: b.port, Rack: b.rack, IsFenced: broker.Fenced})
		}
	}
	return resp
}

// clusterOperations shows nothing to a caller who may not describe the cluster.
func (n *Node) clusterOperations(c *call) int32 {
	if !n.may(c, acl.Describe, acl.Cluster) {
		return 0
	}
	return n.authorizedOperations(c, acl.Cluster)
}
