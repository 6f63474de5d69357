package broker

import (
	"context"
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/balancer"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

func asksForBalance(req *kmsg.ListPartitionReassignmentsRequest) (asks bool) {
	req.UnknownTags.Each(func(tag uint32, _ []byte) { asks = asks || tag == balancer.StatusTag })
	return asks
}

func (n *Node) describeBalance(ctx context.Context, image *metadata.Image, resp *kmsg.ListPartitionReassignmentsResponse) kmsg.Response {
	var encoded []byte
	status, err := n.cluster.Controller().DescribeBalance(ctx, image)
	if err == nil {
		encoded, err = json.Marshal(status)
	}
	resp.ErrorCode, resp.ErrorMessage = protocol.CodeOf(err), protocol.MessageOf(err)
	resp.UnknownTags.Set(balancer.StatusTag, encoded)
	return resp
}
