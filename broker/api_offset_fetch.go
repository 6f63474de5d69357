package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/replication"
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
	resp := &kmsg.OffsetFetchResponse{Version: req.Version, Groups: groups}
	if req.Version < firstOffsetFetchOfGroups {
		flattenSoleGroup(req, resp)
	}
	return resp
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
