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
	for i, p := range partitions {
		err := itemError(err, errs, i)
		if req.Topics == nil && errors.Is(err, kerr.ElectionNotNeeded) {
			continue
		}
		if len(resp.Topics) == 0 || resp.Topics[len(resp.Topics)-1].Topic != p.Topic {
			resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: p.Topic})
		}
		topic := &resp.Topics[len(resp.Topics)-1]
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
