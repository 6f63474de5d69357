package broker

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

// coordinatorTopics is indexed by key type.
var coordinatorTopics = map[int8]string{0: protocol.OffsetsTopic, 1: protocol.TransactionsTopic}

// findCoordinator: v1 adds the key type, v4 asks for several keys at once.
func (n *Node) findCoordinator(c *call, req *kmsg.FindCoordinatorRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.FindCoordinatorResponse)
	ensure := sync.OnceValues(func() (*metadata.Topic, error) {
		if name, ok := coordinatorTopics[req.CoordinatorType]; ok {
			return n.ensureInternalTopic(c.ctx, name)
		}
		return nil, protocol.Errorf(kerr.InvalidRequest, "there is no coordinator for keys of type %d", req.CoordinatorType)
	})
	find := func(key string) kmsg.FindCoordinatorResponseCoordinator {
		var topic *metadata.Topic
		failure := n.authorizeKey(c, req.CoordinatorType, key)
		if failure == nil {
			topic, failure = ensure()
		}
		if failure == nil {
			leader := coordinatorOf(topic, key)
			if b, ok := addressOf(n.cluster.Image(), leader, c.listener()); ok {
				return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: b.id, Host: b.host, Port: b.port}
			}
			failure = kerr.CoordinatorNotAvailable
		}
		return kmsg.FindCoordinatorResponseCoordinator{
			Key: key, NodeID: -1, Port: -1, ErrorCode: protocol.CodeOf(failure), ErrorMessage: protocol.MessageOf(failure),
		}
	}
	if req.Version < 4 {
		found := find(req.CoordinatorKey)
		resp.NodeID, resp.Host, resp.Port, resp.ErrorCode, resp.ErrorMessage = found.NodeID, found.Host, found.Port, found.ErrorCode, found.ErrorMessage
	}
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, find(key))
	}
	return resp
}

func (n *Node) authorizeKey(c *call, kind int8, key string) error {
	switch coordinatorTopics[kind] {
	case protocol.OffsetsTopic:
		return n.authorize(c, acl.Describe, acl.Group(key))
	case protocol.TransactionsTopic:
		return n.authorize(c, acl.Describe, acl.TransactionalID(key))
	default:
		return n.authorize(c, acl.ClusterAction, acl.Cluster)
	}
}
