package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/security/acl"
)

// describeGroups covers classic groups. v3 adds authorized operations, v4 instance IDs, and v6 an
// error for a group that does not exist, which earlier versions report as Dead.
func (n *Node) describeGroups(c *call, req *kmsg.DescribeGroupsRequest) kmsg.Response {
	var denied []string
	req.Groups, denied = authorizeAll(n, c, acl.Describe, req.Groups, acl.Group)
	resp, ok := awaiting(n.groups.DescribeGroups)(c, req).(*kmsg.DescribeGroupsResponse)
	if !ok {
		return nil
	}
	for i := range resp.Groups {
		if g := &resp.Groups[i]; g.ErrorCode == 0 && req.IncludeAuthorizedOperations {
			g.AuthorizedOperations = n.authorizedOperations(c, acl.Group(g.Group))
		}
	}
	resp.Groups = append(mapped(denied, func(id string) kmsg.DescribeGroupsResponseGroup {
		refused := kmsg.NewDescribeGroupsResponseGroup()
		refused.Group, refused.ErrorCode = id, kerr.GroupAuthorizationFailed.Code
		return refused
	}), resp.Groups...)
	return resp
}

// consumerGroupDescribe covers consumer groups. v1 adds which protocol each member speaks.
func (n *Node) consumerGroupDescribe(c *call, req *kmsg.ConsumerGroupDescribeRequest) kmsg.Response {
	var denied []string
	req.Groups, denied = authorizeAll(n, c, acl.Describe, req.Groups, acl.Group)
	resp, ok := awaiting(n.groups.DescribeConsumerGroups)(c, req).(*kmsg.ConsumerGroupDescribeResponse)
	if !ok {
		return nil
	}
	for i := range resp.Groups {
		switch g := &resp.Groups[i]; {
		case n.hasHiddenTopic(c, g):
			*g = undescribedConsumerGroup(g.Group, kerr.TopicAuthorizationFailed)
			g.ErrorMessage = new("the group reads a topic that the client may not describe")
		case g.ErrorCode == 0 && req.IncludeAuthorizedOperations:
			g.AuthorizedOperations = n.authorizedOperations(c, acl.Group(g.Group))
		}
	}
	resp.Groups = append(mapped(denied, func(id string) kmsg.ConsumerGroupDescribeResponseGroup {
		return undescribedConsumerGroup(id, kerr.GroupAuthorizationFailed)
	}), resp.Groups...)
	return resp
}

func undescribedConsumerGroup(id string, why *kerr.Error) kmsg.ConsumerGroupDescribeResponseGroup {
	refused := kmsg.NewConsumerGroupDescribeResponseGroup()
	refused.Group, refused.ErrorCode = id, why.Code
	return refused
}

func (n *Node) hasHiddenTopic(c *call, g *kmsg.ConsumerGroupDescribeResponseGroup) bool {
	hidden := func(t kmsg.AssignmentTopicPartition) bool {
		return n.authorize(c, acl.Describe, acl.Topic(t.Topic)) != nil
	}
	return slices.ContainsFunc(g.Members, func(m kmsg.ConsumerGroupDescribeResponseGroupMember) bool {
		return slices.ContainsFunc(m.Assignment.TopicPartitions, hidden) || slices.ContainsFunc(m.TargetAssignment.TopicPartitions, hidden)
	})
}
