package broker

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

const (
	preferredElection = 0
	uncleanElection   = 1
)

// electLeaders: v1 adds unclean elections. Null topics means every partition that needs one.
func (n *Node) electLeaders(c *call, req *kmsg.ElectLeadersRequest) kmsg.Response {
	ctx, cancel := n.adminContext(c, req.TimeoutMillis)
	defer cancel()
	var errs []error
	partitions, err := n.partitionsToElect(ctx, req)
	if err == nil {
		errs, err = n.cluster.Controller().ElectLeaders(ctx, partitions, req.ElectionType == uncleanElection)
	}

	resp := req.ResponseKind().(*kmsg.ElectLeadersResponse)
	resp.ErrorCode = protocol.CodeOf(err)
	// A topic is listed even if none of its partitions is.
	places := map[string]int{}
	entryOf := func(name string) *kmsg.ElectLeadersResponseTopic {
		if _, listed := places[name]; !listed {
			places[name], resp.Topics = len(resp.Topics), append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: name})
		}
		return &resp.Topics[places[name]]
	}
	for _, topic := range req.Topics {
		entryOf(topic.Topic)
	}
	if req.Topics == nil && err == nil {
		for topic := range n.cluster.Image().Topics() {
			entryOf(topic.Name)
		}
	}
	for i, p := range partitions {
		err := itemError(err, errs, i)
		if req.Topics == nil && errors.Is(err, kerr.ElectionNotNeeded) {
			continue
		}
		topic := entryOf(p.Topic)
		topic.Partitions = append(topic.Partitions, kmsg.ElectLeadersResponseTopicPartition{
			Partition: p.Index, ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err),
		})
	}
	return resp
}

func (n *Node) partitionsToElect(ctx context.Context, req *kmsg.ElectLeadersRequest) (partitions []protocol.TopicPartition, err error) {
	for _, topic := range req.Topics {
		for _, index := range topic.Partitions {
			partitions = append(partitions, protocol.TopicPartition{Topic: topic.Topic, Index: index})
		}
	}
	if req.ElectionType != preferredElection && req.ElectionType != uncleanElection {
		return partitions, protocol.Errorf(kerr.InvalidRequest, "Unknown election type %d.", req.ElectionType)
	}
	if req.Topics != nil {
		return partitions, nil
	}
	image, err := n.currentImage(ctx)
	if err != nil {
		return nil, err
	}
	for name, p := range allPartitions(image) {
		if p.Leader == -1 || req.ElectionType == preferredElection && p.Leader != p.Replicas[0] {
			partitions = append(partitions, name)
		}
	}
	return partitions, nil
}
