package main

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

var stallSeconds = costOf("longest write stall, seconds")

// stalls measures a fault on three nodes. Each run has a new topic, so every node leads some of it,
// and ends by checking that the topic holds as many records as were acknowledged.
func (b *bench) stalls(title string, goal target, fault func(*topic, *probes) error) error {
	contenders, err := b.contenders(3, weirName, b.oneKafka())
	if err != nil {
		return err
	}
	r, err := b.alternate(title, sidesOf(contenders, asShipped), func(on side) (sample, error) {
		t, err := on.createTopic(12, nil)
		if err != nil {
			return nil, err
		}
		longest, acked, err := t.longestStall(func(ps *probes) error { return fault(t, ps) })
		if err != nil {
			return nil, err
		}
		return sample{stallSeconds: longest.Seconds()}, t.holds(acked)
	})
	if err != nil {
		return err
	}
	b.report(r.row(title, asShipped, stallSeconds, goal))
	return nil
}

// outage is a fault that takes a node away until writes flow without it.
func (b *bench) outage(title string, begin, end func(*harness.Node) error) error {
	who := "controller "
	if b.spareController {
		who = "other node "
	}
	return b.stalls(who+title, times(4), func(t *topic, ps *probes) error {
		id, err := t.on.controller()
		if err != nil {
			return err
		}
		if b.spareController {
			id = id%int32(len(t.on.Nodes)) + 1
		}
		victim := t.on.Node(id)
		if err := begin(victim); err != nil {
			return err
		}
		err = ps.flowing()
		ps.stop.Store(true) // The node's return is not part of the figure.
		return errors.Join(err, end(victim))
	})
}

func (b *bench) kill() error {
	return b.outage("killed", (*harness.Node).Kill, (*harness.Node).Start)
}

func (b *bench) freeze() error {
	return b.outage("frozen", (*harness.Node).Freeze, (*harness.Node).Thaw)
}

func (b *bench) rollingRestart() error {
	return b.stalls("rolling restart", under(0.5), func(t *topic, _ *probes) error {
		for _, n := range t.on.Nodes {
			if err := n.Restart(); err != nil {
				return err
			}
			if _, err := t.ends(); err != nil {
				return err
			}
		}
		return nil
	})
}

// controller returns the active controller. Kafka's Metadata names a broker at random instead.
func (c *contender) controller() (id int32, err error) {
	err = harness.Poll(harness.Patience, func() error {
		id = -1
		if c.Broker == harness.Weir {
			var metadata kmsg.MetadataResponse
			if err := ask(c.Nodes[0].Addr, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{}}, &metadata); err != nil {
				return err
			}
			id = metadata.ControllerID
		} else {
			var quorum kmsg.DescribeQuorumResponse
			request := &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{
				Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}},
			}}}
			if err := ask(c.Nodes[0].Addr, request, &quorum); err != nil {
				return err
			}
			if len(quorum.Topics) > 0 {
				id = quorum.Topics[0].Partitions[0].LeaderID
			}
		}
		if id < 1 {
			return errors.New("the cluster names no controller")
		}
		return nil
	})
	return id, err
}
