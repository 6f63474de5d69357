//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

const (
	replicationFactor  = 3
	internalPartitions = 3
)

// commonSettings make rare work frequent. None of them changes what is promised.
var commonSettings = h.Props{
	"offsets.topic.num.partitions":             fmt.Sprint(internalPartitions),
	"offsets.topic.segment.bytes":              "1048576",
	"transaction.state.log.num.partitions":     fmt.Sprint(internalPartitions),
	"transaction.state.log.segment.bytes":      "1048576",
	"log.cleaner.backoff.ms":                   "3000",
	"leader.imbalance.check.interval.seconds":  "20",
	"group.consumer.min.heartbeat.interval.ms": "1000",
	"group.consumer.heartbeat.interval.ms":     "1000",
	"group.consumer.min.session.timeout.ms":    "6000",
	"group.consumer.session.timeout.ms":        "6000",
	"group.share.min.heartbeat.interval.ms":    "1000",
	"group.share.heartbeat.interval.ms":        "1000",
	"group.share.min.session.timeout.ms":       "6000",
	"group.share.session.timeout.ms":           "6000",
	"group.share.min.record.lock.duration.ms":  "1000",
	"group.share.max.delivery.count.limit":     fmt.Sprint(deliveryLimit),
	// Followers then serve fetches, which is how the audit reads each replica.
	"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
}

// fleet is the cluster under test. Its first three nodes start as the voters.
type fleet struct {
	box     *sandbox
	cluster *h.Cluster
	nodes   []*node
	admin   *kgo.Client

	mu     sync.Mutex
	voters []*node
}

// node is one process, with its host and its disk. Only one goroutine at a time may start and stop it.
type node struct {
	*h.Node
	host
	fleet *fleet
	disk  *disk // nil if it uses the machine's
	// joining says that the node is to have the controller role, although it is not yet a voter.
	joining bool

	mu       sync.Mutex
	expected *h.Process // the process that should be running, if any
}

type fleetOptions struct {
	nodes    int
	ownDisks bool
	binary   string // empty for the one under test
	settings h.Props
	perNode  func(*node)
}

// withFleet runs use on a new cluster, and ends its context if a node exits unasked.
func (s *sandbox) withFleet(ctx context.Context, options fleetOptions, use func(context.Context, *fleet) error) (err error) {
	f := &fleet{box: s}
	defer func() { err = errors.Join(err, f.close(err == nil)) }()
	if err := f.start(ctx, options); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() {
		for pause(ctx, 250*time.Millisecond) {
			for _, n := range f.nodes {
				if err := n.checkAlive(); err != nil {
					fail(err)
				}
			}
		}
	}()
	if err := use(ctx, f); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

func (f *fleet) start(ctx context.Context, options fleetOptions) (err error) {
	settings := maps.Clone(commonSettings)
	maps.Copy(settings, options.settings)
	maps.Copy(settings, overrides)
	f.cluster, err = h.Launch(h.Options{Broker: h.Weir, Nodes: options.nodes, Props: settings, Dir: f.box.dir, NoStart: true, Place: func(n *h.Node) {
		n.Addr, n.ControllerAddr = net.JoinHostPort(addressOf(n.ID), clientPort), net.JoinHostPort(addressOf(n.ID), controllerPort)
		n.Dir = filepath.Join(f.box.dir, fmt.Sprint("node", n.ID))
		n.LogDirs = []string{filepath.Join(n.Dir, "disk", "data0"), filepath.Join(n.Dir, "disk", "data1")}
	}})
	if err != nil {
		return err
	}
	for _, placed := range f.cluster.Nodes {
		n := &node{Node: placed, fleet: f}
		f.nodes = append(f.nodes, n)
		if n.host, err = f.box.addHost(n.ID); err == nil && options.ownDisks {
			n.disk, err = newDisk(filepath.Join(n.Dir, "disk"))
		}
		if err := errors.Join(err, n.useBinary(options.binary)); err != nil {
			return err
		}
		if options.perNode != nil {
			options.perNode(n)
		}
	}
	f.voters = slices.Clone(f.nodes[:3])
	if f.admin, err = f.client(); err != nil {
		return err
	}
	return errors.Join(eachNode(f.nodes, (*node).spawn), f.awaitHealthy(ctx))
}

// close keeps the nodes' data only after a failure.
func (f *fleet) close(passed bool) (err error) {
	if f.admin != nil {
		f.admin.Close()
	}
	for _, n := range f.nodes {
		if n.disk != nil {
			err = errors.Join(err, n.disk.set(Condition{}))
		}
		if n.Process != nil {
			err = errors.Join(err, n.Kill())
		}
		if n.disk != nil {
			err = errors.Join(err, n.disk.close())
		}
	}
	if f.cluster == nil {
		return err
	}
	if err = errors.Join(err, f.cluster.Close()); err != nil || !passed {
		return err
	}
	for _, n := range f.nodes {
		err = errors.Join(err, os.RemoveAll(filepath.Join(n.Dir, "disk")), os.RemoveAll(filepath.Join(n.Dir, "disk.img")))
	}
	return err
}

// client gives up on a request soon, so that it sends many again.
func (f *fleet) client(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(f.addresses()...), kgo.DialTimeout(time.Second), kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 150 * time.Millisecond }),
		kgo.ProduceRequestTimeout(time.Second), kgo.RequestTimeoutOverhead(1500 * time.Millisecond), kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1), kgo.ProducerLinger(0), kgo.DisableClientMetrics(),
	}, options...)...)
}

