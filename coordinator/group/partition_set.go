package group

import (
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

// slot is a partition and, in a member's current assignment, the member epoch at which it was handed over.
type slot struct {
	protocol.PartitionID
	epoch int32
}

// partitionSet is sorted, free of repeats, and immutable once built.
type partitionSet []slot

func newPartitionSet(slots []slot) partitionSet {
	slices.SortFunc(slots, func(a, b slot) int { return a.Compare(b.PartitionID) })
	return slices.CompactFunc(slots, samePartition)
}

func samePartition(a, b slot) bool { return a.PartitionID == b.PartitionID }

func appendSlots(slots []slot, topic protocol.TopicID, partitions []int32, epoch int32) []slot {
	for _, index := range partitions {
		slots = append(slots, slot{protocol.PartitionID{Topic: topic, Index: index}, epoch})
	}
	return slots
}

// since returns the epoch at which a partition was handed over, if it is in the set.
func (set partitionSet) since(id protocol.PartitionID) (epoch int32, found bool) {
	i, found := slices.BinarySearchFunc(set, id, slot.Compare)
	if !found {
		return 0, false
	}
	return set[i].epoch, true
}

func (set partitionSet) holds(s slot) bool {
	_, found := set.since(s.PartitionID)
	return found
}

func (set partitionSet) equal(other partitionSet) bool {
	return slices.EqualFunc(set, other, samePartition)
}

// split returns the partitions that are also in other, and those that are not.
func (set partitionSet) split(other partitionSet) (shared, rest partitionSet) {
	for _, s := range set {
		if other.holds(s) {
			shared = append(shared, s)
		} else {
			rest = append(rest, s)
		}
	}
	return shared, rest
}

func (set partitionSet) byTopic() iter.Seq2[protocol.TopicID, partitionSet] {
	return func(yield func(protocol.TopicID, partitionSet) bool) {
		for start, end := 0, 0; start < len(set); start = end {
			for end < len(set) && set[end].Topic == set[start].Topic {
				end++
			}
			if !yield(set[start].Topic, set[start:end]) {
				return
			}
		}
	}
}

func (set partitionSet) indexes() []int32 {
	indexes := make([]int32, len(set))
	for i, s := range set {
		indexes[i] = s.Index
	}
	return indexes
}

// named leaves out the topics that no longer exist.
func (set partitionSet) named(catalog *view) (assignment kmsg.Assignment) {
	for id, partitions := range set.byTopic() {
		if topic := catalog.TopicByID(id); topic != nil {
			assignment.TopicPartitions = append(assignment.TopicPartitions,
				kmsg.AssignmentTopicPartition{TopicID: id, Topic: topic.Name, Partitions: partitions.indexes()})
		}
	}
	return assignment
}
