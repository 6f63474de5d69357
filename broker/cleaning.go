package broker

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

// Replicas ask each other how far they have compacted with a ListOffsets partition that carries
// this tag: the topic's ID, then the offset that the asker needs them to reach.
const (
	cleaningQueryTag     = 10_000
	cleaningQueryVersion = 10
	cleaningQueryTimeout = 2 * time.Second
)

// cleanedElsewhere asks the partition's other replicas to compact up to offset, and reports whether all have.
func (n *Node) cleanedElsewhere(ctx context.Context, id protocol.PartitionID, offset int64) bool {
	ctx, cancel := context.WithTimeout(ctx, cleaningQueryTimeout)
	defer cancel()
	topic := n.cluster.Image().TopicByID(id.Topic)
	state := topic.Partition(id.Index)
	if state == nil {
		return false
	}
	asked := kmsg.NewListOffsetsRequestTopicPartition()
	asked.Partition = id.Index
	asked.UnknownTags.Set(cleaningQueryTag, binary.BigEndian.AppendUint64(id.Topic[:], uint64(offset)))
	req := &kmsg.ListOffsetsRequest{Version: cleaningQueryVersion, ReplicaID: n.id,
		Topics: []kmsg.ListOffsetsRequestTopic{{Topic: topic.Name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{asked}}}}
	all := true
	for _, replica := range state.Replicas {
		if replica == n.id {
			continue
		}
		resp, err := n.send(ctx, replica, req)
		if err != nil {
			return false // A replica that is down holds tombstones back until it returns.
		}
		topics := resp.(*kmsg.ListOffsetsResponse).Topics
		all = all && len(topics) == 1 && len(topics[0].Partitions) == 1 && topics[0].Partitions[0].Offset >= offset
	}
	return all
}

// answerCleaningQuery returns how far this node has compacted the partition, or -1.
func (n *Node) answerCleaningQuery(asked kmsg.ListOffsetsRequestTopicPartition) int64 {
	cleaned := int64(-1)
	asked.UnknownTags.Each(func(tag uint32, value []byte) {
		const idSize = len(protocol.TopicID{})
		if tag == cleaningQueryTag && len(value) == idSize+8 {
			id := protocol.PartitionID{Topic: protocol.TopicID(value), Index: asked.Partition}
			cleaned = n.cleaner.Reach(id, int64(binary.BigEndian.Uint64(value[idSize:])))
		}
	})
	return cleaned
}
