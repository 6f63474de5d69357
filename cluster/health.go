package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/cluster/etcd"
	"github.com/weirmq/weir/cluster/metadata"
)

// Health lists what is wrong with a cluster.
type Health struct {
	Failures []string // something cannot be read, written or changed
	Warnings []string // everything works, with less to spare than it should have
}

// Health examines etcd, the brokers and every partition.
func (a *Admin) Health(ctx context.Context) (Health, error) {
	image, state, err := a.look(ctx)
	if err == nil && a.external {
		state.Full, err = a.store.Full(ctx)
	}
	if err != nil {
		return Health{}, err
	}
	return assess(image, state), nil
}

// SafeToStop fails if stopping a node would cost etcd its quorum, or a partition its min.insync.replicas.
func (a *Admin) SafeToStop(ctx context.Context, node int32) error {
	image, state, err := a.look(ctx)
	if err != nil {
		return err
	}
	if _, votes := state.Voter(node); !votes && image.Brokers[node] == nil && image.Nodes[node] == nil {
		return fmt.Errorf("the cluster has no node %d", node)
	}
	return errors.Join(state.safeToStop(node), controller.SafeToStop(image, node))
}

func (a *Admin) look(ctx context.Context) (image *metadata.Image, state QuorumState, err error) {
	if image, err = a.Image(ctx); err == nil && !a.external {
		state, err = a.Describe(ctx)
	}
	return image, state, err
}

func assess(image *metadata.Image, state QuorumState) (h Health) {
	if state.Full {
		h.Failures = append(h.Failures, etcd.ErrFull.Error())
	}
	if image.Controller == metadata.None {
		h.Failures = append(h.Failures, "there is no controller")
	}
	for _, v := range state.Voters {
		if !v.Up {
			h.Warnings = append(h.Warnings, fmt.Sprintf("voter %d is down", v.NodeID))
		} else if v.Learner {
			h.Warnings = append(h.Warnings, fmt.Sprintf("voter %d is still joining", v.NodeID))
		}
	}
	for _, id := range image.BrokerIDs() {
		if !image.Brokers[id].Active() {
			h.Warnings = append(h.Warnings, fmt.Sprintf("broker %d is down, stopping or stalled", id))
		} else if image.Brokers[id].Full {
			h.Warnings = append(h.Warnings, fmt.Sprintf("broker %d has an almost full disk", id))
		} else if image.Brokers[id].Slow {
			h.Warnings = append(h.Warnings, fmt.Sprintf("broker %d has a slow disk", id))
		}
	}
	var leaderless, unwritable, underReplicated tally
	for topic := range image.Topics() {
		for i, p := range topic.Partitions {
			switch {
			case p.Leader == metadata.None:
				leaderless.add(topic.Name, int32(i))
			case len(p.ISR) < int(p.MinISR):
				unwritable.add(topic.Name, int32(i))
			case len(p.ISR) < len(p.Replicas)-len(p.Adding):
				underReplicated.add(topic.Name, int32(i))
			}
		}
	}
	h.Failures = unwritable.appendTo(leaderless.appendTo(h.Failures, withoutLeader), "below min.insync.replicas")
	h.Warnings = underReplicated.appendTo(h.Warnings, "under-replicated")
	return h
}

const withoutLeader = "without a leader"

// tally counts partitions in some condition, and names the first.
type tally struct {
	count int
	first string
}

func (t *tally) add(topic string, index int32) {
	if t.count++; t.count == 1 {
		t.first = fmt.Sprintf("%s-%d", topic, index)
	}
}

func (t *tally) appendTo(lines []string, condition string) []string {
	if t.count == 0 {
		return lines
	}
	return append(lines, fmt.Sprintf("partitions %s: %d, such as %s", condition, t.count, t.first))
}
