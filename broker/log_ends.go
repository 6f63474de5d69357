package broker

import (
	"context"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/replication"
)

// partitionsPerQuery keeps a request for high watermarks inside the limits on a request.
const partitionsPerQuery = 20_000

// askForEnds fills in the high watermarks of the topics that ends names. A partition whose leader does not answer has -1.
func (n *Node) askForEnds(ctx context.Context, ends map[string][]int64) {
	type wanted struct {
		topic string
		index int32
	}
	image, byLeader := n.cluster.Image(), map[int32][]wanted{}
	for name := range ends {
		if topic := image.Topic(name); topic != nil {
			ends[name] = slices.Repeat([]int64{-1}, len(topic.Partitions))
			for i, p := range topic.Partitions {
				byLeader[p.Leader] = append(byLeader[p.Leader], wanted{name, int32(i)})
			}
		}
	}
	delete(byLeader, metadata.None)
	var asking sync.WaitGroup
	for leader, all := range byLeader {
		asking.Go(func() {
			for some := range slices.Chunk(all, partitionsPerQuery) {
				req := &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1}
				for i, w := range some {
					if i == 0 || w.topic != some[i-1].topic {
						req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: w.topic})
					}
					topic := &req.Topics[len(req.Topics)-1]
					topic.Partitions = append(topic.Partitions,
						kmsg.ListOffsetsRequestTopicPartition{Partition: w.index, CurrentLeaderEpoch: -1, Timestamp: replication.Latest})
				}
				n.fillEnds(ctx, leader, req, ends)
			}
		})
	}
	asking.Wait()
}

// fillEnds writes only the elements of partitions that it asks about, so leaders can be asked side by side.
func (n *Node) fillEnds(ctx context.Context, leader int32, req *kmsg.ListOffsetsRequest, ends map[string][]int64) {
	resp, err := n.send(ctx, leader, req)
	if err != nil {
		n.log.Debug("consumer lag lacks a broker's partitions", zap.Int32("broker", leader), zap.Error(err))
		return
	}
	for _, topic := range resp.(*kmsg.ListOffsetsResponse).Topics {
		known := ends[topic.Topic]
		for _, p := range topic.Partitions {
			if p.ErrorCode == 0 && p.Partition >= 0 && int(p.Partition) < len(known) {
				known[p.Partition] = p.Offset
			}
		}
	}
}
