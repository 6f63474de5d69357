package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/protocol"
)

// maxImageStall is how long a broker's image may stand still behind the controller's before the
// broker gives up its leaderships, since it would not learn of changes to them.
const maxImageStall = 15 * time.Second

// inspection is the controller's request for log ends, as of a revision.
type inspection struct {
	partitions []protocol.PartitionID
	revision   int64
}

// sendHeartbeats waits for nothing but the controller: not the store, the disks or the image.
func (n *Node) sendHeartbeats(ctx context.Context) error {
	req := request{Heartbeat: &heartbeat{Node: n.id(), Incarnation: n.incarnation}}
	progressAt, seen := n.clock.Now(), int64(none)
	for {
		to, began := n.currentTarget(), n.clock.Now()
		beat, cancel := n.clock.WithTimeout(ctx, n.timing.beatTimeout())
		rep, err := n.exchange(beat, to, req)
		result, wait := answered, n.timing.interval
		switch {
		case err != nil && beat.Err() != nil:
			result, wait = unanswered, 0
		case err != nil:
			result, wait = broken, retryPause
		case rep.Err != nil:
			result, wait = unanswered, retryPause
		case rep.StoreDown:
			result = storeDown
		}
		cancel()
		n.recordHeartbeat(to, result, n.clock.Now().Sub(began)+wait)
		if len(rep.Inspect) > 0 {
			n.inspect.Store(&inspection{rep.Inspect, rep.Revision})
			async.Wake(n.asked)
		}
		if revision := n.opts.Images.Image().Revision; revision != seen || revision >= rep.Revision {
			progressAt, seen = began, revision
		}
		n.behind.Store(began.Sub(progressAt) > maxImageStall)
		if err := n.clock.Pause(ctx, wait, to.replaced.Done()); err != nil {
			return err
		}
	}
}

func (n *Node) recordHeartbeat(to target, result outcome, took time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if to.Election == n.target.Election {
		n.standby.record(result, took)
	}
	if result != answered {
		async.Wake(n.doubt)
	}
}

// stayRegistered registers the node, and then keeps the controller informed about its logs.
func (n *Node) stayRegistered(ctx context.Context) error {
	registered, err := n.register(ctx)
	if err != nil {
		return err
	}
	close(n.ready)
	if n.opts.Broker == nil {
		return nil
	}
	told := &health{Offline: registered.Offline}
	for {
		if err := n.clock.Pause(ctx, n.timing.interval, n.asked); err != nil {
			return err
		}
		if err := n.checkRegistration(); err != nil {
			return err
		}
		told = n.reportHealth(ctx, told)
		if asked := n.inspect.Swap(nil); asked != nil {
			if err := n.reportLogEnds(ctx, *asked); err != nil {
				n.log.Debug("log ends not reported; the controller will ask again", zap.Error(err))
			}
		}
	}
}

func (n *Node) register(ctx context.Context) (*registration, error) {
	image, err := n.opts.Images.Sync(ctx)
	for err != nil && n.clock.Pause(ctx, n.timing.interval, nil) == nil {
		image, err = n.opts.Images.Sync(ctx)
	}
	for err == nil && image.ClusterID == "" {
		image, err = n.opts.Images.Wait(ctx, image.Revision+1)
	}
	if err != nil {
		return nil, err
	}
	if err := checkClusterID(n.id(), n.opts.ClusterID, image.ClusterID); err != nil {
		return nil, err
	}
	// A dead process with this ID is fenced within a session, or a few if the controller changes.
	r := n.registration(image)
	for waited := time.Duration(0); ; waited += n.timing.interval {
		_, err := n.Client().change(ctx, request{Register: r})
		if !errors.Is(err, kerr.DuplicateBrokerRegistration) || waited > 4*n.timing.session {
			return r, err
		}
		if err := n.clock.Pause(ctx, n.timing.interval, nil); err != nil {
			return nil, err
		}
	}
}

