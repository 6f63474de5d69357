package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/replication"
)

func (n *Node) offsetDelete(c *call, req *kmsg.OffsetDeleteRequest) kmsg.Response {
	finder := n.findTopics(c.ctx)
	for _, topic := range req.Topics {
		for _, p := range topic.Partitions {
			finder.holding(replication.TopicRef{Name: topic.Topic}, p.Partition) // catches up before a miss is reported
		}
	}
	return awaiting(n.groups.DeleteOffsets)(c, req)
}
