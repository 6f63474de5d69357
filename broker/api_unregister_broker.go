package broker

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

// unregisterBroker forgets a node. One that is still running stops.
func (n *Node) unregisterBroker(c *call, req *kmsg.UnregisterBrokerRequest) kmsg.Response {
	ctx, cancel := n.adminContext(c, 0)
	defer cancel()
	err := n.cluster.Controller().UnregisterBroker(ctx, req.BrokerID)
	resp := req.ResponseKind().(*kmsg.UnregisterBrokerResponse)
	resp.ErrorCode, resp.ErrorMessage = protocol.CodeOf(err), protocol.MessageOf(err)
	return resp
}
