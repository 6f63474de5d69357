package broker

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/security/acl"
)

const (
	firstShareOffsetsWithLag = 1
	lagTimeout               = 5 * time.Second
)

// describeShareGroupOffsets: v1 adds the lag.
func (n *Node) describeShareGroupOffsets(c *call, req *kmsg.DescribeShareGroupOffsetsRequest) kmsg.Response {
	type topic = kmsg.DescribeShareGroupOffsetsRequestGroupTopic
	var denied []kmsg.DescribeShareGroupOffsetsRequestGroup
	req.Groups, denied = authorizeAll(n, c, acl.Describe, req.Groups, func(g kmsg.DescribeShareGroupOffsetsRequestGroup) acl.Resource { return acl.Group(g.GroupID) })
	deniedTopics := make([][]topic, len(req.Groups))
	for i := range req.Groups {
		if g := &req.Groups[i]; g.Topics != nil {
			g.Topics, deniedTopics[i] = authorizeAll(n, c, acl.Describe, g.Topics, func(t topic) acl.Resource { return acl.Topic(t.Topic) })
		}
	}
	resp, ok := awaiting(n.groups.DescribeShareOffsets)(c, req).(*kmsg.DescribeShareGroupOffsetsResponse)
	if !ok {
		return nil
	}
	for i := range resp.Groups {
		g := &resp.Groups[i]
		g.Topics = slices.DeleteFunc(g.Topics, func(t kmsg.DescribeShareGroupOffsetsResponseGroupTopic) bool {
			return !n.may(c, acl.Describe, acl.Topic(t.Topic))
		})
		if g.ErrorCode == 0 {
			g.Topics = append(g.Topics, mapped(deniedTopics[i], undescribedShareTopic)...)
		}
	}
	if req.Version >= firstShareOffsetsWithLag {
		n.fillShareLag(c.ctx, resp)
	}
	for _, g := range denied {
		resp.Groups = append(resp.Groups, kmsg.DescribeShareGroupOffsetsResponseGroup{GroupID: g.GroupID, ErrorCode: kerr.GroupAuthorizationFailed.Code})
	}
	return resp
}

func undescribedShareTopic(t kmsg.DescribeShareGroupOffsetsRequestGroupTopic) kmsg.DescribeShareGroupOffsetsResponseGroupTopic {
	why := kerr.TopicAuthorizationFailed
	return kmsg.DescribeShareGroupOffsetsResponseGroupTopic{Topic: t.Topic, Partitions: mapped(t.Partitions, func(index int32) kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition {
		return kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition{Partition: index, StartOffset: -1, Lag: -1, ErrorCode: why.Code, ErrorMessage: &why.Description}
	})}
}

// fillShareLag subtracts what the coordinator left in each Lag from the partition's end. It is -1 if that is unknown.
func (n *Node) fillShareLag(ctx context.Context, resp *kmsg.DescribeShareGroupOffsetsResponse) {
	each := func(visit func(topic string, p *kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition)) {
		for _, g := range resp.Groups {
			for _, topic := range g.Topics {
				for i := range topic.Partitions {
					if topic.Partitions[i].Lag >= 0 {
						visit(topic.Topic, &topic.Partitions[i])
					}
				}
			}
		}
	}
	ends := map[string][]int64{}
	each(func(topic string, _ *kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition) { ends[topic] = nil })
	ctx, cancel := context.WithTimeout(ctx, lagTimeout)
	defer cancel()
	n.askForEnds(ctx, ends)
	each(func(topic string, p *kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition) {
		if known := ends[topic]; int(p.Partition) < len(known) && known[p.Partition] >= 0 {
			p.Lag = max(known[p.Partition]-p.Lag, 0)
		} else {
			p.Lag = -1
		}
	})
}

func (n *Node) alterShareGroupOffsets(c *call, req *kmsg.AlterShareGroupOffsetsRequest) kmsg.Response {
	var denied []kmsg.AlterShareGroupOffsetsRequestTopic
	req.Topics, denied = authorizeAll(n, c, acl.Read, req.Topics, func(t kmsg.AlterShareGroupOffsetsRequestTopic) acl.Resource { return acl.Topic(t.Topic) })
	finder := n.findTopics(c.ctx)
	for _, topic := range req.Topics {
		for _, p := range topic.Partitions {
			finder.holding(replication.TopicRef{Name: topic.Topic}, p.Partition)
		}
	}
	answer := awaiting(n.groups.AlterShareOffsets)(c, req)
	if resp, ok := answer.(*kmsg.AlterShareGroupOffsetsResponse); ok && resp.ErrorCode == 0 {
		why := kerr.TopicAuthorizationFailed
		for _, topic := range denied {
			resp.Topics = append(resp.Topics, kmsg.AlterShareGroupOffsetsResponseTopic{Topic: topic.Topic,
				Partitions: mapped(topic.Partitions, func(p kmsg.AlterShareGroupOffsetsRequestTopicPartition) kmsg.AlterShareGroupOffsetsResponseTopicPartition {
					return kmsg.AlterShareGroupOffsetsResponseTopicPartition{Partition: p.Partition, ErrorCode: why.Code, ErrorMessage: &why.Description}
				})})
		}
	}
	return answer
}

func (n *Node) deleteShareGroupOffsets(c *call, req *kmsg.DeleteShareGroupOffsetsRequest) kmsg.Response {
	var denied []kmsg.DeleteShareGroupOffsetsRequestTopic
	req.Topics, denied = authorizeAll(n, c, acl.Read, req.Topics, func(t kmsg.DeleteShareGroupOffsetsRequestTopic) acl.Resource { return acl.Topic(t.Topic) })
	answer := awaiting(n.groups.DeleteShareOffsets)(c, req)
	if resp, ok := answer.(*kmsg.DeleteShareGroupOffsetsResponse); ok && resp.ErrorCode == 0 {
		why := kerr.TopicAuthorizationFailed
		for _, topic := range denied {
			resp.Topics = append(resp.Topics, kmsg.DeleteShareGroupOffsetsResponseTopic{Topic: topic.Topic, ErrorCode: why.Code, ErrorMessage: &why.Description})
		}
	}
	return answer
}
