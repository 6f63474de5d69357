package txn

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/protocol"
)

const (
	// sendersPerNode lets markers pass a request that waits on one slow partition.
	sendersPerNode = 4
	// fullRequest is the number of partitions past which markers do not share a request. A broker
	// closes the connection on one that lists too many.
	fullRequest = 5000
	// MarkerTimeout is how long a leader waits for a marker to be replicated.
	MarkerTimeout = 5 * time.Second
	sendTimeout   = MarkerTimeout + 2*time.Second

	// unknownTopic is the route of partitions that this node's metadata does not have.
	unknownTopic = -2
)

// Cluster is how markers reach partitions.
type Cluster interface {
	// Self returns this node's ID.
	Self() int32
	// Leader returns a partition's leader, or -1, by this node's metadata.
	Leader(protocol.TopicPartition) (node int32, exists bool)
	// Sync brings this node's metadata up to date.
	Sync(context.Context) error
	// WriteLocal appends a marker to a partition led here, and calls done once it is replicated. It does not block.
	WriteLocal(marker Marker, partition protocol.TopicPartition, done func(error))
	// WriteRemote has another node do the same. It returns one result for each partition of each marker, in order.
	WriteRemote(ctx context.Context, node int32, markers []Marker) ([]error, error)
}

// courier takes markers to their partitions' leaders. Those for one node that arrive while its senders
// are busy share a request. It tries once: the machine decides when to try again.
type courier struct {
	cluster Cluster
	logger  *zap.Logger
	ctx     context.Context
	cancel  context.CancelFunc
	senders sync.WaitGroup

	mu sync.Mutex
	// routes holds at most one parcel for each node and ending transaction.
	routes map[int32]*route
}

type route struct {
	queue   []parcel
	senders int
}

// parcel is the share of a delivery that goes to one node.
type parcel struct {
	marker   Marker
	delivery *delivery
}

// delivery collects the results for one marker.
type delivery struct {
	report func(failed []protocol.TopicPartition)

	mu      sync.Mutex
	pending int
	failed  []protocol.TopicPartition
}

// newCourier returns an idle courier.
func newCourier(cluster Cluster, logger *zap.Logger) *courier {
	ctx, cancel := context.WithCancel(context.Background())
	return &courier{cluster: cluster, logger: logger, ctx: ctx, cancel: cancel, routes: map[int32]*route{}}
}

// Close abandons the deliveries under way and waits for the senders.
func (c *courier) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.senders.Wait()
}

// Deliver sends a marker to its partitions, of which there is at least one, and reports those that
// still lack it. It does not block.
func (c *courier) Deliver(marker Marker, report func(failed []protocol.TopicPartition)) {
	d := &delivery{report: report, pending: len(marker.Partitions)}
	remote := map[int32][]protocol.TopicPartition{}
	for _, partition := range marker.Partitions {
		switch node, exists := c.cluster.Leader(partition); {
		case !exists:
			remote[unknownTopic] = append(remote[unknownTopic], partition)
		case node == none:
			c.settle(d, partition, kerr.LeaderNotAvailable)
		case node == c.cluster.Self():
			c.cluster.WriteLocal(marker, partition, func(err error) { c.settle(d, partition, err) })
		default:
			remote[node] = append(remote[node], partition)
		}
	}
	for _, node := range slices.Sorted(maps.Keys(remote)) {
		share := marker
		share.Partitions = remote[node]
		c.enqueue(node, parcel{share, d})
	}
}

// Delivered reports whether a partition that answered a marker with err needs it no more. One that
// has seen a later epoch has nothing open from this one.
func Delivered(err error) bool { return err == nil || errors.Is(err, kerr.InvalidProducerEpoch) }

func (c *courier) settle(d *delivery, partition protocol.TopicPartition, err error) {
	failed := !Delivered(err)
	if failed {
		c.logger.Debug("marker not written", zap.Stringer("partition", partition), zap.Error(err))
	}
	d.mu.Lock()
	if failed {
		d.failed = append(d.failed, partition)
	}
	d.pending--
	last := d.pending == 0
	d.mu.Unlock()
	if last {
		d.report(d.failed)
	}
}

func (c *courier) enqueue(node int32, p parcel) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return
	}
	r := c.routes[node]
	if r == nil {
		r = &route{}
		c.routes[node] = r
	}
	r.queue = append(r.queue, p)
	if r.senders < sendersPerNode {
		r.senders++
		c.senders.Go(func() {
			for parcels := c.next(r); len(parcels) > 0; parcels = c.next(r) {
				c.send(node, parcels)
			}
		})
	}
}

// next takes a request's worth of parcels. A sender that gets none has retired.
func (c *courier) next(r *route) []parcel {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := 0
	for partitions := 0; n < len(r.queue); n++ {
		if partitions += len(r.queue[n].marker.Partitions); n > 0 && partitions > fullRequest {
			break
		}
	}
	if n == 0 {
		r.senders--
	}
	parcels := slices.Clone(r.queue[:n])
	r.queue = slices.Delete(r.queue, 0, n)
	return parcels
}

func (c *courier) send(node int32, parcels []parcel) {
	ctx, cancel := context.WithTimeout(c.ctx, sendTimeout)
	defer cancel()
	markers := make([]Marker, len(parcels))
	for i, p := range parcels {
		markers[i] = p.marker
	}
	var results []error
	var requestErr error
	if node == unknownTopic {
		results, requestErr = c.confirmDeleted(ctx, markers)
	} else {
		results, requestErr = c.cluster.WriteRemote(ctx, node, markers)
	}
	for _, p := range parcels {
		for _, partition := range p.marker.Partitions {
			err := requestErr
			if err == nil {
				err, results = results[0], results[1:]
			}
			c.settle(p.delivery, partition, err)
		}
	}
}

// confirmDeleted excuses the partitions of deleted topics from their marker. Metadata that merely lags
// must not: the transaction would stay open on them for good.
func (c *courier) confirmDeleted(ctx context.Context, markers []Marker) (results []error, err error) {
	if err := c.cluster.Sync(ctx); err != nil {
		return nil, err
	}
	for _, marker := range markers {
		for _, partition := range marker.Partitions {
			var result error
			if _, exists := c.cluster.Leader(partition); exists {
				result = kerr.NotLeaderForPartition
			}
			results = append(results, result)
		}
	}
	return results, nil
}
