package cluster

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
)

// UnregisterController forgets a controller-only node, so that new formats no longer wait for it.
func (m *Member) UnregisterController(ctx context.Context, node int32) error {
	image, err := m.Sync(ctx)
	if err != nil {
		return err
	}
	if image.Brokers[node] != nil {
		return protocol.Errorf(kerr.InvalidRequest, "node %d is a broker: unregister it as one", node)
	}
	if image.Nodes[node] == nil {
		return protocol.Errorf(kerr.ControllerIDNotRegistered, "controller %d is not registered", node)
	}
	if !m.quorum.external {
		state, err := m.quorum.Describe(ctx)
		if err != nil {
			return err
		}
		if _, votes := state.Voter(node); votes {
			return protocol.Errorf(kerr.InvalidRequest, "node %d is still a voter: remove it first", node)
		}
	}
	return m.Controller().UnregisterBroker(ctx, node)
}
