package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

// groupsEverywhere is a number of groups that fall on every partition of the offsets topic.
const groupsEverywhere = 500

func groupName(t *topic, i int) string { return fmt.Sprint(t.name, "-group", i) }

// committer commits every partition of a topic, on behalf of groups that have no members.
type committer struct {
	*wire
	request  kmsg.OffsetCommitRequest
	response kmsg.OffsetCommitResponse
}

func withCommitters(t *topic, n int, use func([]*committer) error) (err error) {
	if err := t.awaitCoordinators(); err != nil {
		return err
	}
	committers := make([]*committer, n)
	for i := range committers {
		c := &committer{request: kmsg.OffsetCommitRequest{Version: 9, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{Topic: t.name}}}}
		for partition := range int32(t.partitions) {
			c.request.Topics[0].Partitions = append(c.request.Topics[0].Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: partition, LeaderEpoch: -1})
		}
		if c.wire, err = dial(t.on.Nodes[0].Addr); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, c.Close()) }()
		committers[i] = c
	}
	return use(committers)
}

func (c *committer) commit(group string, offset int64) error {
	c.request.Group = group
	for i := range c.request.Topics[0].Partitions {
		c.request.Topics[0].Partitions[i].Offset = offset
	}
	if err := c.call(&c.request, &c.response); err != nil {
		return err
	}
	return commitRefusal(&c.response)
}

func commitRefusal(response *kmsg.OffsetCommitResponse) error {
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode != 0 {
				return fmt.Errorf("committing an offset of %s-%d: %w", t.Topic, p.Partition, kerr.ErrorForCode(p.ErrorCode))
			}
		}
	}
	return nil
}

func (t *topic) commitForGroups(groups, connections int, offsetOf func(group int) int64) error {
	return withCommitters(t, connections, func(committers []*committer) error {
		return harness.InParallel(connections, func(i int) error {
			for group := i; group < groups; group += connections {
				if err := committers[i].commit(groupName(t, group), offsetOf(group)); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// awaitCoordinators has the offsets topic made, and waits until the only node serves all of it.
func (t *topic) awaitCoordinators() error {
	err := harness.Poll(harness.Patience, func() error {
		var found kmsg.FindCoordinatorResponse
		err := ask(t.on.Nodes[0].Addr, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: t.name}, &found)
		return errors.Join(err, kerr.ErrorForCode(found.ErrorCode))
	})
	if err != nil {
		return err
	}
	return t.checkCommitted(0, groupsEverywhere, func(int) int64 { return -1 })
}

// checkCommitted waits for a range of groups to be served, and checks their last partition's offset.
func (t *topic) checkCommitted(from, upto int, want func(group int) int64) error {
	var waiting []kmsg.OffsetFetchRequestGroup
	wanted := map[string]int64{}
	for i := from; i < upto; i++ {
		wanted[groupName(t, i)] = want(i)
		waiting = append(waiting, kmsg.OffsetFetchRequestGroup{
			Group: groupName(t, i), Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: t.name, Partitions: []int32{int32(t.partitions - 1)}}},
		})
	}
	var wrong error // A wrong answer is not forgiven by a right one later.
	err := harness.Poll(harness.Patience, func() error {
		// Asking about one group first takes little from a broker that is still loading.
		for _, batch := range []int{1, len(waiting)} {
			var response kmsg.OffsetFetchResponse
			if err := ask(t.on.Nodes[0].Addr, &kmsg.OffsetFetchRequest{Version: 8, Groups: waiting[:min(batch, len(waiting))]}, &response); err != nil {
				return err
			}
			var refusal error
			for _, g := range response.Groups {
				switch {
				case g.ErrorCode != 0:
					refusal = kerr.ErrorForCode(g.ErrorCode)
				case len(g.Topics) != 1 || len(g.Topics[0].Partitions) != 1 || g.Topics[0].Partitions[0].Offset != wanted[g.Group]:
					wrong = fmt.Errorf("%s committed offset %d, and has %+v", g.Group, wanted[g.Group], g.Topics)
					return nil
				default:
					delete(wanted, g.Group)
				}
			}
			waiting = slices.DeleteFunc(waiting, func(g kmsg.OffsetFetchRequestGroup) bool { _, still := wanted[g.Group]; return !still })
			if refusal != nil || len(waiting) == 0 {
				return refusal
			}
		}
		return fmt.Errorf("OffsetFetch left out %d groups", len(waiting))
	})
	return errors.Join(err, wrong)
}
