package controller

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// observe takes in the election key as it was at a revision.
func (n *Node) observe(election metadata.Election, readAt int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if readAt <= n.target.readAt {
		return
	}
	old := n.target.Election
	n.target.Election, n.target.readAt = election, readAt
	if election == old {
		return
	}
	n.standby = standby{timing: n.timing}
	if election.Node != old.Node || election.Incarnation != old.Incarnation {
		n.target.replace()
		n.target.replaced, n.target.replace = context.WithCancel(context.Background())
		async.Wake(n.doubt)
	}
}

func (n *Node) currentTarget() target {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.target
}

func (n *Node) holds(election metadata.Election) bool {
	return election.Node == n.id() && election.Incarnation == n.incarnation
}

func (n *Node) followElection(ctx context.Context) error {
	for image := n.opts.Images.Image(); ; {
		n.observe(image.Election, image.Revision)
		var err error
		if image, err = n.opts.Images.Wait(ctx, image.Revision+1); err != nil {
			return err
		}
	}
}

// readElection asks the store, since the watch may lag just when the controller changes.
func (n *Node) readElection(ctx context.Context) (metadata.Election, error) {
	ctx, cancel := n.clock.WithTimeout(ctx, storeTimeout)
	defer cancel()
	found, revision, err := n.opts.Store.Get(ctx, metadata.ElectionKey)
	if err != nil {
		return metadata.Election{}, err
	}
	image, err := metadata.Empty().Apply(found, revision)
	if err != nil {
		return metadata.Election{}, err
	}
	n.observe(image.Election, revision)
	return image.Election, nil
}

// swapElection writes the key if it is still as it was at a revision. Since every write of a
// controller is guarded by the key's revision, none that is still in flight can commit afterwards.
func (n *Node) swapElection(ctx context.Context, from int64, to metadata.Election) (metadata.Election, error) {
	ctx, cancel := n.clock.WithTimeout(ctx, storeTimeout)
	defer cancel()
	var err error
	to.Revision, err = n.opts.Store.Commit(ctx, metadata.Txn{
		Guards: []metadata.Guard{{Key: metadata.ElectionKey, Revision: from}},
		Ops:    []metadata.Op{metadata.ElectionOp(to)},
	})
	return to, err
}

func (n *Node) claim() metadata.Election {
	return metadata.Election{Node: n.id(), Address: n.opts.Address, Incarnation: n.incarnation}
}

// standBy looks at the election key whenever the controller is in doubt, and takes it if it should.
func (n *Node) standBy(ctx context.Context) error {
	async.Wake(n.doubt)
	var how succession
	for {
		if err := n.clock.Pause(ctx, Forever, n.doubt); err != nil {
			return err
		}
		old, err := n.readElection(ctx)
		take, fate := n.shouldTakeOver(old, err == nil)
		if !take {
			continue
		}
		if !n.holds(old) { // Otherwise an earlier swap committed after all.
			// A key that names a process but no node was yielded by a controller that heard too few.
			how = succession{old.Node, fate, old.Node == none && old.Incarnation != protocol.UUID{}}
		}
		won, err := n.swapElection(ctx, old.Revision, n.claim())
		if err != nil {
			if !errors.Is(err, metadata.ErrConflict) && ctx.Err() == nil {
				n.storeWarning.Do(func() { n.log.Warn("cannot write to etcd to become the controller", zap.Error(err)) })
			}
			continue
		}
		if isolated := n.rule(ctx, won, how); isolated {
			if err := n.clock.Pause(ctx, n.timing.session, nil); err != nil { // Let another node try first.
				return err
			}
		}
		how = succession{}
	}
}

// shouldTakeOver also says what seems to have become of the controller.
func (n *Node) shouldTakeOver(election metadata.Election, readOK bool) (take bool, fate outcome) {
	image, now := n.opts.Images.Image(), n.clock.Now()
	fenced := n.BrokerEpoch(image) != none && image.Brokers[n.id()].Fenced
	n.mu.Lock()
	defer n.mu.Unlock()
	n.standby.recordRead(readOK, now)
	switch {
	case !readOK || !n.opts.CanLead || n.retired.Load() || election != n.target.Election:
		return false, answered
	case election.Node == none || n.holds(election):
		return true, answered
	case election.Node == n.id() && (election.Address == n.opts.Address || election.Address == ""):
		return true, answered // This node's previous process had the key.
	default:
		fate = n.standby.fate(fenced)
		return fate != answered || n.standby.stranded(now), fate
	}
}
