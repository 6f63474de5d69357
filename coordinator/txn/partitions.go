package txn

import (
	"iter"
	"slices"

	"github.com/weirmq/weir/protocol"
)

// ByTopic turns a list of partitions into the wire's shape: each run of one topic, with its indexes.
func ByTopic(partitions []protocol.TopicPartition) iter.Seq2[string, []int32] {
	return func(yield func(string, []int32) bool) {
		indexes := make([]int32, len(partitions))
		start := 0
		for i, p := range partitions {
			indexes[i] = p.Index
			if end := i + 1; end == len(partitions) || partitions[end].Topic != p.Topic {
				if !yield(p.Topic, indexes[start:end:end]) {
					return
				}
				start = end
			}
		}
	}
}

// AppendPartitions is the reverse of ByTopic, for one topic.
func AppendPartitions(dst []protocol.TopicPartition, topic string, indexes []int32) []protocol.TopicPartition {
	dst = slices.Grow(dst, len(indexes))
	for _, index := range indexes {
		dst = append(dst, protocol.TopicPartition{Topic: topic, Index: index})
	}
	return dst
}
