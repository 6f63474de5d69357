package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/security/acl"
)

const (
	firstOffsetFetchOfGroups = 8
	firstOffsetsByID         = 10
)

// offsetFetch reads committed offsets. v2 can ask for all of them, v7 for stable ones, v8 for
// several groups; v9 names the member and v10 uses topic IDs.
func (n *Node) offsetFetch(c *call, req *kmsg.OffsetFetchRequest) kmsg.Response {
	if req.Version < firstOffsetFetchOfGroups {
		req.Groups = []kmsg.OffsetFetchRequestGroup{soleGroup(req)}
	}
	var denied []kmsg.OffsetFetchRequestGroup
	req.Groups, denied = authorizeAll(n, c, acl.Describe, req.Groups, func(g kmsg.OffsetFetchRequestGroup) acl.Resource { return acl.Group(g.Group) })
	if req.Version >= firstOffsetsByID {
		finder := n.findTopics(c.ctx)
		for _, g := range req.Groups {
			for _, topic := range g.Topics {
				finder.holding(replication.TopicRef{ID: topic.TopicID, ByID: true}, 0) // catches up before a miss is reported
			}
		}
	}
	groups, ok := await(c, func(done func([]kmsg.OffsetFetchResponseGroup)) { n.groups.FetchOffsets(req, done) })
	if !ok {
		return nil
	}
	for i := range groups {
		n.hideOffsets(c, &groups[i], req.Groups[i].Topics == nil)
	}
	for _, g := range denied {
		groups = append(groups, kmsg.OffsetFetchResponseGroup{Group: g.Group, ErrorCode: kerr.GroupAuthorizationFailed.Code})
	}
	resp := &kmsg.OffsetFetchResponse{Version: req.Version, Groups: groups}
	if req.Version < firstOffsetFetchOfGroups {
		flattenSoleGroup(req, resp)
	}
	return resp
}

// hideOffsets refuses the topics that the caller may not describe, or leaves them out if it asked for all.
func (n *Node) hideOffsets(c *call, g *kmsg.OffsetFetchResponseGroup, all bool) {
	if all {
		g.Topics = slices.DeleteFunc(g.Topics, func(t kmsg.OffsetFetchResponseGroupTopic) bool { return !n.may(c, acl.Describe, acl.Topic(t.Topic)) })
		return
	}
	for _, topic := range g.Topics {
		unknownID := topic.Topic == "" && topic.TopicID != protocol.TopicID{}
		if unknownID || n.authorize(c, acl.Describe, acl.Topic(topic.Topic)) == nil {
			continue
		}
		for i, p := range topic.Partitions {
			topic.Partitions[i] = group.NoOffset(p.Partition, kerr.TopicAuthorizationFailed.Code)
		}
	}
}

func soleGroup(req *kmsg.OffsetFetchRequest) kmsg.OffsetFetchRequestGroup {
	sole := kmsg.OffsetFetchRequestGroup{Group: req.Group, MemberEpoch: -1}
	if req.Topics != nil || req.Version < 2 {
		sole.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
	}
	for i, topic := range req.Topics {
		sole.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: topic.Topic, Partitions: topic.Partitions}
	}
	return sole
}

func flattenSoleGroup(req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse) {
	sole := resp.Groups[0]
	if resp.ErrorCode = sole.ErrorCode; sole.ErrorCode != 0 && req.Version < 2 {
		// v1 has no error of its own, and an empty reply would read as "no offsets".
		for _, topic := range req.Topics {
			failed := kmsg.OffsetFetchResponseGroupTopic{Topic: topic.Topic}
			for _, index := range topic.Partitions {
				failed.Partitions = append(failed.Partitions, group.NoOffset(index, sole.ErrorCode))
			}
			sole.Topics = append(sole.Topics, failed)
		}
	}
	for _, topic := range sole.Topics {
		flat := kmsg.OffsetFetchResponseTopic{Topic: topic.Topic, Partitions: make([]kmsg.OffsetFetchResponseTopicPartition, len(topic.Partitions))}
		for i, p := range topic.Partitions {
			flat.Partitions[i] = kmsg.OffsetFetchResponseTopicPartition(p)
		}
		resp.Topics = append(resp.Topics, flat)
	}
}
