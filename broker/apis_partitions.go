package broker

import (
	"context"
	"iter"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/security/acl"
)

// partitionAPIs say and change where partitions live.
func (n *Node) partitionAPIs() []api {
	return []api{
		serve(0, 3, n.createPartitions, onEach(acl.Alter, acl.Topic)),
		serve(0, 2, n.electLeaders, onCluster(acl.Alter)),
		serve(0, 1, n.alterPartitionReassignments, onCluster(acl.Alter)),
		serve(0, 0, n.listPartitionReassignments, onCluster(acl.Describe)),
		serve(0, 0, n.describeTopicPartitions, onEach(acl.Describe, acl.Topic)),
		serve(1, 5, n.describeLogDirs, onCluster(acl.Describe)),
		serve(1, 2, n.alterReplicaLogDirs, onCluster(acl.Alter)),
		serve(0, 0, n.unregisterBroker, onCluster(acl.Alter)),
	}
}

// currentImage returns an image that shows every change made so far, or Kafka's error.
func (n *Node) currentImage(ctx context.Context) (*metadata.Image, error) {
	image, err := n.cluster.Sync(ctx)
	if err != nil {
		return nil, protocol.Errorf(kerr.RequestTimedOut, "The metadata cannot be read from etcd: %v", err)
	}
	return image, nil
}

// allPartitions yields every partition, in order of topic name and index.
func allPartitions(image *metadata.Image) iter.Seq2[protocol.TopicPartition, *metadata.Partition] {
	return func(yield func(protocol.TopicPartition, *metadata.Partition) bool) {
		for topic := range image.Topics() {
			for i, p := range topic.Partitions {
				if !yield(protocol.TopicPartition{Topic: topic.Name, Index: int32(i)}, p) {
					return
				}
			}
		}
	}
}

// itemError returns the error of a request's i-th item: the whole request's, if it has one.
func itemError(whole error, items []error, i int) error {
	if whole != nil {
		return whole
	}
	return items[i]
}
