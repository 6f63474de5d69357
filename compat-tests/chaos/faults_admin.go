//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// insist repeats a request through the other faults for a while.
func insist(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 8*time.Second)
	defer cancel()
	if err := await(ctx, "the request to be taken", request); err != nil {
		return fmt.Errorf("%w: %w", errNoEffect, err)
	}
	return nil
}

func reassign(ctx context.Context, f *fault) error {
	var moves kadm.AlterPartitionAssignmentsReq
	for _, p := range shuffled(f.random, f.partitions)[:3] {
		var replicas []int32
		for _, n := range shuffled(f.random, f.nodes)[:replicationFactor] {
			replicas = append(replicas, n.ID)
		}
		moves.Assign(p.topic, p.index, replicas)
	}
	f.announce("  moving %v", moves)
	return insist(ctx, func(ctx context.Context) error {
		results, err := f.adminClient().AlterPartitionAssignments(ctx, moves)
		if err != nil {
			return err
		}
		return results.Error()
	})
}

// moveBetweenDirs asks for half of the partitions, of which the node has most.
func moveBetweenDirs(ctx context.Context, f *fault) error {
	n := f.targets[0]
	var wanted kadm.TopicsSet
	for _, p := range shuffled(f.random, f.partitions)[:len(f.partitions)/2] {
		wanted.Add(p.topic, p.index)
	}
	request := kadm.AlterReplicaLogDirsReq{pick(f.random, n.LogDirs): wanted}
	return insist(ctx, func(ctx context.Context) error {
		results, err := f.adminClient().AlterBrokerReplicaLogDirs(ctx, n.ID, request)
		if err == nil && !slices.ContainsFunc(results.Sorted(), func(r kadm.AlterReplicaLogDirsResponse) bool { return r.Err == nil }) {
			return fmt.Errorf("all were refused: %v", results)
		}
		return err
	})
}

// nextToChangeRole returns the node that is no voter, or else the one suggested.
func (f *fleet) nextToChangeRole(suggested *node) *node {
	voters := f.currentVoters()
	if i := slices.IndexFunc(f.nodes, func(n *node) bool { return !slices.Contains(voters, n) }); i >= 0 {
		return f.nodes[i]
	}
	return suggested
}

// changeVoters makes a voter a plain broker or the reverse, as docs/operations.md says to.
func changeVoters(ctx context.Context, f *fault) error {
	n, voters := f.targets[0], f.currentVoters()
	others := slices.DeleteFunc(slices.Clone(voters), func(voter *node) bool { return voter == n })
	change := func(action string, after []*node) func() error {
		return func() error {
			err := await(ctx, "members "+action, func(context.Context) error {
				_, err := pick(f.random, others).operate("members", action, fmt.Sprint(n.ID))
				if err != nil && action == "remove" && strings.Contains(err.Error(), "is not a voter") {
					return nil // An earlier try got no answer.
				}
				return err
			})
			n.joining = false
			f.setVoters(after)
			return err
		}
	}
	if len(others) < len(voters) {
		return inOrder(n.stop, change("remove", others), n.spawn)
	}
	n.joining = true
	return inOrder(n.stop, n.spawn, change("add", append(others, n)))
}
