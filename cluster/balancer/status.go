package balancer

import (
	"slices"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
)

// Obstacle is why a replica stays where it is.
type Obstacle string

// The obstacles.
const (
	Pinned      Obstacle = "placed by a user"
	Leaderless  Obstacle = "without a leader"
	Reassigning Obstacle = "being reassigned"
	NoBroker    Obstacle = "already on every other live broker"
	NoRoom      Obstacle = "no other broker has the disk room"
	NoMemory    Obstacle = "no other broker has the memory"
)

func obstacle(policy string, p *metadata.Partition) Obstacle {
	switch {
	case p.Reassigning():
		return Reassigning
	case policy == config.BalanceNone || policy == config.BalanceAutomatic && !p.Automatic:
		return Pinned
	case p.Leader == metadata.None:
		return Leaderless
	}
	return ""
}

// StatusTag on a ListPartitionReassignments request asks for a Status, which comes as JSON under the same tag.
const StatusTag = 10_000

// Status is what an operator sees of the balancer.
type Status struct {
	Enabled bool           `json:"enabled"`
	Brokers []BrokerStatus `json:"brokers"`
}

// BrokerStatus counts a broker's replicas. Leaders counts those that are preferred as leader.
type BrokerStatus struct {
	ID       int32  `json:"id"`
	Rack     string `json:"rack,omitempty"`
	Up       bool   `json:"up"`
	Drained  bool   `json:"drained"`
	Replicas int    `json:"replicas"`
	Leaders  int    `json:"leaders"`
	Arriving int    `json:"arriving"`
	Leaving  int    `json:"leaving"`
	Pinned   int    `json:"pinned"`
	// Stuck lists the topics with replicas that cannot leave a broker which is drained or down.
	Stuck []Stuck `json:"stuck,omitempty"`
}

// Stuck is one topic's replicas on a broker that meet the same obstacle.
type Stuck struct {
	Topic    string   `json:"topic"`
	Replicas int      `json:"replicas"`
	Obstacle Obstacle `json:"obstacle"`
}

// Describe takes every disk to have room, until its broker has reported.
func (b *Balancer) Describe(image *metadata.Image, cfg *config.Broker) Status {
	c := newCluster(image, cfg, &b.loads, 0)
	status, index := Status{Enabled: cfg.Balancing().Enable, Brokers: make([]BrokerStatus, len(c.brokers))}, map[int32]*BrokerStatus{}
	for i, broker := range c.brokers {
		status.Brokers[i] = BrokerStatus{ID: broker.id, Rack: broker.rack, Up: broker.up, Drained: broker.drained, Leaders: int(broker.load[leaderCount])}
		index[broker.id] = &status.Brokers[i]
	}
	next := 0
	for topic := range image.Topics() {
		policy := cfg.Topic(topic.Configs, 1).BalancerPartitions
		for range topic.Partitions {
			p := &c.partitions[next]
			next++
			for _, id := range p.state.Replicas {
				index[id].count(c, p, topic.Name, obstacle(policy, p.state))
			}
		}
	}
	return status
}

func (s *BrokerStatus) count(c *cluster, p *partition, topic string, why Obstacle) {
	switch s.Replicas++; {
	case slices.Contains(p.state.Adding, s.ID):
		s.Arriving++
	case slices.Contains(p.state.Removing, s.ID):
		s.Leaving++
	case why == Pinned:
		s.Pinned++
	}
	if s.Up && !s.Drained || why == Reassigning {
		return
	}
	switch {
	case why != "":
	case slices.ContainsFunc(c.brokers, p.canTake):
		return
	case slices.ContainsFunc(c.brokers, func(b *broker) bool { return p.isNewTo(b) && p.fitsOn(b) }):
		why = NoMemory
	case slices.ContainsFunc(c.brokers, p.isNewTo):
		why = NoRoom
	default:
		why = NoBroker
	}
	for i := len(s.Stuck) - 1; i >= 0 && s.Stuck[i].Topic == topic; i-- {
		if s.Stuck[i].Obstacle == why {
			s.Stuck[i].Replicas++
			return
		}
	}
	s.Stuck = append(s.Stuck, Stuck{topic, 1, why})
}
