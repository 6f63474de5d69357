//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// layout is the leader and replicas of each partition, as one node sees them.
type layout map[partition]kmsg.MetadataResponseTopicPartition

func (n *node) metadata() (*kmsg.MetadataResponse, error) {
	reply, err := h.Ask(n.Addr, &kmsg.MetadataRequest{Version: 12})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", n, err)
	}
	return reply.(*kmsg.MetadataResponse), nil
}

func layoutOf(metadata *kmsg.MetadataResponse) layout {
	described := layout{}
	for _, t := range metadata.Topics {
		for _, p := range t.Partitions {
			described[partition{topic: *t.Topic, index: p.Partition}] = p
		}
	}
	return described
}

// describeHealthy fails unless the node sees every broker, and every replica in sync.
func (n *node) describeHealthy() (layout, error) {
	metadata, err := n.metadata()
	if err != nil {
		return nil, err
	}
	if len(metadata.Brokers) != len(n.fleet.nodes) {
		return nil, fmt.Errorf("%s lists only %v", n, metadata.Brokers)
	}
	described := layoutOf(metadata)
	for name, p := range described {
		if p.ErrorCode != 0 || len(p.ISR) != len(p.Replicas) || len(p.Replicas) != replicationFactor {
			return nil, errors.Join(fmt.Errorf("%s says that %s is %+v", n, name, p), kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return described, nil
}

func (n *node) awaitServing(ctx context.Context) error {
	return await(ctx, n.String()+" to serve", func(context.Context) error {
		_, err := n.metadata()
		return err
	})
}
