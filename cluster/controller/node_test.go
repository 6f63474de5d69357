package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// testCluster runs whole nodes against one memory store, on the fake clock of package synctest.
type testCluster struct {
	t         *testing.T
	store     *metadata.MemoryStore
	storeDown atomic.Bool
	loseReply atomic.Int32 // commits whose answer is to be lost

	mu    sync.Mutex
	nodes map[int32]*testNode
}

// testNode is a node with its view of the store, the network and its logs.
type testNode struct {
	*Node
	cluster        *testCluster
	cancel         context.CancelFunc
	stopped        chan struct{}
	err            error
	frozen, cutOff atomic.Bool
	stalled        atomic.Bool
}

func inCluster(t *testing.T, size int32, test func(*testCluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &testCluster{t: t, store: metadata.NewMemoryStore(), nodes: map[int32]*testNode{}}
		for id := range size {
			c.start(id + 1)
		}
		if _, err := c.nodes[1].Client().CreateTopics(t.Context(), []NewTopic{{Name: "t", Partitions: 6, ReplicationFactor: int16(size)}}, false); err != nil {
			t.Fatal(err)
		}
		test(c)
	})
}

func (c *testCluster) spawn(id int32, change func(*Options)) *testNode {
	n := &testNode{cluster: c, stopped: make(chan struct{})}
	opts := Options{
		Config: testConfig(c.t, fmt.Sprint("node.id=", id)), Logger: zap.NewNop(), Store: n, Transport: n, Images: n,
		Address: fmt.Sprint(id), CanLead: true, Broker: &BrokerOptions{DirIDs: []protocol.UUID{{byte(id)}}, Local: n},
	}
	change(&opts)
	n.Node = New(opts)
	ctx, cancel := context.WithCancel(c.t.Context())
	n.cancel = cancel
	go func() {
		n.err = n.Run(ctx)
		close(n.stopped)
	}()
	return n
}

func (c *testCluster) start(id int32, changes ...func(*Options)) *testNode {
	c.mu.Lock()
	n := c.spawn(id, func(opts *Options) {
		for _, change := range changes {
			change(opts)
		}
	})
	c.nodes[id] = n
	c.mu.Unlock()
	select {
	case <-n.Ready():
	case <-n.stopped:
		c.t.Fatal(n.err)
	}
	return n
}

func (c *testCluster) kill(id int32) {
	c.nodes[id].cancel()
	<-c.nodes[id].stopped
	for _, n := range c.nodes {
		n.Disconnected(id)
	}
}

func (c *testCluster) image() *metadata.Image {
	image, err := metadata.Load(context.Background(), c.store)
	if err != nil {
		panic(err)
	}
	return image
}

func (c *testCluster) leaders() (leaders []int32) {
	for _, p := range c.image().Topic("t").Partitions {
		leaders = append(leaders, p.Leader)
	}
	return leaders
}

// within fails unless condition holds after at most limit on the fake clock.
func (c *testCluster) within(limit time.Duration, condition func() bool) {
	c.t.Helper()
	for end := time.Now().Add(limit); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			c.t.Fatalf("not within %v: controller %d, leaders %v", limit, c.image().Controller, c.leaders())
		}
	}
}

func (c *testCluster) leadsNothing(id int32) func() bool {
	return func() bool { return !slices.Contains(c.leaders(), id) && !slices.Contains(c.leaders(), none) }
}

func (n *testNode) reachStore(ctx context.Context) error {
	for n.frozen.Load() || n.cutOff.Load() || n.cluster.storeDown.Load() {
		if err := (goroutines{}).Pause(ctx, 50*time.Millisecond, nil); err != nil {
			return err
		}
	}
	return nil
}

func (n *testNode) Get(ctx context.Context, prefix string) ([]metadata.KeyValue, int64, error) {
	if err := n.reachStore(ctx); err != nil {
		return nil, 0, err
	}
	return n.cluster.store.Get(ctx, prefix)
}

