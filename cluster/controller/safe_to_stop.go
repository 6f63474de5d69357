package controller

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// SafeToStop returns an error naming the partitions that would have fewer in-sync replicas than
// min.insync.replicas without node. That includes those of which it holds the only replica.
func SafeToStop(image *metadata.Image, node int32) error {
	const shown = 10
	var names []string
	count := 0
	for topic := range image.Topics() {
		for i, p := range topic.Partitions {
			if !slices.Contains(p.ISR, node) || p.Leader == none || len(p.ISR) > int(p.MinISR) {
				continue
			}
			if count++; count <= shown {
				names = append(names, protocol.TopicPartition{Topic: topic.Name, Index: int32(i)}.String())
			}
		}
	}
	if count == 0 {
		return nil
	}
	if count > shown {
		names = append(names, "...")
	}
	return fmt.Errorf("stopping node %d would leave %d partition(s) below min.insync.replicas: %s", node, count, strings.Join(names, ", "))
}
