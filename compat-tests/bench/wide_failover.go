package main

import (
	"errors"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

const (
	failedOverPartitions = 10_000
	// widePatience allows for three JVMs that open thousands of logs on shared cores.
	widePatience = 3 * harness.Patience
)

var untilWritable = costOf("seconds until every partition takes writes")

// wideFailover kills the controller of a cluster with many partitions. The brokers take turns with
// whole clusters, because one that has lost a node is not quiet.
func (b *bench) wideFailover() error {
	size := b.shrunk(failedOverPartitions)
	title := "controller killed, " + number(float64(size)) + " partitions"
	all := &results{samples: map[side][]sample{}}
	for _, name := range []string{b.oneKafka(), weirName} {
		if !slices.Contains(b.brokers, name) {
			continue
		}
		r, err := b.failOver(title, name, size)
		if err != nil {
			return err
		}
		on := r.sides[0]
		all.sides, all.samples[on] = append(all.sides, on), r.samples[on]
	}
	large := all.row(title, asShipped, untilWritable, times(4))
	if b.report(large); len(large.weir) == 0 {
		return nil
	}
	small, err := b.failOver(title+", a tenth", weirName, size/10)
	if err == nil {
		b.reportGrowth(title, 10, small.weirsCost(untilWritable), large.weir.median())
	}
	return err
}

func (b *bench) failOver(title, broker string, partitions int) (*results, error) {
	contenders, err := b.freshContenders(3, broker)
	if err != nil {
		return nil, err
	}
	on := asShipped.side(contenders[0])
	set := on.newTopicSet(min(partitions, 100))
	if err := set.growTo(partitions/set.partitions, math.MaxInt); err != nil {
		return nil, on.failure(title, err)
	}
	if on.Broker == harness.Kafka && !b.thorough { // Its killed node takes longer to return than all the rest.
		defer func(runs int) { b.runs = runs }(b.runs)
		b.runs = 1
	}
	r, err := b.alternate(title, []side{on}, func(side) (sample, error) {
		if err := set.heal(); err != nil {
			return nil, err
		}
		id, err := on.controller()
		if err != nil {
			return nil, err
		}
		elapsed, err := timed(func() error { return errors.Join(on.Node(id).Kill(), set.writeOnce(widePatience)) })
		return sample{untilWritable: elapsed.Seconds()}, err
	})
	return r, errors.Join(err, b.fleet.retireAll())
}

// heal returns once every node runs, is in sync and leads its third, and each partition has taken a record.
func (s *topicSet) heal() error {
	for _, n := range s.on.Nodes {
		if !n.Running() {
			if err := n.Spawn(); err != nil {
				return err
			}
		}
	}
	inSync := func(p *kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) == len(s.on.Nodes) }
	if err := s.awaitEach(widePatience, inSync); err != nil {
		return err
	}
	// A replica can drop out again while its busy node opens its logs, so the election may need repeating.
	err := harness.Poll(widePatience, func() error {
		if err := s.inRequests(s.names, math.MaxInt, s.electPreferred); err != nil {
			return err
		}
		return s.awaitEach(widePatience/20, func(p *kmsg.MetadataResponseTopicPartition) bool { return inSync(p) && p.Leader == p.Replicas[0] })
	})
	if err != nil {
		return err
	}
	return errors.Join(s.writeOnce(widePatience), s.on.awaitQuiet())
}

// electPreferred leaves it to the caller to look at the outcome, since most partitions need no election.
func (s *topicSet) electPreferred(w *wire, names []string) error {
	request := &kmsg.ElectLeadersRequest{Version: 2, TimeoutMillis: adminTimeoutMs}
	for _, name := range names {
		t := kmsg.ElectLeadersRequestTopic{Topic: name}
		for p := range int32(s.partitions) {
			t.Partitions = append(t.Partitions, p)
		}
		request.Topics = append(request.Topics, t)
	}
	return w.call(request, &kmsg.ElectLeadersResponse{})
}
