package broker

import (
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/storage"
)

// alterReplicaLogDirs starts moves between this node's directories, and does not wait for them.
// Naming the directory that a replica is in cancels its move.
func (n *Node) alterReplicaLogDirs(c *call, req *kmsg.AlterReplicaLogDirsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.AlterReplicaLogDirsResponse)
	dirs, finder := n.store.Dirs(), n.findTopics(c.ctx)
	for _, dir := range req.Dirs {
		to := slices.IndexFunc(dirs, func(d storage.DirInfo) bool { return absolutePath(d.Path) == filepath.Clean(dir.Dir) })
		for _, topic := range dir.Topics {
			answer := kmsg.AlterReplicaLogDirsResponseTopic{Topic: topic.Topic}
			for _, index := range topic.Partitions {
				err := error(kerr.LogDirNotFound)
				if to >= 0 {
					err = n.moveReplica(&finder, protocol.TopicPartition{Topic: topic.Topic, Index: index}, dirs[to])
				}
				answer.Partitions = append(answer.Partitions, kmsg.AlterReplicaLogDirsResponseTopicPartition{Partition: index, ErrorCode: protocol.CodeOf(err)})
			}
			resp.Topics = append(resp.Topics, answer)
		}
	}
	return resp
}

func (n *Node) moveReplica(finder *topicFinder, name protocol.TopicPartition, to storage.DirInfo) error {
	var log *storage.Log
	topic := finder.holding(replication.TopicRef{Name: name.Topic}, name.Index)
	if topic.Has(name.Index) {
		log = n.store.Log(protocol.PartitionID{Topic: topic.ID, Index: name.Index})
	}
	switch {
	case !topic.Has(name.Index) && !finder.unsure:
		return kerr.UnknownTopicOrPartition
	case to.Err != nil || log != nil && log.Err() != nil:
		return kerr.KafkaStorageError
	case log == nil: // kafka-reassign-partitions asks again until the replica has arrived.
		return kerr.ReplicaNotAvailable
	}
	if n.dirMoves.request(log, to.Path) {
		n.replicating.start(n.runDirMoves)
	}
	return nil
}

// absolutePath is how clients name a log directory.
func absolutePath(dir string) string {
	if absolute, err := filepath.Abs(dir); err == nil {
		return absolute
	}
	return dir // The working directory is gone, so the configured name is the only one.
}
