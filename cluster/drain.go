package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weirmq/weir/async"
)

// Drain moves the node's leaderships to other nodes, ahead of Close. It gives up early if etcd is
// unavailable, as it is for the last nodes of a cluster that is being stopped.
func (m *Member) Drain(ctx context.Context) error {
	if m.failed.Load() {
		return nil // its metadata is stale, so the sooner it stops serving the better
	}
	// etcd goes first, so that the change of its leader interrupts none of the writes that follow.
	server := m.server.Load()
	if server != nil {
		server.HandOver()
	}
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	watcher.Go(func() {
		longestElection := 2 * m.cfg.ControllerQuorumElectionTimeout
		for available := time.Now(); async.Sleep(ctx, maxPause); {
			if trouble := m.trouble(server); trouble == nil {
				available = time.Now()
			} else if time.Since(available) > longestElection {
				giveUp(trouble)
			}
		}
	})
	if err := m.node.Drain(ctx); err != nil {
		return errors.Join(context.Cause(ctx), err)
	}
	return nil
}
