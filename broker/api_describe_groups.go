package broker

import "github.com/twmb/franz-go/pkg/kmsg"

// describeGroups covers classic groups. v3 adds authorized operations, v4 instance IDs, and v6 an
// error for a group that does not exist, which earlier versions report as Dead.
func (n *Node) describeGroups(c *call, req *kmsg.DescribeGroupsRequest) kmsg.Response {
	answer := awaiting(n.groups.DescribeGroups)(c, req)
	if resp, ok := answer.(*kmsg.DescribeGroupsResponse); ok && req.IncludeAuthorizedOperations {
		for i := range resp.Groups {
			if g := &resp.Groups[i]; g.ErrorCode == 0 {
				g.AuthorizedOperations = groupOperations
			}
		}
	}
	return answer
}

// consumerGroupDescribe covers consumer groups. v1 adds which protocol each member speaks.
func (n *Node) consumerGroupDescribe(c *call, req *kmsg.ConsumerGroupDescribeRequest) kmsg.Response {
	answer := awaiting(n.groups.DescribeConsumerGroups)(c, req)
	if resp, ok := answer.(*kmsg.ConsumerGroupDescribeResponse); ok && req.IncludeAuthorizedOperations {
		for i := range resp.Groups {
			if g := &resp.Groups[i]; g.ErrorCode == 0 {
				g.AuthorizedOperations = groupOperations
			}
		}
	}
	return answer
}
