package broker

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

func TestACoordinatorEnrolsNoTopicThatItKnowsUnderAnotherID(t *testing.T) {
	n := startNode(t, nil)
	n.createTopic("orders", 1, nil)
	for id, want := range map[protocol.TopicID]bool{n.cluster.Image().Topic("orders").ID: true, {1, 2, 3}: false} {
		topic := kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: "orders", Partitions: []int32{0}}
		topic.UnknownTags.Set(topicIDTag, id[:])
		finder := n.findTopics(t.Context())
		if got := knowsTheSameTopics(&finder, []kmsg.AddPartitionsToTxnRequestTransactionTopic{topic}); got != want {
			t.Errorf("topic %v counts as known: %v", id, got)
		}
	}
}
