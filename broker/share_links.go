package broker

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/coordinator/share"
	"github.com/weirmq/weir/protocol"
)

// shareLinks implements share.Outside.
type shareLinks struct {
	node *Node

	mu      sync.Mutex // keeps new errands from starting while the node waits for the last to end
	stopped bool
	errands sync.WaitGroup
}

func (n *Node) newShareLinks() *shareLinks {
	l := &shareLinks{node: n}
	n.coordinating.start(func(ctx context.Context) {
		<-ctx.Done()
		l.mu.Lock()
		l.stopped = true
		l.mu.Unlock()
		l.errands.Wait()
	})
	return l
}

// start runs errand in the background, unless the node is stopping.
func (l *shareLinks) start(timeout time.Duration, errand func(context.Context)) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.stopped {
		l.errands.Go(func() {
			ctx, cancel := context.WithTimeout(l.node.coordinating.ctx, timeout)
			defer cancel()
			errand(ctx)
		})
	}
	return !l.stopped
}

func (l *shareLinks) Claim(req *kmsg.ReadShareGroupStateRequest, done func(*kmsg.ReadShareGroupStateResponse, error)) {
	askGroupCoordinator(l, req.GroupID, req, l.node.groups.ClaimProgress, done)
}

func (l *shareLinks) Write(req *kmsg.WriteShareGroupStateRequest, done func(*kmsg.WriteShareGroupStateResponse, error)) {
	askGroupCoordinator(l, req.GroupID, req, l.node.groups.WriteProgress, done)
}

func askGroupCoordinator[Q kmsg.Request, R kmsg.Response](l *shareLinks, group string, req Q, local func(Q, func(R)), done func(R, error)) {
	var none R
	n, leader := l.node, int32(metadata.None)
	if topic := n.cluster.Image().Topic(protocol.OffsetsTopic); topic != nil {
		leader = coordinatorOf(topic, group)
	}
	if leader == n.id {
		local(req, func(resp R) { done(resp, nil) })
		return
	}
	if !l.start(n.config().OffsetsCommitTimeout, func(ctx context.Context) {
		resp, err := n.sendUnlessFenced(ctx, leader, req)
		answer, _ := resp.(R)
		done(answer, err)
	}) {
		done(none, context.Canceled)
	}
}

func (l *shareLinks) Bury(letters *share.Letters, done func(error)) {
	if !l.start(buryTimeout, func(ctx context.Context) { done(l.node.bury(ctx, letters)) }) {
		done(context.Canceled)
	}
}