func (n *testNode) Commit(ctx context.Context, txn metadata.Txn) (int64, error) {
	if err := n.reachStore(ctx); err != nil {
		return 0, err
	}
	revision, err := n.cluster.store.Commit(ctx, txn)
	if n.cluster.loseReply.Load() > 0 && n.cluster.loseReply.Add(-1) >= 0 {
		return 0, errors.New("the answer was lost")
	}
	return revision, err
}

func (n *testNode) Watch(ctx context.Context, after int64, each func([]metadata.KeyValue, int64) error) error {
	return n.cluster.store.Watch(ctx, after, each)
}

func (n *testNode) Image() *metadata.Image { return n.cluster.image() }

func (n *testNode) Sync(ctx context.Context) (*metadata.Image, error) {
	return n.Image(), n.reachStore(ctx)
}

func (n *testNode) Wait(ctx context.Context, revision int64) (*metadata.Image, error) {
	reached := errors.New("reached")
	if err := n.Watch(ctx, revision-1, func([]metadata.KeyValue, int64) error { return reached }); !errors.Is(err, reached) {
		return nil, err
	}
	return n.Sync(ctx)
}

func (n *testNode) Call(ctx context.Context, address string, request []byte) ([]byte, error) {
	id, err := strconv.Atoi(address)
	if err != nil {
		return nil, err
	}
	n.cluster.mu.Lock()
	peer := n.cluster.nodes[int32(id)]
	n.cluster.mu.Unlock()
	select {
	case <-peer.stopped:
		return nil, errors.New("connection refused")
	default:
	}
	if n.frozen.Load() || peer.frozen.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return peer.Handle(ctx, request), nil
}

// LogEnds gives nodes with higher IDs longer logs.
func (n *testNode) LogEnds(partitions []protocol.PartitionID) (ends []LogEnd) {
	for _, partition := range partitions {
		ends = append(ends, LogEnd{Partition: partition, Present: true, End: int64(n.id())})
	}
	return ends
}

func (n *testNode) Offline() []protocol.PartitionID { return nil }
func (n *testNode) Stalled() bool                   { return n.stalled.Load() }
func (*testNode) Slow() bool                        { return false }
func (*testNode) Full() bool                        { return false }

func TestLoneNodeStartsAndRestartsWithoutWaiting(t *testing.T) {
	inCluster(t, 1, func(c *testCluster) {
		began := time.Now()
		c.kill(1)
		n := c.start(1)
		p := c.image().Topic("t").Partitions[0]
		if waited := time.Since(began); waited > 10*time.Millisecond || p.LeaderEpoch != 1 || p.LeaderBrokerEpoch != n.BrokerEpoch(c.image()) {
			c.t.Fatalf("after %v: %+v", waited, p)
		}
	})
}

func TestFailover(t *testing.T) {
	for name, victim := range map[string]int32{"controller": 1, "other": 2} {
		t.Run("kill "+name, func(t *testing.T) {
			inCluster(t, 3, func(c *testCluster) {
				c.kill(victim)
				c.within(750*time.Millisecond, c.leadsNothing(victim))
			})
		})
		t.Run("freeze "+name, func(t *testing.T) {
			inCluster(t, 3, func(c *testCluster) {
				c.nodes[victim].frozen.Store(true)
				c.within(2250*time.Millisecond, c.leadsNothing(victim))
				successor := c.image().Election
				time.Sleep(5 * time.Second)
				c.nodes[victim].frozen.Store(false)
				c.within(time.Second, func() bool { return !c.image().Brokers[victim].Fenced })
				if time.Sleep(5 * time.Second); c.image().Election != successor {
					c.t.Fatal("the thawed node took the election key")
				}
			})
		})
		t.Run("drain "+name, func(t *testing.T) {
			inCluster(t, 3, func(c *testCluster) {
				if err := c.nodes[victim].Drain(c.t.Context()); err != nil {
					c.t.Fatal(err)
				}
				c.within(0, c.leadsNothing(victim))
				c.within(20*time.Millisecond, func() bool { return !slices.Contains(ids(none, victim), c.image().Controller) })
			})
		})
	}
}

