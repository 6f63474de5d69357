package broker

import (
	"slices"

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
	repeats := repeatedPartitions(req.Topics)
	resp.Topics = make([]kmsg.ListOffsetsResponseTopic, 0, len(req.Topics))
	for _, topic := range req.Topics {
		results := make([]kmsg.ListOffsetsResponseTopicPartition, 0, len(topic.Partitions))
		denied := n.authorize(c, acl.Describe, acl.Topic(topic.Topic))
		for _, asked := range topic.Partitions {
			name := protocol.TopicPartition{Topic: topic.Topic, Index: asked.Partition}
			answered, repeated := repeats[name]
			if answered {
				continue // A repeated partition is refused once.
			}
			if repeated {
				repeats[name] = true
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
			case repeated:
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

// repeatedPartitions maps each partition that is named twice to false. Sorting numbers costs a fraction of hashing names.
func repeatedPartitions(topics []kmsg.ListOffsetsRequestTopic) map[protocol.TopicPartition]bool {
	places, total := make(map[string]int, len(topics)), 0
	for i := range topics {
		places[topics[i].Topic] = i
		total += len(topics[i].Partitions)
	}
	keys := make([]uint64, 0, total)
	for i := range topics {
		place := uint64(places[topics[i].Topic])
		for j := range topics[i].Partitions {
			keys = append(keys, place<<32|uint64(uint32(topics[i].Partitions[j].Partition)))
		}
	}
	slices.Sort(keys)
	repeats := map[protocol.TopicPartition]bool{}
	for i := 1; i < len(keys); i++ {
		if keys[i] == keys[i-1] {
			repeats[protocol.TopicPartition{Topic: topics[keys[i]>>32].Topic, Index: int32(keys[i])}] = false
		}
	}
	return repeats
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
