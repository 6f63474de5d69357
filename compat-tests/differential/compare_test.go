package differential

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func mismatches(subject, reference []kmsg.Response) string {
	ours, theirs := newTranscript("prefix-"), newTranscript("prefix-")
	for i := range subject {
		ours.add("step", subject[i], false)
		theirs.add("step", reference[i], false)
	}
	return fmt.Sprint(ours.against(theirs))
}

func TestMaskedIDsMustStillReferToTheSameThing(t *testing.T) {
	issued := func(ids ...int64) (replies []kmsg.Response) {
		for _, id := range ids {
			replies = append(replies, &kmsg.InitProducerIDResponse{ProducerID: id})
		}
		return replies
	}
	require.Equal(t, "[]", mismatches(issued(1, 2, 1), issued(7, 5, 7)))
	require.Equal(t, "[step': ProducerID is <producer 1>, on Kafka <producer 2>]", mismatches(issued(1, 1), issued(7, 5)))
	require.Equal(t, "[step: ProducerID is -1, on Kafka <producer 1>]", mismatches(issued(-1), issued(7)))
}

func TestListsAreMatchedByIdentityAndReplicasByOrder(t *testing.T) {
	type partition = kmsg.MetadataResponseTopicPartition
	listing := func(partitions ...partition) []kmsg.Response {
		return []kmsg.Response{&kmsg.MetadataResponse{Topics: []kmsg.MetadataResponseTopic{{Topic: new("prefix-t"), Partitions: partitions}}}}
	}
	first, second := partition{Replicas: []int32{1, 2}}, partition{Partition: 1}
	require.Equal(t, "[]", mismatches(listing(first, second), listing(second, first)))
	require.Contains(t, mismatches(listing(first), listing(first, second)), "Topics[t].Partitions[1] is absent")
	require.Equal(t, "[step: Topics[t].Partitions[0].Replicas is [2 1], on Kafka [1 2]]",
		mismatches(listing(partition{Replicas: []int32{2, 1}}), listing(first)))
}
