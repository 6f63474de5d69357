package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/cluster/balancer"
)

// Balance asks what the balancer is doing.
func Balance(ctx context.Context, cl *kgo.Client) (status balancer.Status, err error) {
	req := kmsg.NewPtrListPartitionReassignmentsRequest()
	req.Topics = []kmsg.ListPartitionReassignmentsRequestTopic{}
	req.UnknownTags.Set(balancer.StatusTag, []byte{1})
	resp, err := req.RequestWith(ctx, cl)
	if err != nil {
		return status, err
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return status, err
	}
	err = errors.New("this cluster has no balancer: it is Kafka, or an older weir")
	resp.UnknownTags.Each(func(tag uint32, value []byte) {
		if tag == balancer.StatusTag {
			err = json.Unmarshal(value, &status)
		}
	})
	return status, err
}

// BalanceOf is Balance for one broker.
func BalanceOf(ctx context.Context, cl *kgo.Client, node int32) (balancer.BrokerStatus, error) {
	status, err := Balance(ctx, cl)
	for _, broker := range status.Brokers {
		if broker.ID == node {
			return broker, nil
		}
	}
	if err == nil {
		err = fmt.Errorf("broker %d %w", node, client.ErrNotFound)
	}
	return balancer.BrokerStatus{}, err
}