func (n *Node) registration(image *metadata.Image) *registration {
	features := map[string]int16{"metadata": metadata.Format, "controller": messageFormat, mirrorFeature: 0}
	maps.Copy(features, n.opts.Features)
	r := &registration{ClusterID: image.ClusterID, Node: metadata.Node{ID: n.id(), Address: n.opts.Address, Features: features}}
	broker := n.opts.Broker
	if broker == nil {
		return r
	}
	r.Broker = &metadata.Broker{
		ID: n.id(), Incarnation: n.incarnation, Rack: n.opts.Config.BrokerRack,
		Endpoints: broker.Endpoints, DirIDs: broker.DirIDs, MinISR: staticMinISR(n.opts.Config),
		MaxReplicas: n.opts.Config.MemoryShares().Replicas,
	}
	r.LostUnsynced, r.DirFailed, r.Offline = broker.LostUnsynced, broker.DirFailed, n.offline()
	var assigned []protocol.PartitionID
	for topic := range image.Topics() {
		for i, p := range topic.Partitions {
			if slices.Contains(p.Replicas, n.id()) {
				assigned = append(assigned, protocol.PartitionID{Topic: topic.ID, Index: int32(i)})
			}
		}
	}
	for _, end := range broker.Local.LogEnds(assigned) {
		if !end.Present {
			r.Missing = append(r.Missing, end.Partition)
		}
	}
	return r
}

func (n *Node) offline() []protocol.PartitionID {
	return slices.SortedFunc(slices.Values(n.opts.Broker.Local.Offline()), protocol.PartitionID.Compare)
}

func (n *Node) checkRegistration() error {
	switch broker := n.opts.Images.Image().Brokers[n.id()]; {
	case broker == nil:
		return fmt.Errorf("node %d was unregistered from the cluster; start it again to rejoin", n.id())
	case broker.Incarnation != n.incarnation:
		return fmt.Errorf("another process, at %s, has registered with node.id %d; give each node its own node.id", describeEndpoint(broker), n.id())
	}
	return nil
}

// reportHealth returns what the controller now knows, or nil if that is uncertain.
func (n *Node) reportHealth(ctx context.Context, told *health) *health {
	local := n.opts.Broker.Local
	full := local.Full()
	now := &health{Member: n.member(), Stalled: local.Stalled() || n.behind.Load(), Slow: local.Slow() || full, Full: full, Offline: n.offline()}
	if told != nil && told.Stalled == now.Stalled && told.Slow == now.Slow && told.Full == now.Full && slices.Equal(told.Offline, now.Offline) {
		return told
	}
	n.healthReports++
	now.Number = n.healthReports
	ctx, cancel := n.clock.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if _, err := n.Client().call(ctx, request{Health: now}); err != nil {
		n.log.Warn("cannot tell the controller about this broker's disks; trying again", zap.Error(err))
		return nil
	}
	return now
}

// reportLogEnds reads the logs only once this broker knows that they have no leader, and so stand still.
func (n *Node) reportLogEnds(ctx context.Context, asked inspection) error {
	ctx, cancel := n.clock.WithTimeout(ctx, storeTimeout)
	defer cancel()
	image, err := n.opts.Images.Wait(ctx, asked.revision)
	if err != nil {
		return err
	}
	report := newLogEndsReport(n.member(), image, n.opts.Broker.Local.LogEnds(asked.partitions))
	if len(report.Ends) > 0 {
		_, err = n.Client().call(ctx, request{LogEnds: report})
	}
	return err
}

func newLogEndsReport(broker Member, image *metadata.Image, ends []LogEnd) *logEndsReport {
	report := &logEndsReport{Member: broker}
	for _, end := range ends {
		if p := image.Partition(end.Partition); p != nil && p.Leader == none {
			report.Ends = append(report.Ends, inspectedLog{end, p.LeaderEpoch})
		}
	}
	return report
}
