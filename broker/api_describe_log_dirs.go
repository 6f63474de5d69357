package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage"
)

// describeLogDirs: null topics means all. v4 adds the disk's size, and v5 a cordon flag that weir never sets.
func (n *Node) describeLogDirs(_ *call, req *kmsg.DescribeLogDirsRequest) kmsg.Response {
	asked := map[protocol.TopicPartition]bool{}
	for _, topic := range req.Topics {
		for _, index := range topic.Partitions {
			asked[protocol.TopicPartition{Topic: topic.Topic, Index: index}] = true
		}
	}
	resp := req.ResponseKind().(*kmsg.DescribeLogDirsResponse)
	moving := n.dirMoves.progress() // Read first, so that a move that ends meanwhile shows in its new place.
	for _, dir := range n.store.Dirs() {
		described := kmsg.DescribeLogDirsResponseDir{Dir: absolutePath(dir.Path), TotalBytes: dir.TotalBytes, UsableBytes: dir.UsableBytes}
		if dir.Err != nil {
			described.ErrorCode = kerr.KafkaStorageError.Code
			resp.Dirs = append(resp.Dirs, described)
			continue
		}
		logs, arriving := slices.Clone(dir.Logs), map[*storage.Log]bool{}
		for log, move := range moving {
			if move.dir == dir.Path && !slices.Contains(dir.Logs, log) {
				logs, arriving[log] = append(logs, log), true
			}
		}
		slices.SortFunc(logs, func(a, b *storage.Log) int { return a.Name().Compare(b.Name()) })
		for _, log := range logs {
			name := log.Name()
			if req.Topics != nil && !asked[name] {
				continue
			}
			p := kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: name.Index, Size: log.Size(), IsFuture: arriving[log]}
			if p.IsFuture { // The lag is estimated from the share of bytes still to copy.
				offsets, copied := log.Offsets(), min(moving[log].copied, p.Size)
				p.OffsetLag = int64(float64(offsets.End-offsets.Start) * float64(p.Size-copied) / float64(max(p.Size, 1)))
				p.Size = copied
			}
			if len(described.Topics) == 0 || described.Topics[len(described.Topics)-1].Topic != name.Topic {
				described.Topics = append(described.Topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: name.Topic})
			}
			topic := &described.Topics[len(described.Topics)-1]
			topic.Partitions = append(topic.Partitions, p)
		}
		resp.Dirs = append(resp.Dirs, described)
	}
	return resp
}
