package controller

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/cluster/balancer"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

const (
	storeTimeout = 5 * time.Second
	retryPause   = 25 * time.Millisecond
)

// Transport carries a request to the Handle method of the node at an address.
type Transport interface {
	Call(ctx context.Context, address string, request []byte) (reply []byte, err error)
}

// Images is a node's view of the store.
type Images interface {
	Image() *metadata.Image
	// Wait returns the image once it has reached revision.
	Wait(ctx context.Context, revision int64) (*metadata.Image, error)
	// Sync returns an image that shows every write made before the call.
	Sync(ctx context.Context) (*metadata.Image, error)
}

// Local is what the controller needs to know about a broker's logs.
type Local interface {
	LogEnds([]protocol.PartitionID) []LogEnd
	Offline() []protocol.PartitionID
	Stalled() bool
	// Slow is called once every heartbeat.
	Slow() bool
	Full() bool
}

// Options configures a Node.
type Options struct {
	Config    *config.Broker
	Logger    *zap.Logger
	Store     metadata.Store
	Transport Transport // nil on a lone node
	Images    Images
	Address   string // where peers reach Handle; empty on a lone or broker-only node
	CanLead   bool
	// ClusterID is the cluster that this node belongs to, or empty if it has joined none.
	ClusterID string
	Broker    *BrokerOptions // nil on a node that is only a controller
	// Features gives the highest level of each format that this binary has, beyond this package's own.
	Features  map[string]int16
	Load      func() *balancer.Report // nil on a node that is only a controller
	Scheduler Scheduler               // nil in a real process
}

// BrokerOptions describes a node that hosts partitions.
type BrokerOptions struct {
	Endpoints []metadata.Endpoint
	DirIDs    []protocol.UUID
	// LostUnsynced says that the last stop may have lost records that the broker had acknowledged.
	LostUnsynced bool
	// DirFailed says that a log directory could not be used at start-up.
	DirFailed bool
	Local     Local
}

// Node is one process's part in controlling the cluster: it registers, sends heartbeats, stands by,
// and at times is the controller.
type Node struct {
	opts          Options
	log           *zap.Logger
	clock         Scheduler
	timing        timing
	incarnation   protocol.UUID
	ready         chan struct{}
	doubt         chan struct{} // wakes the standby
	inspect       atomic.Pointer[inspection]
	asked         chan struct{}         // signals that inspect is set
	reign         atomic.Pointer[reign] // set while this node is the controller
	retired       atomic.Bool           // set by Drain: never be the controller again
	behind        atomic.Bool           // the image has stopped following the store
	balancing     balancing
	storeWarning  rate.Sometimes
	changes       changeCounts
	healthReports int64 // used only by stayRegistered

	mu      sync.Mutex
	target  target
	standby standby
}

// target is the controller as this node knows it.
type target struct {
	metadata.Election
	readAt   int64
	replaced context.Context // ends when another process has the key
	replace  context.CancelFunc
}

// New returns a node that does nothing until Run.
func New(opts Options) *Node {
	n := &Node{
		opts: opts, log: opts.Logger, timing: timingOf(opts.Config), clock: cmp.Or[Scheduler](opts.Scheduler, goroutines{}),
		ready: make(chan struct{}), doubt: make(chan struct{}, 1), asked: make(chan struct{}, 1),
	}
	n.incarnation = n.newID()
	n.standby.timing, n.storeWarning.Interval = n.timing, 10*time.Second
	n.target.Node, n.target.readAt = none, none
	n.target.replaced, n.target.replace = context.WithCancel(context.Background())
	return n
}

// Run works until ctx ends and returns nil, or until the node cannot stay in the cluster.
func (n *Node) Run(ctx context.Context) error {
	image := n.opts.Images.Image()
	if err := checkClusterID(n.id(), n.opts.ClusterID, image.ClusterID); err != nil {
		return err
	}
	n.observe(image.Election, image.Revision)
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var joins []func()
	for _, loop := range []func(context.Context) error{n.followElection, n.sendHeartbeats, n.standBy, n.stayRegistered, n.keepBalance} {
		joins = append(joins, n.start(func() {
			if err := loop(running); err != nil {
				stop(err)
			}
		}))
	}
	for _, join := range joins {
		join()
	}
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

// Ready is closed once the node is registered and its image shows that.
func (n *Node) Ready() <-chan struct{} { return n.ready }

// Client returns the way to reach the controller, wherever it is.
func (n *Node) Client() *Client { return &Client{node: n} }

func (n *Node) id() int32 { return n.opts.Config.NodeID }

// BrokerEpoch returns this process's epoch in image, or -1 if it is not registered there.
func (n *Node) BrokerEpoch(image *metadata.Image) int64 {
	if broker := image.Brokers[n.id()]; broker != nil && broker.Incarnation == n.incarnation {
		return broker.Epoch
	}
	return none
}

func (n *Node) member() Member { return Member{n.id(), n.BrokerEpoch(n.opts.Images.Image())} }

// Handle answers a request from another node.
func (n *Node) Handle(ctx context.Context, data []byte) []byte {
	var req request
	if err := decode(data, &req); err != nil {
		return encode(reply{Err: toWire(protocol.Errorf(kerr.InvalidRequest, "%v", err))})
	}
	return encode(n.serve(ctx, req))
}

func (n *Node) serve(ctx context.Context, req request) reply {
	r := n.reign.Load()
	switch {
	case r == nil:
		return reply{Err: errNotController}
	case req.Heartbeat != nil:
		return r.heartbeat(*req.Heartbeat)
	case req.Load != nil:
		n.balancing.with(r, func(b *balancer.Balancer) { b.Observe(req.Load, n.opts.Images.Image(), n.clock.Now()) })
		return reply{}
	case req.DescribeBalance != nil:
		return n.describeBalance(ctx, r, *req.DescribeBalance)
	default:
		return r.submit(ctx, req)
	}
}

// Disconnected says that a connection from node broke. Unless it is heard again soon, it is fenced.
func (n *Node) Disconnected(node int32) {
	if r := n.reign.Load(); r != nil {
		r.suspect(node)
	}
}

// Drain hands this node's leaderships and ISR places to others, and then the election key.
func (n *Node) Drain(ctx context.Context) error {
	var err error
	if member := n.member(); member.BrokerEpoch != none && n.opts.Config.ControlledShutdownEnable {
		_, err = n.Client().change(ctx, request{ShutDown: &member})
	}
	if !n.hasSuccessor() {
		return err
	}
	n.retired.Store(true)
	if r := n.reign.Load(); r != nil {
		async.Wake(r.wake)
		return errors.Join(err, n.clock.Pause(ctx, Forever, r.ended))
	}
	return err
}

// hasSuccessor reports whether another node that could be the controller may be running.
func (n *Node) hasSuccessor() bool {
	image := n.opts.Images.Image()
	for id, node := range image.Nodes {
		if broker := image.Brokers[id]; id != n.id() && node.Address != "" && (broker == nil || !broker.Fenced) {
			return true
		}
	}
	return false
}
