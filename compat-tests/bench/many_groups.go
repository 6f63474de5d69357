package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	manyGroupCount = 10_000
	// groupConnections carry the groups' requests, one at a time each.
	groupConnections = 200
	steadyRounds     = 2
)

var (
	joiningGroups    = stage{"join", "group"}
	keepingGroups    = stage{"a heartbeat and a commit", "group"}
	listingGroups    = stage{"list all", "request"}
	describingGroups = stage{"describe all", "request"}
	groupStages      = []stage{joiningGroups, keepingGroups, listingGroups, describingGroups}
)

// manyGroups has the only member of each of many groups join, work and leave, while tools look on.
func (b *bench) manyGroups() error {
	return errors.Join(b.manyGroupsOf("classic", func(m loner) loneMember { return &classicLoner{loner: m} }),
		b.manyGroupsOf("consumer", func(m loner) loneMember { return &consumerLoner{loner: m} }))
}

func (b *bench) manyGroupsOf(protocol string, newMember func(loner) loneMember) error {
	contenders, err := b.contenders(1, weirName, b.oneKafka())
	if err != nil {
		return err
	}
	count := b.shrunk(manyGroupCount)
	live := func(on side, groups int) (got sample, err error) {
		t, err := on.createTopic(4, nil)
		if err != nil {
			return nil, err
		}
		err = withCommitters(t, groupConnections, func(connections []*committer) (err error) {
			g := &groupSet{topic: t, protocol: protocol, connections: connections}
			for i := range groups {
				g.names = append(g.names, groupName(t, i))
				g.members = append(g.members, newMember(loner{committer: connections[i%len(connections)], topic: t, group: g.names[i]}))
			}
			got, err = g.live(b)
			return err
		})
		return got, errors.Join(err, on.deleteTopics())
	}
	title := fmt.Sprintf("%s %s groups", number(float64(count)), protocol)
	r, err := b.warmThenAlternate(title, sidesOf(contenders, asShipped), joiningGroups.cpu(), func(on side) (sample, error) { return live(on, count) })
	if err != nil {
		return err
	}
	b.reportStages(title, r, groupStages...)
	weir, measured := weirAmong(contenders)
	if !measured {
		return nil
	}
	title = fmt.Sprintf("%s %s groups", number(float64(10*count)), protocol)
	large, err := live(weir, 10*count)
	if err != nil {
		return weir.failure(title, err)
	}
	progress("%s: %s", title, large)
	for _, s := range groupStages {
		cost := large[s.cpu()]
		if s.item == "group" {
			cost *= 10
		}
		b.reportGrowth(fmt.Sprintf("CPU for %s, %s", title, s.name), 10, r.row("", asShipped, s.cpu(), target{}).weir.median(), cost)
	}
	return nil
}

// groupSet is many groups of one member. Member i uses connection i modulo their number.
type groupSet struct {
	topic       *topic
	protocol    string
	connections []*committer
	names       []string
	members     []loneMember
}

func (g *groupSet) each(do func(i int, m loneMember) error) error {
	return inParallel(len(g.connections), func(first int) error {
		for i := first; i < len(g.members); i += len(g.connections) {
			if err := do(i, g.members[i]); err != nil {
				return fmt.Errorf("%s: %w", g.names[i], err)
			}
		}
		return nil
	})
}

func (g *groupSet) live(b *bench) (sample, error) {
	on, got := g.topic.on, sample{}
	spent, err := on.meter(func() error { return g.each(func(_ int, m loneMember) error { return m.join() }) })
	if err != nil {
		return nil, err
	}
	joiningGroups.note(got, spent, len(g.members))
	spent, err = on.meter(func() (err error) {
		for round := 1; round <= steadyRounds && err == nil; round++ {
			err = g.each(func(i int, m loneMember) error { return errors.Join(m.heartbeat(), m.commitAt(int64(round+i))) })
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	keepingGroups.note(got, spent, steadyRounds*len(g.members))
	for _, q := range []query{g.listQuery(), g.describeQuery()} {
		if err := q.measure(on, b.duration/4, got); err != nil {
			return nil, err
		}
	}
	if err := g.each(func(_ int, m loneMember) error { return m.leave() }); err != nil {
		return nil, err
	}
	return got, g.checkAndDelete()
}

func (g *groupSet) checkAndDelete() error {
	const atOnce = 5000
	for from := 0; from < len(g.names); from += atOnce {
		upto := min(from+atOnce, len(g.names))
		if err := g.topic.checkCommitted(from, upto, func(i int) int64 { return int64(steadyRounds + i) }); err != nil {
			return err
		}
		var response kmsg.DeleteGroupsResponse
		err := g.connections[0].call(&kmsg.DeleteGroupsRequest{Version: 2, Groups: g.names[from:upto]}, &response)
		if err := cmp.Or(err, allSucceeded(response.Groups, upto-from, func(g *kmsg.DeleteGroupsResponseGroup) int16 { return g.ErrorCode })); err != nil {
			return fmt.Errorf("deleting groups: %w", err)
		}
	}
	return nil
}

// countIf counts the entries that pass a test.
func countIf[T any](entries []T, test func(*T) bool) (count int) {
	for i := range entries {
		if test(&entries[i]) {
			count++
		}
	}
	return count
}

func (g *groupSet) listQuery() query {
	response, prefix := &kmsg.ListGroupsResponse{}, g.topic.name+"-group"
	return query{listingGroups, &kmsg.ListGroupsRequest{Version: 5}, response, len(g.names), func() int {
		return countIf(response.Groups, func(e *kmsg.ListGroupsResponseGroup) bool {
			return strings.HasPrefix(e.Group, prefix) && e.GroupState == "Stable" && strings.EqualFold(e.GroupType, g.protocol)
		})
	}}
}

func (g *groupSet) describeQuery() query {
	if g.protocol == "classic" {
		response := &kmsg.DescribeGroupsResponse{}
		return query{describingGroups, &kmsg.DescribeGroupsRequest{Version: 5, Groups: g.names}, response, len(g.names), func() int {
			return countIf(response.Groups, func(e *kmsg.DescribeGroupsResponseGroup) bool {
				return e.State == "Stable" && len(e.Members) == 1 && len(e.Members[0].MemberAssignment) > 0
			})
		}}
	}
	response := &kmsg.ConsumerGroupDescribeResponse{}
	return query{describingGroups, &kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: g.names}, response, len(g.names), func() int {
		return countIf(response.Groups, func(e *kmsg.ConsumerGroupDescribeResponseGroup) bool {
			return e.State == "Stable" && len(e.Members) == 1 && len(e.Members[0].Assignment.TopicPartitions) == 1
		})
	}}
}
