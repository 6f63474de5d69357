package broker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
)

// addRaftVoter lets a node join etcd and waits until it votes. The node itself supplies its address
// and raft ID when it joins, and the reply always waits for the commit.
func (n *Node) addRaftVoter(c *call, req *kmsg.AddRaftVoterRequest) kmsg.Response {
	ctx, cancel := n.adminContext(c, req.TimeoutMillis)
	defer cancel()
	err := n.checkVoterChange(req.ClusterID, req.VoterID)
	if err == nil {
		err = n.cluster.Quorum().Add(ctx, req.VoterID)
	}
	return &kmsg.AddRaftVoterResponse{Version: req.Version, ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err)}
}

// removeRaftVoter takes the directory ID that describeQuorum gives.
func (n *Node) removeRaftVoter(c *call, req *kmsg.RemoveRaftVoterRequest) kmsg.Response {
	ctx, cancel := n.adminContext(c, 0)
	defer cancel()
	err := n.removeVoter(ctx, req)
	return &kmsg.RemoveRaftVoterResponse{Version: req.Version, ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err)}
}

func (n *Node) removeVoter(ctx context.Context, req *kmsg.RemoveRaftVoterRequest) error {
	if err := n.checkVoterChange(req.ClusterID, req.VoterID); err != nil {
		return err
	}
	state, err := n.cluster.Quorum().Describe(ctx)
	if err != nil {
		return err
	}
	if voter, ok := state.Voter(req.VoterID); ok && voterDirectoryID(voter) != req.VoterDirectoryID {
		return protocol.Errorf(kerr.VoterNotFound, "voter %d has directory ID %s", req.VoterID, protocol.UUID(voterDirectoryID(voter)))
	}
	return n.cluster.Quorum().Remove(ctx, req.VoterID)
}

// unregisterController forgets a controller-only node that is no longer a voter.
func (n *Node) unregisterController(c *call, req *kmsg.UnregisterControllerRequest) kmsg.Response {
	ctx, cancel := n.adminContext(c, 0)
	defer cancel()
	err := n.cluster.UnregisterController(ctx, req.ControllerID)
	return &kmsg.UnregisterControllerResponse{Version: req.Version, ErrorCode: protocol.CodeOf(err), ErrorMessage: protocol.MessageOf(err)}
}

func (n *Node) checkVoterChange(id *string, voter int32) error {
	if own := n.cluster.Image().ClusterID; id != nil && *id != own {
		return protocol.Errorf(kerr.InconsistentClusterID, "this is cluster %q, not %q", own, *id)
	}
	if voter < 0 {
		return protocol.Errorf(kerr.InvalidRequest, "the voter ID %d is negative", voter)
	}
	return nil
}