func TestStoreOutageMovesNoLeader(t *testing.T) {
	inCluster(t, 3, func(c *testCluster) {
		before := c.image()
		c.storeDown.Store(true)
		ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
		defer cancel()
		if _, _, err := c.nodes[2].Client().AllocateProducerIDs(ctx); protocol.CodeOf(err) != kerr.RequestTimedOut.Code {
			c.t.Fatal(err)
		}
		c.storeDown.Store(false)
		time.Sleep(10 * time.Second)
		after := c.image()
		if after.Controller != before.Controller || !slices.EqualFunc(after.Topic("t").Partitions, before.Topic("t").Partitions, (*metadata.Partition).Equal) {
			c.t.Fatalf("controller %d, leaders %v", after.Controller, c.leaders())
		}
	})
}

func TestRequestsOutliveAControllerCutOffFromTheStore(t *testing.T) {
	inCluster(t, 3, func(c *testCluster) {
		c.nodes[1].cutOff.Store(true)
		ctx, cancel := context.WithTimeout(c.t.Context(), 30*time.Second)
		defer cancel()
		if _, _, err := c.nodes[2].Client().AllocateProducerIDs(ctx); err != nil {
			c.t.Fatal(err)
		}
	})
}

func TestWriteThatCommittedButTimedOutIsNotAnError(t *testing.T) {
	inCluster(t, 3, func(c *testCluster) {
		c.loseReply.Store(2) // The write, and the controller's first try at taking its key anew.
		created, err := c.nodes[2].Client().CreateTopics(c.t.Context(), []NewTopic{{Name: "once", Partitions: none, ReplicationFactor: 1}}, false)
		if err != nil || created[0].Err != nil || created[0].ID != c.image().Topic("once").ID || c.image().Controller != 1 {
			c.t.Fatal(created, err)
		}
	})
}

func TestSoleSurvivorLeadsAfterYieldingOnce(t *testing.T) {
	inCluster(t, 3, func(c *testCluster) {
		c.kill(2)
		c.kill(3)
		c.within(time.Second, func() bool { return c.image().Controller == none })
		if image := c.image(); image.Brokers[2].Fenced || image.Brokers[3].Fenced {
			c.t.Fatal("fenced before yielding")
		}
		c.within(5*time.Second, func() bool { return slices.Equal(c.leaders(), slices.Repeat(ids(1), 6)) })
	})
}

func TestLogsAreComparedAfterAPowerCutWithoutSync(t *testing.T) {
	inCluster(t, 3, func(c *testCluster) {
		for _, n := range c.nodes {
			n.cancel()
		}
		synctest.Wait()
		for id := range int32(3) {
			c.start(id+1, func(opts *Options) { opts.Broker.LostUnsynced = true })
		}
		c.within(time.Second, func() bool { return slices.Equal(c.leaders(), slices.Repeat(ids(3), 6)) })
	})
}

func TestHungDiskIsReportedWhileHeartbeatsFlow(t *testing.T) {
	inCluster(t, 3, func(c *testCluster) {
		c.nodes[1].stalled.Store(true)
		c.within(time.Second, c.leadsNothing(1))
	})
}

func TestNodeThatCannotBelongStopsAndSaysWhy(t *testing.T) {
	inCluster(t, 3, func(c *testCluster) {
		twin := c.spawn(1, func(opts *Options) { opts.Address, opts.Broker.DirIDs = "twin", []protocol.UUID{{9}} })
		stranger := c.spawn(4, func(opts *Options) { opts.ClusterID = "another" })
		if err := c.nodes[1].Client().UnregisterBroker(c.t.Context(), 3); err != nil {
			c.t.Fatal(err)
		}
		for n, want := range map[*testNode]string{twin: "node.id 1 is in use", stranger: `belongs to cluster "another"`, c.nodes[3]: "was unregistered"} {
			if <-n.stopped; n.err == nil || !strings.Contains(n.err.Error(), want) {
				c.t.Errorf("got %v, want %q", n.err, want)
			}
		}
	})
}
