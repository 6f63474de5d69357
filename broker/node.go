// Package broker assembles a node and serves Kafka's protocol: listeners, connections, the
// dispatcher, and one handler for each API.
package broker

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/coordinator/share"
	"github.com/weirmq/weir/coordinator/txn"
	"github.com/weirmq/weir/migrate"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/storage"
	"github.com/weirmq/weir/storage/cleaner"
)

// Node is one running weir process. A controller-only node has no store, replicas or listeners.
type Node struct {
	id     int32
	static *config.Broker
	log    *zap.Logger
	fatal  chan error

	store    *storage.Store
	cleaner  *cleaner.Cleaner
	cluster  *cluster.Member
	replicas *replication.Manager
	txns     *txn.Coordinator
	groups   *group.Coordinator
	shares   *share.Manager
	mirrors  *migrate.Service

	access
	authentication
	apis      apiTable
	listeners []*listener
	conns     connSet
	ready     readyConns
	peers     peerPool
	dirMoves  dirMoves

	monitoring monitoring
	budget     *budget

	// The node's layers, stopped from the first to the last.
	serving, coordinating, replicating, storing *workers
}

// workers are goroutines that stop together.
type workers struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newWorkers() *workers {
	w := new(workers)
	w.ctx, w.cancel = context.WithCancel(context.Background())
	return w
}

func (w *workers) start(run func(ctx context.Context)) { w.running.Go(func() { run(w.ctx) }) }

func (w *workers) stop() {
	w.cancel()
	w.running.Wait()
}

// Start returns once the node has joined its cluster and is serving. ctx bounds only the start.
func Start(ctx context.Context, cfg *config.Broker, logger *zap.Logger) (*Node, error) {
	n := &Node{
		id: cfg.NodeID, static: cfg, log: logger, fatal: make(chan error, 1), budget: newBudget(cfg),
		serving: newWorkers(), coordinating: newWorkers(), replicating: newWorkers(), storing: newWorkers(),
	}
	if err := n.start(ctx); err != nil {
		return nil, errors.Join(err, n.stop())
	}
	n.reportRunning()
	return n, nil
}

func (n *Node) start(ctx context.Context) (err error) {
	if err := n.serveMetrics(ctx); err != nil {
		return err
	}
	options := cluster.Options{Config: n.static, Logger: n.log}
	if n.static.IsBroker {
		if err := n.openStore(); err != nil {
			return err
		}
		if options.Endpoints, err = n.listen(ctx); err != nil {
			return err
		}
		n.txns = n.newTxnCoordinator()
		options.Load = n.replicas.Load
		options.Identity, options.Stamp, options.Local = n.store.Identity(), n.store.Stamp, n.openAccess(n.openMirrors(n.openGroups(n.replicas)))
	}
	// Joining applies the first metadata, which starts work that needs the rest of the node.
	// That work waits in its queues until the workers below start.
	if n.cluster, err = cluster.Join(ctx, options); err != nil {
		return err
	}
	n.replicating.start(func(ctx context.Context) {
		select {
		case cause := <-n.cluster.Fatal():
			n.die(cause)
		case <-ctx.Done():
		}
	})
	if !n.static.IsBroker {
		return nil
	}
	if err := n.createInitialUser(ctx); err != nil {
		return err
	}
	n.apis = n.newAPITable()
	n.replicating.start(func(ctx context.Context) {
		n.replicas.Run(ctx, replication.Links{Dial: n.dial, AlterISR: n.cluster.Controller().AlterISR})
	})
	n.coordinating.start(n.txns.Run)
	n.startShares()
	n.serving.start(n.mirrors.Run)
	if n.static.LogCleanerEnable {
		n.replicating.start(n.cleaner.Run)
	}
	n.serving.start(n.budget.watch)
	n.monitoring.registry.Add("memory", n.collectMemory)
	for _, l := range n.listeners {
		n.serving.start(func(ctx context.Context) { n.accept(ctx, l) })
	}
	return n.serveConsole(ctx, options.Endpoints)
}

func (n *Node) openStore() (err error) {
	n.store, err = storage.Open(storage.Options{Config: n.static, Logger: n.log})
	if err != nil {
		return err
	}
	n.replicas = replication.NewManager(replication.Options{
		Config: n.static, Store: n.store, Logger: n.log, Now: time.Now, Random: rand.Int32, Replies: &n.ready,
		StorageFailed: n.checkDirectories,
	})
	n.cleaner = cleaner.New(cleaner.Options{Store: n.store, Config: n.static, Logger: n.log, Now: time.Now, CleanedElsewhere: n.cleanedElsewhere})
	n.storing.start(n.store.Run)
	return nil
}

// config returns the node's settings, dynamic ones included.
func (n *Node) config() *config.Broker { return n.replicas.Config() }

// Fatal delivers the error that leaves the node unable to go on. The caller then calls Close.
func (n *Node) Fatal() <-chan error { return n.fatal }

func (n *Node) die(cause error) {
	n.monitoring.failed.Store(true)
	select {
	case n.fatal <- cause:
	default:
	}
}

// checkDirectories stops a node that has lost its metadata's disk, or every disk.
func (n *Node) checkDirectories() {
	dirs, failed := n.store.Dirs(), 0
	for _, dir := range dirs {
		if dir.Err == nil {
			continue
		}
		if failed++; failed == len(dirs) || dir.Path == n.static.MetadataLogDir && n.static.IsController {
			n.die(fmt.Errorf("the node cannot run without log directory %s: %w", dir.Path, dir.Err))
		}
	}
}

// Close hands the node's leaderships to others, for as long as ctx allows, and stops it.
func (n *Node) Close(ctx context.Context) error {
	n.monitoring.stage.Store(stopping)
	if err := n.cluster.Drain(ctx); err != nil {
		n.log.Warn("stopping without handing over leaderships", zap.Error(err))
	}
	return n.stop()
}

func (n *Node) stop() error {
	errs := []error{n.monitoring.stopLooking()}
	for _, l := range n.listeners {
		errs = append(errs, l.Close())
	}
	n.serving.stop()
	n.coordinating.stop()
	n.replicating.stop()
	n.peers.close()
	if n.cluster != nil {
		errs = append(errs, n.cluster.Close())
	}
	n.storing.stop()
	if n.store != nil {
		errs = append(errs, n.store.Close())
	}
	return errors.Join(append(errs, n.monitoring.server.Close())...)
}
