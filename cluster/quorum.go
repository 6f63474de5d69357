package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/cluster/etcd"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/cluster/peer"
	"github.com/weirmq/weir/protocol"
)

// barPrefix starts the keys of nodes that were removed from the quorum, and so may not rejoin by themselves.
const barPrefix = "membership/barred/"

// Quorum describes and changes the members of the embedded etcd, from any node or from outside.
type Quorum struct {
	store     *etcd.Store
	peers     *peer.Client
	external  bool
	local     func() standing // nil if no member runs in this process
	addresses []string        // of the configured voters
}

// Voter is a member of the embedded etcd, or a learner on its way to being one.
type Voter struct {
	etcd.Member
	Up      bool   // it answers, and follows a leader
	Applied uint64 // how far it is in the raft log, if it answers
}

// QuorumState is the embedded etcd as its best-informed member sees it.
type QuorumState struct {
	Leader    int32 // a node ID; -1 without a quorum
	Term      uint64
	Full      bool // etcd has reached its quota
	Voters    []Voter
	clusterID string
}

// External reports whether the metadata is in an external etcd, whose members are not weir's nodes.
func (q *Quorum) External() bool { return q.external }

// Describe asks every member. It needs no quorum, only one member that answers.
func (q *Quorum) Describe(ctx context.Context) (QuorumState, error) {
	if q.external {
		return QuorumState{Leader: metadata.None}, protocol.Errorf(kerr.InvalidRequest, "the cluster uses an external etcd, whose members are managed with etcdctl")
	}
	var heard []standing
	var failures []error
	asked := map[string]bool{"": true}
	askAll := func(addresses []string) {
		addresses = slices.DeleteFunc(addresses, func(a string) bool {
			defer func() { asked[a] = true }()
			return asked[a]
		})
		for _, a := range inParallel(addresses, func(address string) (a answer) {
			a.standing, a.err = askAt(ctx, q.peers, address)
			return a
		}) {
			heard, failures = append(heard, a.standing), append(failures, a.err)
		}
	}
	if q.local != nil {
		heard = append(heard, q.local())
	} else {
		askAll(slices.Concat(q.addresses, q.store.Endpoints()))
	}
	if best := bestInformed(heard); best.Etcd != nil {
		var addresses []string
		for _, m := range best.Etcd.Members {
			if m.ID != best.Etcd.ID {
				addresses = append(addresses, m.Address)
			}
		}
		askAll(addresses)
		return quorumState(heard), nil
	}
	return QuorumState{Leader: metadata.None}, errors.Join(append([]error{errors.New("no voter answers")}, failures...)...)
}

// bestInformed picks the furthest member among those of the same cluster as the first.
func bestInformed(heard []standing) (best standing) {
	for _, s := range heard {
		if s.Etcd != nil && (best.Etcd == nil || !s.foreignTo(best) && (s.Etcd.Term > best.Etcd.Term || s.Etcd.Term == best.Etcd.Term && s.Etcd.Applied > best.Etcd.Applied)) {
			best = s
		}
	}
	return best
}

func quorumState(heard []standing) QuorumState {
	best := bestInformed(heard)
	state := QuorumState{Leader: metadata.None, Term: best.Etcd.Term, Full: best.Etcd.Full, clusterID: best.ClusterID}
	for _, member := range best.Etcd.Members {
		voter := Voter{Member: member}
		if i := slices.IndexFunc(heard, func(s standing) bool { return s.Etcd != nil && s.Etcd.ID == member.ID }); i >= 0 {
			own := heard[i].Etcd
			voter.Up, voter.Applied = own.Leader != 0, own.Applied
			if own.Leader == own.ID && own.Term == state.Term {
				state.Leader = member.NodeID
			}
		}
		state.Voters = append(state.Voters, voter)
	}
	return state
}

// Voter returns the member that a node has, if any.
func (s QuorumState) Voter(node int32) (Voter, bool) {
	if i := slices.IndexFunc(s.Voters, func(v Voter) bool { return v.NodeID == node }); i >= 0 {
		return s.Voters[i], true
	}
	return Voter{}, false
}

// countWithout returns the number of voters other than node, and how many of them are up.
func (s QuorumState) countWithout(node int32) (voters, up int) {
	for _, v := range s.Voters {
		if !v.Learner && v.NodeID != node {
			voters++
			if v.Up {
				up++
			}
		}
	}
	return voters, up
}

func (s QuorumState) safeToStop(node int32) error {
	if v, ok := s.Voter(node); !ok || v.Learner {
		return nil
	}
	if others, up := s.countWithout(node); 2*up <= others+1 {
		return fmt.Errorf("stopping node %d would leave %d of %d voters up, and etcd without a quorum", node, up, others+1)
	}
	return nil
}

func (s QuorumState) safeToRemove(node int32) error {
	others, up := s.countWithout(node)
	if others == 0 {
		return protocol.Errorf(kerr.InvalidRequest, "node %d is the only voter", node)
	}
	if 2*up <= others {
		return protocol.Errorf(kerr.InvalidRequest, "removing node %d would leave %d of %d voters up, and etcd without a quorum", node, up, others)
	}
	return nil
}

// Remove takes a node's member out of etcd, and bars the node from rejoining until Add.
// If the node is running, it stops.
func (q *Quorum) Remove(ctx context.Context, node int32) error {
	state, err := q.Describe(ctx)
	if err != nil {
		return err
	}
	leaving, ok := state.Voter(node)
	if !ok {
		return protocol.Errorf(kerr.VoterNotFound, "node %d is not a voter", node)
	}
	if err := state.safeToRemove(node); err != nil {
		return err
	}
	if err := q.setBar(ctx, node, []byte{charterFormat}); err != nil {
		return err
	}
	staying := state.Voters[slices.IndexFunc(state.Voters, func(v Voter) bool { return v.Up && !v.Learner && v.NodeID != node })]
	_, err = callJSON[struct{}](ctx, q.peers, staying.Address, state.clusterID, kindRemove, leaving.ID)
	return err
}

// Add lets a node that was removed join again, and returns once the node, which must be running with
// the controller role, is a voter. A node that was never removed joins without being asked.
func (q *Quorum) Add(ctx context.Context, node int32) error {
	if _, err := q.Describe(ctx); err != nil {
		return err
	}
	if err := q.setBar(ctx, node, nil); err != nil {
		return err
	}
	for {
		// A failed look is repeated like one that came too early.
		if state, err := q.Describe(ctx); err == nil {
			if v, ok := state.Voter(node); ok && v.Up && !v.Learner {
				return nil
			}
		}
		if !async.Sleep(ctx, maxPause) {
			return protocol.Errorf(kerr.RequestTimedOut, "node %d may join, but has not yet: start it with the controller role, and see its log", node)
		}
	}
}

// barKey ends in a slash, because keys are read by prefix.
func barKey(node int32) string { return barPrefix + strconv.Itoa(int(node)) + "/" }

func (q *Quorum) setBar(ctx context.Context, node int32, value []byte) error {
	_, err := q.store.Commit(ctx, metadata.Txn{Ops: []metadata.Op{{Key: barKey(node), Value: value}}})
	return err
}

func (q *Quorum) checkNotBarred(ctx context.Context, node int32) error {
	bars, _, err := q.store.Get(ctx, barKey(node))
	if err == nil && len(bars) > 0 {
		return fmt.Errorf("node %d was removed from the voters: set process.roles=broker, or let it back with `weir cluster members add %d`", node, node)
	}
	return err
}
