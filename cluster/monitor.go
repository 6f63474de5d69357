package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/etcd"
)

const monitorInterval = 2 * time.Second

// monitor logs etcd's outages, and fails if the cluster has gone on without this node.
func (m *Member) monitor(ctx context.Context) error {
	server := m.server.Load()
	var removed <-chan struct{}
	if server != nil {
		removed = server.Stopped()
	}
	ticks := time.NewTicker(monitorInterval)
	defer ticks.Stop()
	for troubled := 0; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-removed:
			return fmt.Errorf("node %d was removed from the voters: set process.roles=broker to keep it as a broker", m.cfg.NodeID)
		case <-ticks.C:
		}
		if len(m.cfg.Voters) > 0 && m.survey(ctx).restoredAs() != nil {
			return errReplaced
		}
		trouble := m.trouble(server)
		if trouble == nil {
			if troubled > 1 {
				m.log.Info("etcd is available again")
			}
			troubled = 0
			continue
		}
		// An election is over before the second look. Reminders come once a minute.
		if troubled++; troubled%30 == 2 {
			m.log.Warn("etcd is unavailable: current leaders keep serving, but nothing can fail over or be changed", zap.String("reason", trouble.Error()))
		}
	}
}

func (m *Member) trouble(server *etcd.Server) error {
	if server == nil {
		return m.store.Unreachable()
	}
	switch status := server.Status(); {
	case status.Leader == 0:
		return errors.New("too few voters are in reach for a quorum")
	case status.Full:
		return etcd.ErrFull
	}
	return nil
}
