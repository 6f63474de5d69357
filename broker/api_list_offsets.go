package broker

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/security/acl"
)

// specialTimestamps gives the first version that knows each negative timestamp.
var specialTimestamps = map[int64]int16{
	replication.Latest: 1, replication.Earliest: 1, replication.MaxTimestamp: 7,
	replication.EarliestLocal: 8, replication.LatestTiered: 9, replication.EarliestPendingUpload: 11,
}

// listOffsets: v2 adds isolation, v4 leader epochs and v5 OFFSET_NOT_AVAILABLE.
func (n *Node) listOffsets(c *call, req *kmsg.ListOffsetsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ListOffsetsResponse)
	finder := n.findTopics(c.ctx)
	mentions := map[protocol.TopicPartition]int{}
	for _, topic := range req.Topics {
		for _, asked := range topic.Partitions {
			mentions[protocol.TopicPartition{Topic: topic.Topic, Index: asked.Partition}]++
		}
	}
	for _, topic := range req.Topics {
		results := make([]kmsg.ListOffsetsResponseTopicPartition, 0, len(topic.Partitions))
		denied := n.authorize(c, acl.Describe, acl.Topic(topic.Topic))
		for _, asked := range topic.Partitions {
			name := protocol.TopicPartition{Topic: topic.Topic, Index: asked.Partition}
			count := mentions[name]
			if delete(mentions, name); count == 0 {
				continue // A repeated partition is refused once.
			}
			results = append(results, kmsg.ListOffsetsResponseTopicPartition{Partition: asked.Partition, Offset: -1, Timestamp: -1, LeaderEpoch: -1})
			result := &results[len(results)-1]
			cleaning := req.ReplicaID >= 0 && asked.UnknownTags.Len() > 0
			since, special := specialTimestamps[asked.Timestamp]
			switch {
			case cleaning && n.authorize(c, acl.ClusterAction, acl.Cluster) != nil:
				result.ErrorCode = kerr.ClusterAuthorizationFailed.Code
			case cleaning:
				result.Offset = n.answerCleaningQuery(asked)
			case denied != nil:
				result.ErrorCode = protocol.CodeOf(denied)
			case count > 1:
				result.ErrorCode = kerr.InvalidRequest.Code
			case asked.Timestamp < 0 && (!special || req.Version < since):
				result.ErrorCode = kerr.UnsupportedVersion.Code
			default:
				result.ErrorCode = protocol.CodeOf(listOffset(&finder, req, topic.Topic, asked, result))
			}
			if result.ErrorCode == kerr.OffsetNotAvailable.Code && req.Version < 5 {
				result.ErrorCode = kerr.LeaderNotAvailable.Code
			}
		}
		resp.Topics = append(resp.Topics, kmsg.ListOffsetsResponseTopic{Topic: topic.Topic, Partitions: results})
	}
	return resp
}

func listOffset(finder *topicFinder, req *kmsg.ListOffsetsRequest, topic string,
	asked kmsg.ListOffsetsRequestTopicPartition, result *kmsg.ListOffsetsResponseTopicPartition) error {
	p, err := finder.replica(replication.TopicRef{Name: topic}, asked.Partition)
	if err != nil {
		return err
	}
	found, err := p.ListOffset(replication.OffsetQuery{
		Timestamp: asked.Timestamp, LeaderEpoch: asked.CurrentLeaderEpoch, ReplicaID: req.ReplicaID, ReadCommitted: req.IsolationLevel == 1,
	})
	result.Offset, result.Timestamp, result.LeaderEpoch = found.Offset, found.Timestamp, found.LeaderEpoch
	return err
}
