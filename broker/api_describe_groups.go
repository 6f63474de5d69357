package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/security/acl"
)

// groupDescription says how to read and make G, the description of one kind of group.
type groupDescription[G any] struct {
	fields   func(g *G) (id string, code int16, operations *int32)
	refused  func(id string, why *kerr.Error) G
	hasTopic func(g *G, matches func(topic string) bool) bool
}

// asAuthorized returns what the client may see of the groups described, after a refusal for each that was denied.
func (d groupDescription[G]) asAuthorized(n *Node, c *call, described []G, denied []string, withOperations bool) []G {
	hidden := func(topic string) bool { return n.authorize(c, acl.Describe, acl.Topic(topic)) != nil }
	for i := range described {
		switch id, code, operations := d.fields(&described[i]); {
		case d.hasTopic != nil && d.hasTopic(&described[i], hidden):
			described[i] = d.refused(id, kerr.TopicAuthorizationFailed)
		case code == 0 && withOperations:
			*operations = n.authorizedOperations(c, acl.Group(id))
		}
	}
	return slices.Insert(described, 0, mapped(denied, func(id string) G { return d.refused(id, kerr.GroupAuthorizationFailed) })...)
}

var classicDescription = groupDescription[kmsg.DescribeGroupsResponseGroup]{
	fields: func(g *kmsg.DescribeGroupsResponseGroup) (string, int16, *int32) {
		return g.Group, g.ErrorCode, &g.AuthorizedOperations
	},
	refused: func(id string, why *kerr.Error) kmsg.DescribeGroupsResponseGroup {
		g := kmsg.NewDescribeGroupsResponseGroup()
		g.Group, g.ErrorCode = id, why.Code
		return g
	},
}

// describeGroups covers classic groups. v3 adds authorized operations, v4 instance IDs, and v6 an
// error for a group that does not exist, which earlier versions report as Dead.
func (n *Node) describeGroups(c *call, req *kmsg.DescribeGroupsRequest) kmsg.Response {
	var denied []string
	req.Groups, denied = authorizeAll(n, c, acl.Describe, req.Groups, acl.Group)
	resp, ok := awaiting(n.groups.DescribeGroups)(c, req).(*kmsg.DescribeGroupsResponse)
	if !ok {
		return nil
	}
	resp.Groups = classicDescription.asAuthorized(n, c, resp.Groups, denied, req.IncludeAuthorizedOperations)
	return resp
}

var consumerDescription = groupDescription[kmsg.ConsumerGroupDescribeResponseGroup]{
	fields: func(g *kmsg.ConsumerGroupDescribeResponseGroup) (string, int16, *int32) {
		return g.Group, g.ErrorCode, &g.AuthorizedOperations
	},
	refused: func(id string, why *kerr.Error) kmsg.ConsumerGroupDescribeResponseGroup {
		g := kmsg.NewConsumerGroupDescribeResponseGroup()
		if g.Group, g.ErrorCode = id, why.Code; why == kerr.TopicAuthorizationFailed {
			g.ErrorMessage = new("the group reads a topic that the client may not describe")
		}
		return g
	},
	hasTopic: func(g *kmsg.ConsumerGroupDescribeResponseGroup, matches func(string) bool) bool {
		assigned := func(t kmsg.AssignmentTopicPartition) bool { return matches(t.Topic) }
		return slices.ContainsFunc(g.Members, func(m kmsg.ConsumerGroupDescribeResponseGroupMember) bool {
			return slices.ContainsFunc(m.Assignment.TopicPartitions, assigned) || slices.ContainsFunc(m.TargetAssignment.TopicPartitions, assigned)
		})
	},
}

// consumerGroupDescribe covers consumer groups. v1 adds which protocol each member speaks.
func (n *Node) consumerGroupDescribe(c *call, req *kmsg.ConsumerGroupDescribeRequest) kmsg.Response {
	var denied []string
	req.Groups, denied = authorizeAll(n, c, acl.Describe, req.Groups, acl.Group)
	resp, ok := awaiting(n.groups.DescribeConsumerGroups)(c, req).(*kmsg.ConsumerGroupDescribeResponse)
	if !ok {
		return nil
	}
	resp.Groups = consumerDescription.asAuthorized(n, c, resp.Groups, denied, req.IncludeAuthorizedOperations)
	return resp
}

var shareDescription = groupDescription[kmsg.ShareGroupDescribeResponseGroup]{
	fields: func(g *kmsg.ShareGroupDescribeResponseGroup) (string, int16, *int32) {
		return g.GroupID, g.ErrorCode, &g.AuthorizedOperations
	},
	refused: func(id string, why *kerr.Error) kmsg.ShareGroupDescribeResponseGroup {
		g := kmsg.NewShareGroupDescribeResponseGroup()
		g.GroupID, g.ErrorCode, g.ErrorMessage = id, why.Code, &why.Description
		return g
	},
	hasTopic: func(g *kmsg.ShareGroupDescribeResponseGroup, matches func(string) bool) bool {
		assigned := func(t kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition) bool {
			return matches(t.Topic)
		}
		return slices.ContainsFunc(g.Members, func(m kmsg.ShareGroupDescribeResponseGroupMember) bool {
			return slices.ContainsFunc(m.Assignment.TopicPartitions, assigned)
		})
	},
}

func (n *Node) shareGroupDescribe(c *call, req *kmsg.ShareGroupDescribeRequest) kmsg.Response {
	var denied []string
	req.GroupIDs, denied = authorizeAll(n, c, acl.Describe, req.GroupIDs, acl.Group)
	resp, ok := awaiting(n.groups.DescribeShareGroups)(c, req).(*kmsg.ShareGroupDescribeResponse)
	if !ok {
		return nil
	}
	resp.Groups = shareDescription.asAuthorized(n, c, resp.Groups, denied, req.IncludeAuthorizedOperations)
	return resp
}
