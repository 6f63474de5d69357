package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
)

// topicIDTag carries a topic's ID in the requests between a leader and a transaction's coordinator, which otherwise go by
// name. If either still knew a deleted topic of that name, the marker would go there and leave the transaction open for good.
const topicIDTag = 10_000

// tagWithTopicID says which topic this node means by name.
func (n *Node) tagWithTopicID(tags *kmsg.Tags, name string) {
	if known := n.replicas.Topic(replication.TopicRef{Name: name}); known != nil {
		tags.Set(topicIDTag, known.ID[:])
	}
}

// knowsTagged reports whether this node has the topic that the sender means. Clients do not say.
func (f *topicFinder) knowsTagged(tags *kmsg.Tags) bool {
	known := true
	tags.Each(func(tag uint32, id []byte) {
		if tag == topicIDTag && len(id) == len(protocol.TopicID{}) {
			known = f.holding(replication.TopicRef{ID: protocol.TopicID(id), ByID: true}, 0) != nil
		}
	})
	return known
}
