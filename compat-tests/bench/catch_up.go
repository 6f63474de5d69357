package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weirmq/weir/compat-tests/harness"
)

// catchUp takes a node's follower replicas away and times their return. Restarting it instead would
// mostly time a cold JVM.
func (b *bench) catchUp() error {
	contenders, err := b.contenders(3, b.rivals()...)
	if err != nil {
		return err
	}
	const title = "a follower catches up, 3 nodes"
	logs := map[side]*storedLog{}
	r, err := b.warmThenAlternate(title, sidesOf(contenders, asShipped), perCPUSecond, func(on side) (_ sample, err error) {
		if logs[on] == nil {
			if logs[on], err = newStoredLog(on); err == nil {
				err = logs[on].extend(int64(b.duration.Seconds() * 500e6))
			}
			if err != nil {
				return nil, err
			}
		}
		return logs[on].copyAgain(on.Nodes[2])
	})
	if err != nil {
		return err
	}
	b.report(r.row(title, asShipped, perCPUSecond, times(usualTarget)))
	b.report(r.row(title, asShipped, perSecond, times(usualTarget)))
	return nil
}

func (s *storedLog) copyAgain(follower *harness.Node) (_ sample, err error) {
	w, err := dial(follower.Addr)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	partitions, err := s.describe(w)
	if err != nil {
		return nil, err
	}
	var with, without kadm.AlterPartitionAssignmentsReq
	for _, p := range partitions {
		if p.Leader != follower.ID {
			with.Assign(s.name, p.Partition, p.Replicas)
			without.Assign(s.name, p.Partition, slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool { return id == follower.ID }))
		}
	}
	moved := len(with[s.name])
	if err := s.reassign(without); err != nil {
		return nil, err
	}
	err = harness.Poll(harness.Patience, func() error {
		left, err := filepath.Glob(filepath.Join(follower.LogDirs[0], s.name+"-*"))
		if err == nil && len(left) > s.partitions-moved {
			err = fmt.Errorf("node %d still has %v", follower.ID, left)
		}
		return err
	})
	if err == nil {
		_, err = s.on.settle()
	}
	if err != nil {
		return nil, err
	}
	spent, err := s.on.meter(func() error {
		if err := s.reassign(with); err != nil {
			return err
		}
		return s.holds(s.records()) // which waits for every replica to be in sync
	})
	copied := float64(s.length) * float64(moved)
	return sample{perSecond: copied / spent.elapsed.Seconds(), perCPUSecond: copied / spent.cpu.Seconds()}, err
}

func (t *topic) reassign(replicas kadm.AlterPartitionAssignmentsReq) error {
	return t.on.withAdmin(func(ctx context.Context, admin *kadm.Client) error {
		altered, err := admin.AlterPartitionAssignments(ctx, replicas)
		return errors.Join(err, altered.Error())
	})
}
