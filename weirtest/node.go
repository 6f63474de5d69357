package weirtest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/weirmq/weir/broker"
	"github.com/weirmq/weir/config"
)

type node struct {
	config *config.Broker
	log    *zap.Logger

	changing sync.Mutex                  // held through a start or a stop
	running  atomic.Pointer[broker.Node] // nil while stopped
}

func (n *node) start(ctx context.Context) error {
	n.changing.Lock()
	defer n.changing.Unlock()
	if n.running.Load() != nil {
		return fmt.Errorf("node %d is already running", n.config.NodeID)
	}
	started, err := broker.Start(ctx, n.config, n.log)
	if err != nil {
		return fmt.Errorf("starting node %d: %w", n.config.NodeID, err)
	}
	n.running.Store(started)
	return nil
}

func (n *node) stop(ctx context.Context) (err error) {
	n.changing.Lock()
	defer n.changing.Unlock()
	running := n.running.Swap(nil)
	if running == nil {
		return nil
	}
	select {
	case err = <-running.Fatal():
	default:
	}
	if err = errors.Join(err, running.Close(ctx)); err != nil {
		return fmt.Errorf("node %d: %w", n.config.NodeID, err)
	}
	return nil
}

func (n *node) liveBrokers() (count int, runs bool) {
	if running := n.running.Load(); running != nil {
		return running.LiveBrokers(), true
	}
	return 0, false
}