func (f *fleet) adminClient() *kadm.Client { return kadm.NewClient(f.admin) }

func (f *fleet) addresses() (addresses []string) {
	for _, n := range f.nodes {
		addresses = append(addresses, n.Addr)
	}
	return addresses
}

func (f *fleet) currentVoters() []*node {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.voters
}

func (f *fleet) setVoters(voters []*node) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.voters = voters
}

// operate runs `weir cluster ARGS` against a voter.
func (n *node) operate(args ...string) (string, error) {
	return h.Output(h.WeirCommand(slices.Concat([]string{"cluster"}, args, []string{"--bootstrap-controller", n.ControllerAddr})...))
}

// awaitHealthy waits until every node serves and every replica is in sync.
func (f *fleet) awaitHealthy(ctx context.Context) error {
	return await(ctx, "a healthy cluster", func(context.Context) error {
		for _, n := range f.nodes {
			if _, err := n.describeHealthy(); err != nil {
				return err
			}
		}
		_, err := f.currentVoters()[0].operate("health", "--strict")
		return err
	})
}

func (n *node) String() string { return fmt.Sprint("node ", n.ID) }

func (n *node) useBinary(binary string) (err error) {
	if binary == "" {
		binary, err = h.WeirBinary()
	}
	n.Command = append(n.prefix(), binary)
	return err
}

// spawn starts the node with the voters as they now are, and does not wait for it.
func (n *node) spawn() error {
	var named, addresses []string
	voters := n.fleet.currentVoters()
	for _, voter := range voters {
		named, addresses = append(named, fmt.Sprint(voter.ID, "@", voter.ControllerAddr)), append(addresses, voter.ControllerAddr)
	}
	maps.Copy(n.Props, h.Props{
		"process.roles": h.BrokerOnly, "listeners": "PLAINTEXT://" + n.Addr,
		"controller.quorum.voters": strings.Join(named, ","), "controller.quorum.bootstrap.servers": "",
	})
	if n.joining || slices.Contains(voters, n) {
		n.Props["process.roles"] = h.Combined
		n.Props["listeners"] += ",CONTROLLER://" + n.ControllerAddr
	}
	if n.joining {
		n.Props["controller.quorum.voters"], n.Props["controller.quorum.bootstrap.servers"] = "", strings.Join(addresses, ",")
	}
	if err := n.Spawn(); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.expected = n.Process
	return nil
}

func (n *node) checkAlive() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.expected == nil || n.expected.Running() {
		return nil
	}
	log := n.Log()
	return fmt.Errorf("%s exited by itself: %w\n%s", n, errors.Join(errors.New("see its log"), n.expected.Wait(h.Patience)), log[max(len(log)-3000, 0):])
}

// excuse lets the node exit from now on. It fails if it already has.
func (n *node) excuse() error {
	err := n.checkAlive()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.expected = nil
	return err
}

func (n *node) kill() error { return inOrder(n.excuse, n.Kill) }

func (n *node) stop() error {
	err := inOrder(n.excuse, n.Stop)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Sys().(syscall.WaitStatus).Signal() == syscall.SIGTERM {
		return nil // The signal came before its handler.
	}
	if err != nil {
		return fmt.Errorf("stopping %s: %w", n, err)
	}
	return nil
}

// eachNode acts on all the nodes at once.
func eachNode(nodes []*node, act func(*node) error) error {
	return h.InParallel(len(nodes), func(i int) error { return act(nodes[i]) })
}
