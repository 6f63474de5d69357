package broker

import (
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

func (n *Node) describeBalance(image *metadata.Image, resp *kmsg.ListPartitionReassignmentsResponse) kmsg.Response {
	status, err := json.Marshal(balancer.Describe(image, n.config()))
	resp.ErrorCode, resp.ErrorMessage = protocol.CodeOf(err), protocol.MessageOf(err)
	resp.UnknownTags.Set(balancer.StatusTag, status)
	return resp
}
