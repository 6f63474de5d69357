package controller

import (
	"context"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/weirmq/weir/cluster/balancer"
	"github.com/weirmq/weir/cluster/metadata"
)

// balance makes the moves that still apply, and logs how many for each reason.
func (m *machine) balance(moves []balancer.Move) {
	counts := map[balancer.Reason]int{}
	var reasons []balancer.Reason
	for _, move := range moves {
		if m.makeMove(move) {
			if counts[move.Reason]++; counts[move.Reason] == 1 {
				reasons = append(reasons, move.Reason)
			}
		}
	}
	for _, reason := range reasons {
		text := "the balancer moves partitions"
		if reason == balancer.Paused || reason == balancer.Unreachable {
			text = "the balancer cancels moves"
		}
		m.note(zap.InfoLevel, text, zap.Int("partitions", counts[reason]), zap.String("reason", string(reason)))
	}
}

func (m *machine) makeMove(move balancer.Move) bool {
	p := m.draft.Partition(move.Partition)
	switch {
	case p == nil || p.PartitionEpoch != move.PartitionEpoch:
		return false
	case move.Replicas == nil:
		// The old replicas must be able to carry on alone, whatever the topic says of unclean elections.
		return p.Balancing && mayRevert(p) && m.cancelReassignment(move.Partition, p, false) == nil
	case p.Reassigning() || len(m.available(p, without(move.Replicas, p.Replicas...))) < len(without(move.Replicas, p.Replicas...)):
		return false
	}
	p = m.update(move.Partition, func(p *metadata.Partition) {
		startReassignment(p, move.Replicas)
		p.Balancing = p.Reassigning()
	})
	if move.Reason == balancer.Leaders && m.config().AutoLeaderRebalanceEnable {
		m.electPreferred(move.Partition, p)
	}
	return true
}

// drained returns the brokers that should get no new replicas.
func (m *machine) drained() []int32 { return m.config().Balancing().Drained }

// balancing holds the balancer of a node's present time as the controller.
type balancing struct {
	mu       sync.Mutex
	reign    *reign
	balancer *balancer.Balancer
}

func (b *balancing) with(r *reign, use func(*balancer.Balancer)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reign != r {
		b.reign, b.balancer = r, balancer.New()
	}
	use(b.balancer)
}

// DescribeBalance asks the controller, which alone knows the brokers' disks. The answer shows all that image does.
func (c *Client) DescribeBalance(ctx context.Context, image *metadata.Image) (*balancer.Status, error) {
	rep, err := c.call(ctx, request{DescribeBalance: new(image.Revision)})
	return rep.Balance, err
}

func (n *Node) describeBalance(ctx context.Context, r *reign, revision int64) (rep reply) {
	image, err := n.opts.Images.Wait(ctx, revision)
	if err != nil {
		return reply{Err: errNotController}
	}
	cfg := n.opts.Config.WithDynamic(image.BrokerConfigs(none), nil)
	n.balancing.with(r, func(b *balancer.Balancer) { rep.Balance = new(b.Describe(image, cfg)) })
	return rep
}

// keepBalance reports this broker's load, and on the controller plans moves. It plans beside the
// deciding goroutine, so that a large cluster's plan delays no election.
func (n *Node) keepBalance(ctx context.Context) error {
	const planPeriod = 250 * time.Millisecond
	var reportedAt time.Time
	var reportedTo metadata.Election
	var dynamic map[string]string
	cfg := n.opts.Config
	interval := cfg.Balancing().Interval
	for {
		image, err := n.awaitSecondBroker(ctx)
		if err != nil {
			return err
		}
		if latest := image.BrokerConfigs(none); !maps.Equal(latest, dynamic) {
			dynamic, cfg = latest, n.opts.Config.WithDynamic(latest, nil)
			interval = cfg.Balancing().Interval
		}
		now := n.clock.Now()
		if n.opts.Load != nil && (now.Sub(reportedAt) >= interval || image.Election != reportedTo) {
			reportedAt, reportedTo = now, image.Election
			n.tell(ctx, request{Load: n.opts.Load()})
		}
		if r := n.reign.Load(); r != nil {
			var moves []balancer.Move
			n.balancing.with(r, func(b *balancer.Balancer) { moves = b.Plan(image, cfg, now) })
			if len(moves) > 0 {
				n.tell(ctx, request{Balance: moves})
			}
		}
		if err := n.clock.Pause(ctx, min(planPeriod, interval), nil); err != nil {
			return err
		}
	}
}

// awaitSecondBroker costs a lone node nothing.
func (n *Node) awaitSecondBroker(ctx context.Context) (image *metadata.Image, err error) {
	for image = n.opts.Images.Image(); err == nil && len(image.Brokers) < 2; {
		image, err = n.opts.Images.Wait(ctx, image.Revision+1)
	}
	return image, err
}

// tell makes a request that the next round makes again if it fails.
func (n *Node) tell(ctx context.Context, req request) {
	ctx, cancel := n.clock.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if _, err := n.Client().change(ctx, req); err != nil {
		n.log.Debug("the controller did not take a report or the balancer's moves", zap.Error(err))
	}
}
