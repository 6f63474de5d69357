// Package weirtest runs a real weir broker or cluster inside a Go test.
//
//	cluster := weirtest.Start(t)
//	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...))
//
// Each cluster has its own free loopback ports and temporary directory, so tests may run in parallel.
// It reads no environment variable, handles no signal, prints nothing, and leaves the scheduler, the
// collector and the default loggers alone.
package weirtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir/async"
)

// patience bounds each start and stop. It suits an overloaded build machine.
const patience = 2 * time.Minute

// Cluster is a set of running nodes, numbered from 1. Each is a broker and a controller.
type Cluster struct {
	dir   string
	ports ports
	nodes []*node
	close func() error
}

// Start returns a cluster that is ready for clients and ends with the test. A failed test shows its log.
func Start(t testing.TB, options ...Option) *Cluster {
	t.Helper()
	var log bytes.Buffer
	cluster, err := Launch(context.Background(), append([]Option{Log(&log)}, options...)...)
	if err != nil {
		t.Fatalf("weirtest: %v\n%s", err, &log)
	}
	t.Cleanup(func() {
		if err := cluster.Close(); err != nil {
			t.Errorf("weirtest: %v", err)
		}
		if t.Failed() && log.Len() > 0 {
			t.Logf("weir's log:\n%s", &log)
		}
	})
	return cluster
}

// Launch is Start for TestMain and other code without a test. The caller closes the cluster.
func Launch(ctx context.Context, options ...Option) (*Cluster, error) {
	p, err := newPlan(options)
	if err != nil {
		return nil, err
	}
	c := new(Cluster)
	c.close = sync.OnceValue(c.dismantle)
	if c.dir, err = os.MkdirTemp("", "weirtest-"); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := c.launch(ctx, p); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) launch(ctx context.Context, p *plan) error {
	configs, err := p.configure(c.dir, &c.ports)
	if err != nil {
		return err
	}
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	level, err := zapcore.ParseLevel(configs[0].LogLevel)
	if err != nil {
		return err
	}
	log := zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(io.MultiWriter(p.logs...))), level))
	starting, startCtx := errgroup.WithContext(ctx)
	for _, cfg := range configs {
		n := &node{config: cfg, log: log.Named(fmt.Sprint("node", cfg.NodeID))}
		c.nodes = append(c.nodes, n)
		starting.Go(func() error { return n.start(startCtx) })
	}
	if err := starting.Wait(); err != nil {
		return err
	}
	if err := c.awaitBrokers(ctx); err != nil {
		return err
	}
	return c.createTopics(ctx, p.topics)
}

// awaitBrokers waits until each running node knows the others, or a first topic could lack replicas.
func (c *Cluster) awaitBrokers(ctx context.Context) error {
	for {
		running, fewestKnown := 0, len(c.nodes)
		for _, n := range c.nodes {
			if known, runs := n.liveBrokers(); runs {
				running, fewestKnown = running+1, min(fewestKnown, known)
			}
		}
		if fewestKnown >= running {
			return nil
		}
		if !async.Sleep(ctx, time.Millisecond) {
			return fmt.Errorf("the nodes did not find each other: %w", ctx.Err())
		}
	}
}

func (c *Cluster) createTopics(ctx context.Context, topics []topic) error {
	if len(topics) == 0 {
		return nil
	}
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(c.Addrs()...))
	if err != nil {
		return err
	}
	defer admin.Close()
	for _, t := range topics {
		if created, err := admin.CreateTopic(ctx, t.partitions, -1, nil, t.name); err != nil {
			return fmt.Errorf("cannot create topic %q: %w %s", t.name, err, created.ErrMessage)
		}
	}
	return nil
}

// Addrs returns each node's host:port for clients.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.nodes))
	for i, n := range c.nodes {
		addrs[i] = n.config.Listeners[0].Address()
	}
	return addrs
}

// Bootstrap is the value for bootstrap.servers.
func (c *Cluster) Bootstrap() string { return strings.Join(c.Addrs(), ",") }

// StopNode shuts a node down in good order, and keeps its data and ports.
func (c *Cluster) StopNode(id int) error {
	return c.withNode(id, func(ctx context.Context, n *node) error { return n.stop(ctx) })
}

// StartNode runs a stopped node again. It returns once the node serves, which takes a majority of
// the nodes: if most are stopped, start them from a goroutine each.
func (c *Cluster) StartNode(id int) error {
	return c.withNode(id, func(ctx context.Context, n *node) error {
		if err := n.start(ctx); err != nil {
			return err
		}
		return c.awaitBrokers(ctx)
	})
}

func (c *Cluster) withNode(id int, use func(context.Context, *node) error) error {
	if id < 1 || id > len(c.nodes) {
		return fmt.Errorf("there is no node %d: the nodes are 1 to %d", id, len(c.nodes))
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return use(ctx, c.nodes[id-1])
}

// Close stops the nodes and deletes their data. It reports any node that had failed meanwhile.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) dismantle() error {
	// No node is left to take over leaderships, so none waits to hand them over.
	noTime, cancel := context.WithCancel(context.Background())
	cancel()
	errs := make([]error, len(c.nodes))
	var stopping sync.WaitGroup
	for i, n := range c.nodes {
		stopping.Go(func() { errs[i] = n.stop(noTime) })
	}
	stopping.Wait()
	return errors.Join(errors.Join(errs...), c.ports.release(), os.RemoveAll(c.dir))
}
