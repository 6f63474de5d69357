package broker

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/console"
	"github.com/weirmq/weir/metrics"
	"github.com/weirmq/weir/release"
	"github.com/weirmq/weir/web"
)

// stage is how far a node is in its life.
type stage = int32

const (
	starting stage = iota
	running
	stopping
)

// monitoring is the node's metrics, probes and console. The pointers of whatever is turned off are nil.
type monitoring struct {
	stage    atomic.Int32
	failed   atomic.Bool
	registry *metrics.Registry
	requests *requestMeter
	server   *web.Server

	console       *console.Console
	consoleServer *web.Server
}

// serveMetrics comes first, so that probes can tell a node that recovers or waits for its peers from a dead one.
func (n *Node) serveMetrics(ctx context.Context) (err error) {
	settings, m := n.static.Web(), &n.monitoring
	if settings.MetricsAddress == config.NoAddress {
		return nil
	}
	m.registry, m.requests = metrics.NewRegistry(settings.MetricsMaxNames), new(requestMeter)
	m.registry.Add("node", n.collectNode)
	m.server, err = n.serveHTTP(ctx, web.Options{Name: "metrics", Address: settings.MetricsAddress, Handler: metrics.Endpoints{
		Registry: m.registry, Live: n.checkLive, Ready: n.checkReady, Logger: n.log,
		Secured: n.static.Secured(), Token: settings.MetricsToken, Profiles: settings.Profiles,
	}.Handler()})
	return err
}

// serveHTTP never lets a default take a port that the node's own listeners name.
func (n *Node) serveHTTP(ctx context.Context, options web.Options) (*web.Server, error) {
	options.Default, options.Logger = !n.static.IsSet(options.Name+".address"), n.log
	if options.Default && n.static.UsesPortOf(options.Address) {
		options.Address = "127.0.0.1:0"
	}
	return web.Start(ctx, options)
}

// stopLooking ends whatever reads the node's parts, before those stop. The probes answer to the end.
func (m *monitoring) stopLooking() error {
	m.registry.Close()
	defer m.console.Close()
	return m.consoleServer.Close()
}

// reportRunning adds the collectors, now that all they read exists.
func (n *Node) reportRunning() {
	r := n.monitoring.registry
	r.Add("etcd", n.cluster.CollectEtcd)
	r.Add("controller", n.cluster.CollectController)
	r.Add("cluster", new(partitionCensus).collector(n))
	if n.static.IsBroker {
		r.Add("requests", n.collectRequests)
		r.Add("replicas", n.collectReplicas)
		r.Add("disks", n.collectDisks)
		r.Add("space", n.collectSpace)
		r.Add("compaction", n.collectCompaction)
		r.Add("coordinators", n.collectCoordinators)
		r.Add("lag", n.collectLag)
	}
	n.monitoring.stage.Store(running)
}

func (n *Node) checkLive() error {
	if n.monitoring.failed.Load() {
		return errors.New("the node has failed; see its log")
	}
	return nil
}

// checkReady looks only at this node. An outage of etcd, which leaders serve through, must not take
// every node out of a load balancer.
func (n *Node) checkReady() error {
	switch n.monitoring.stage.Load() {
	case starting:
		return errors.New("the node is recovering its logs or waiting for its cluster")
	case stopping:
		return errors.New("the node is stopping")
	}
	switch {
	case !n.static.IsBroker:
	case n.replicas.Stalled():
		return errors.New("a disk has hung")
	case !n.cluster.Image().Brokers[n.id].Active():
		return errors.New("the controller has fenced this broker")
	}
	return n.checkLive()
}

func (n *Node) collectNode(_ context.Context, s *metrics.Scrape) {
	s.Gauge("weir_node_info", "Always 1. The labels describe the node.", 1, "node", strconv.Itoa(int(n.id)), "version", release.Version(),
		"broker", strconv.FormatBool(n.static.IsBroker), "controller", strconv.FormatBool(n.static.IsController))
	s.Flag("weir_node_ready", "Whether /readyz succeeds.", n.checkReady() == nil)
	if sampled, ok := n.log.Core().(interface{ Dropped() int64 }); ok {
		s.Counter("weir_log_lines_dropped_total", "Log lines left out because their message came too often.", float64(sampled.Dropped()))
	}
}
