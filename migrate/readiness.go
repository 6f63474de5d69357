package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/protocol"
)

// stillness is all that must not change at the source while it is left.
type stillness struct {
	topics map[string]sourceTopic
	starts map[string][]int64
	ends   map[string][]int64
	groups []sourceGroup
}

// look reads the source, and refuses what it still has in use.
func (p *promotion) look(ctx context.Context) (*stillness, error) {
	now := &stillness{starts: map[string][]int64{}, ends: map[string][]int64{}}
	var err error
	if now.topics, err = p.from.topics(ctx, p.names()); err != nil {
		return nil, err
	}
	if err := p.each(func(t *chosen) error { return now.topics[t.Name].check(t.Mirror) }); err != nil {
		return nil, err
	}
	starts, err := p.from.boundary(ctx, logStarts, p.names())
	if err != nil {
		return nil, err
	}
	// In this order, a stable end below the end is a transaction and not a write between the two.
	ends, err := p.from.boundary(ctx, logEnds, p.names())
	if err != nil {
		return nil, err
	}
	stable, err := p.from.boundary(ctx, stableEnds, p.names())
	if err != nil {
		return nil, err
	}
	if now.groups, _, err = p.from.groups(ctx, p.names()); err != nil {
		return nil, err
	}
	return now, p.each(func(t *chosen) error {
		count := len(now.topics[t.Name].partitions)
		last, endErr := ends.of(t.Name, count)
		decided, stableErr := stable.of(t.Name, count)
		first, startErr := starts.of(t.Name, count)
		if err := cmp.Or(startErr, endErr, stableErr); err != nil {
			return err
		}
		now.starts[t.Name], now.ends[t.Name] = first, last
		for i := range last {
			if decided[i] < last[i] {
				return fmt.Errorf("the source has a transaction open in partition %d, from offset %d", i, decided[i])
			}
		}
		return nil
	})
}

func (p *promotion) checkStill(ctx context.Context) error {
	now, err := p.look(ctx)
	if err != nil {
		return err
	}
	inUse := groupsInUse(p.first.groups, now.groups)
	return p.each(func(t *chosen) error {
		if !slices.Equal(now.ends[t.Name], p.first.ends[t.Name]) {
			return errors.New("the source still takes writes to it; stop its producers first")
		}
		if err := unreadable(now.groups); err != nil {
			return err
		}
		for _, group := range inUse[t.Name] {
			problem := fmt.Sprintf("group %s is still in use at the source, and what it commits there from now on is not carried", group)
			if err := p.tolerate(problem, "stop it"); err != nil {
				return err
			}
		}
		return nil
	})
}

// checkNoneMissing fails if the source may have a group that it has not listed, which would start here without offsets.
func (p *promotion) checkNoneMissing(ctx context.Context, groups []sourceGroup) error {
	for _, g := range p.first.groups {
		if _, listed := slices.BinarySearchFunc(groups, g.name, func(g sourceGroup, name string) int { return cmp.Compare(g.name, name) }); !listed {
			return fmt.Errorf("the source has just stopped listing group %s; try again", g.name)
		}
	}
	topics, err := p.from.topics(ctx, []string{protocol.OffsetsTopic})
	if err != nil {
		return err
	}
	for _, partition := range topics[protocol.OffsetsTopic].partitions {
		if partition.Leader < 0 {
			return fmt.Errorf("the source cannot list all its groups: partition %d of %s has no leader", partition.Partition, protocol.OffsetsTopic)
		}
	}
	if _, err := p.from.acls(ctx); errors.Is(err, kerr.ClusterAuthorizationFailed) {
		return p.tolerate("the source may hide groups from its user, whose offsets are then not carried", "grant the user DESCRIBE on the cluster")
	}
	return nil
}

// tolerate refuses a doubt about a group's offsets, unless the operator accepts those.
func (p *promotion) tolerate(problem, remedy string) error {
	if !p.command.DespiteGroups {
		return fmt.Errorf("%s; %s, or add --despite-groups", problem, remedy)
	}
	if !slices.Contains(p.reply.Notes, problem) {
		p.reply.Notes = append(p.reply.Notes, problem)
	}
	return nil
}

// groupsInUse returns, by topic, the groups that have members, or whose offsets are moving.
func groupsInUse(before, now []sourceGroup) map[string][]string {
	type place struct {
		group string
		Offset
	}
	earlier, inUse := map[place]bool{}, map[string][]string{}
	for _, g := range before {
		for _, o := range g.offsets {
			earlier[place{g.name, o}] = true
		}
	}
	for _, g := range now {
		topics := slices.Clone(g.pending)
		for _, o := range g.offsets {
			if g.active || !earlier[place{g.name, o}] {
				topics = append(topics, o.Topic)
			}
		}
		for _, topic := range slices.Compact(slices.Sorted(slices.Values(topics))) {
			inUse[topic] = append(inUse[topic], g.name)
		}
	}
	return inUse
}

// await asks the leaders until check accepts every partition, or settleTime has passed.
func (p *promotion) await(ctx context.Context, check func(Progress) error) error {
	for deadline := p.Now().Add(settleTime); ; {
		progress, _ := p.askLeaders(ctx, reportProgress, topicsIn(p.topics))
		complete := func(t *chosen) error {
			t.report.Copied = 0
			for _, partition := range progress[t.Name] {
				t.report.Copied += partition.End - partition.Start
			}
			return checkComplete(progress[t.Name], p.first.starts[t.Name], p.first.ends[t.Name], check)
		}
		if !slices.ContainsFunc(p.topics, func(t *chosen) bool { return complete(t) != nil }) {
			return nil
		}
		if p.Now().After(deadline) || !async.Sleep(ctx, pollPause) {
			return p.each(complete)
		}
	}
}

func checkComplete(partitions []Progress, starts, ends []int64, more func(Progress) error) error {
	if len(partitions) != len(ends) {
		return fmt.Errorf("the copy is behind: it has %d partitions, and the source %d", len(partitions), len(ends))
	}
	for i, p := range partitions {
		var err error
		switch {
		case p.Problem != "":
			err = errors.New(p.Problem)
		case p.End < ends[i]:
			err = fmt.Errorf("the copy is behind: it ends at offset %d, and the source at %d", p.End, ends[i])
		case p.End > ends[i]:
			err = fmt.Errorf("the source ended at offset %d and the copy ends at %d, so it still takes writes or has lost some", ends[i], p.End)
		case p.Start < starts[i]:
			err = fmt.Errorf("the copy is behind: it still has the records before offset %d, which the source has deleted", starts[i])
		case !p.Replicated:
			err = errors.New("the copy is behind: not every in-sync replica has it yet")
		case p.OpenTransaction:
			err = errors.New("the copy has a transaction open")
		default:
			err = more(p)
		}
		if err != nil {
			return fmt.Errorf("partition %d: %w", i, err)
		}
	}
	return nil
}

func (p *promotion) checkCaughtUp(ctx context.Context) error {
	return p.await(ctx, func(partition Progress) error {
		if !partition.Verified {
			return errors.New("the copy has not yet been compared with the source")
		}
		return nil
	})
}

// checkHeld makes sure that no leader appended anything before it heard of the hold.
func (p *promotion) checkHeld(ctx context.Context) error {
	return p.await(ctx, func(partition Progress) error {
		if !partition.Held {
			return errors.New("its leader is still copying")
		}
		return nil
	})
}
