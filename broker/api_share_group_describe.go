package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/security/acl"
)

func (n *Node) shareGroupDescribe(c *call, req *kmsg.ShareGroupDescribeRequest) kmsg.Response {
	var denied []string
	req.GroupIDs, denied = authorizeAll(n, c, acl.Describe, req.GroupIDs, acl.Group)
	resp, ok := awaiting(n.groups.DescribeShareGroups)(c, req).(*kmsg.ShareGroupDescribeResponse)
	if !ok {
		return nil
	}
	refused := func(id string, why *kerr.Error) kmsg.ShareGroupDescribeResponseGroup {
		g := kmsg.NewShareGroupDescribeResponseGroup()
		g.GroupID, g.ErrorCode, g.ErrorMessage = id, why.Code, &why.Description
		return g
	}
	hasHiddenTopic := func(m kmsg.ShareGroupDescribeResponseGroupMember) bool {
		return slices.ContainsFunc(m.Assignment.TopicPartitions, func(t kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition) bool {
			return n.authorize(c, acl.Describe, acl.Topic(t.Topic)) != nil
		})
	}
	for i := range resp.Groups {
		switch g := &resp.Groups[i]; {
		case slices.ContainsFunc(g.Members, hasHiddenTopic):
			*g = refused(g.GroupID, kerr.TopicAuthorizationFailed)
		case g.ErrorCode == 0 && req.IncludeAuthorizedOperations:
			g.AuthorizedOperations = n.authorizedOperations(c, acl.Group(g.GroupID))
		}
	}
	resp.Groups = append(mapped(denied, func(id string) kmsg.ShareGroupDescribeResponseGroup {
		return refused(id, kerr.GroupAuthorizationFailed)
	}), resp.Groups...)
	return resp
}
