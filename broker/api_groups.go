package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/security/acl"
)

// listGroups lists every group to a caller who may describe the cluster.
func (n *Node) listGroups(c *call, req *kmsg.ListGroupsRequest) kmsg.Response {
	answer := awaiting(n.groups.ListGroups)(c, req)
	if resp, ok := answer.(*kmsg.ListGroupsResponse); ok && !n.may(c, acl.Describe, acl.Cluster) {
		resp.Groups = slices.DeleteFunc(resp.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return !n.may(c, acl.Describe, acl.Group(g.Group)) })
	}
	return answer
}

func (n *Node) deleteGroups(c *call, req *kmsg.DeleteGroupsRequest) kmsg.Response {
	var denied []string
	req.Groups, denied = authorizeAll(n, c, acl.Delete, req.Groups, acl.Group)
	answer := awaiting(n.groups.DeleteGroups)(c, req)
	if resp, ok := answer.(*kmsg.DeleteGroupsResponse); ok {
		for id := range distinct(denied, func(id *string) string { return *id }) {
			resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: *id, ErrorCode: kerr.GroupAuthorizationFailed.Code})
		}
	}
	return answer
}

// authorizeTopics returns the denial of the first topic to which the caller may not do op.
func (n *Node) authorizeTopics(c *call, op acl.Operation, topics []string) error {
	for _, topic := range topics {
		if err := n.authorize(c, op, acl.Topic(topic)); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) consumerGroupHeartbeat(c *call, req *kmsg.ConsumerGroupHeartbeatRequest) kmsg.Response {
	return fromClient(func(client group.Client, req *kmsg.ConsumerGroupHeartbeatRequest, done func(*kmsg.ConsumerGroupHeartbeatResponse)) {
		n.groups.ConsumerHeartbeatWithin(n.topicsFor(c, acl.Describe), client, req, done)
	})(c, req)
}

// admitSubscription covers the topics that a heartbeat names. A regular expression matches only
// those that its sender may describe.
func admitSubscription(n *Node, c *call, req *kmsg.ConsumerGroupHeartbeatRequest) error {
	return n.authorizeTopics(c, acl.Describe, req.SubscribedTopicNames)
}
