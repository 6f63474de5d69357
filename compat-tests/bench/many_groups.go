package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

const (
	manyGroupCount = 10_000
	// groupConnections carry the groups' requests, one at a time each.
	groupConnections = 200
	steadyRounds     = 2
)

// groupProtocol is one of the two ways of being a member.
type groupProtocol struct {
	name      string
	newMember func(loner) loneMember
}

var groupProtocols = []groupProtocol{
	{"classic", func(m loner) loneMember { return &classicLoner{loner: m} }},
	{"consumer", func(m loner) loneMember { return &consumerLoner{loner: m} }},
}

func (p groupProtocol) joining() stage    { return stage{p.name + ", join", "group"} }
func (p groupProtocol) working() stage    { return stage{p.name + ", a heartbeat and a commit", "group"} }
func (p groupProtocol) listing() stage    { return stage{p.name + ", list all", "request"} }
func (p groupProtocol) describing() stage { return stage{p.name + ", describe all", "request"} }

// manyGroups has the only member of each of many groups join, work and leave, while tools look on.
func (b *bench) manyGroups() error {
	contenders, err := b.contenders(1, weirName, b.oneKafka())
	if err != nil {
		return err
	}
	count := b.shrunk(manyGroupCount)
	title := number(float64(count)) + " groups"
	r, err := b.warmThenAlternate(title, sidesOf(contenders, asShipped), groupProtocols[0].joining().cpu(), func(on side) (sample, error) { return b.liveGroups(on, count) })
	if err != nil {
		return err
	}
	var stages []stage
	for _, p := range groupProtocols {
		stages = append(stages, p.joining(), p.working(), p.listing(), p.describing())
	}
	b.reportStages(title, r, stages...)
	weir, measured := weirAmong(contenders)
	if !measured {
		return nil
	}
	title = number(float64(10*count)) + " groups"
	large, err := b.liveGroups(weir, 10*count)
	if err != nil {
		return weir.failure(title, err)
	}
	progress("%s: %s", title, large)
	for _, s := range stages {
		cost := large[s.cpu()]
		if s.item == "group" {
			cost *= 10
		}
		b.reportGrowth(fmt.Sprintf("CPU for %s, %s", title, s.name), 10, r.weirsCost(s.cpu()), cost)
	}
	return nil
}

// liveGroups takes so many groups through their lives, under each protocol in turn.
func (b *bench) liveGroups(on side, count int) (sample, error) {
	t, err := on.createTopic(4, nil)
	if err != nil {
		return nil, err
	}
	got := sample{}
	err = withCommitters(t, groupConnections, func(connections []*committer) error {
		for _, protocol := range groupProtocols {
			g := &groupSet{groupProtocol: protocol, topic: t, connections: connections}
			for i := range count {
				g.names = append(g.names, groupName(t, i))
				g.members = append(g.members, g.newMember(loner{committer: connections[i%len(connections)], topic: t, group: g.names[i]}))
			}
			if err := g.live(b.duration/4, got); err != nil {
				return err
			}
		}
		return nil
	})
	return got, errors.Join(err, on.deleteTopics())
}

// groupSet is many groups of one member. Member i uses connection i modulo their number.
type groupSet struct {
	groupProtocol
	topic       *topic
	connections []*committer
	names       []string
	members     []loneMember
}

func (g *groupSet) each(do func(i int, m loneMember) error) error {
	return harness.InParallel(len(g.connections), func(first int) error {
		for i := first; i < len(g.members); i += len(g.connections) {
			if err := do(i, g.members[i]); err != nil {
				return fmt.Errorf("%s: %w", g.names[i], err)
			}
		}
		return nil
	})
}

func (g *groupSet) live(surveyFor time.Duration, got sample) error {
	on := g.topic.on
	spent, err := on.meter(func() error { return g.each(func(_ int, m loneMember) error { return m.join() }) })
	if err != nil {
		return err
	}
	g.joining().note(got, spent, len(g.members))
	spent, err = on.meter(func() (err error) {
		for round := 1; round <= steadyRounds && err == nil; round++ {
			err = g.each(func(i int, m loneMember) error { return errors.Join(m.heartbeat(), m.commitAt(int64(round+i))) })
		}
		return err
	})
	if err != nil {
		return err
	}
	g.working().note(got, spent, steadyRounds*len(g.members))
	for _, q := range []query{g.listQuery(), g.describeQuery()} {
		if err := q.measure(on, surveyFor, got); err != nil {
			return err
		}
	}
	if err := g.each(func(_ int, m loneMember) error { return m.leave() }); err != nil {
		return err
	}
	return g.checkAndDelete()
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
	return query{g.listing(), &kmsg.ListGroupsRequest{Version: 5}, response, len(g.names), func() int {
		return countIf(response.Groups, func(e *kmsg.ListGroupsResponseGroup) bool {
			return strings.HasPrefix(e.Group, prefix) && e.GroupState == "Stable" && strings.EqualFold(e.GroupType, g.name)
		})
	}}
}

func (g *groupSet) describeQuery() query {
	if g.name == "classic" {
		response := &kmsg.DescribeGroupsResponse{}
		return query{g.describing(), &kmsg.DescribeGroupsRequest{Version: 5, Groups: g.names}, response, len(g.names), func() int {
			return countIf(response.Groups, func(e *kmsg.DescribeGroupsResponseGroup) bool {
				return e.State == "Stable" && len(e.Members) == 1 && len(e.Members[0].MemberAssignment) > 0
			})
		}}
	}
	response := &kmsg.ConsumerGroupDescribeResponse{}
	return query{g.describing(), &kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: g.names}, response, len(g.names), func() int {
		return countIf(response.Groups, func(e *kmsg.ConsumerGroupDescribeResponseGroup) bool {
			return e.State == "Stable" && len(e.Members) == 1 && len(e.Members[0].Assignment.TopicPartitions) == 1
		})
	}}
}
