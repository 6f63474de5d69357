package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/client/change"
	"github.com/weirmq/weir/client/inspect"
	"github.com/weirmq/weir/terminal"
)

func newGroupCommand() *cobra.Command {
	return family("group", "Show consumer groups and their lag, and reset their offsets",
		remote(&cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the groups", Args: operands(0, 0), ValidArgsFunction: cobra.NoFileCompletions}, listGroups),
		remote(&cobra.Command{Use: "describe GROUP", Short: "Show a group's members, offsets and lag", Args: operands(1, 1), ValidArgsFunction: completeGroups}, describeGroup),
		remote(&cobra.Command{Use: "lag [GROUP...]", Short: "Show how far groups are behind in each topic", Args: operands(0, -1), ValidArgsFunction: completeGroups}, showLag),
		newGroupResetCommand(),
		destructive(&cobra.Command{Use: "delete GROUP...", Short: "Delete groups and their offsets", Args: operands(1, -1), ValidArgsFunction: completeGroups}, deleteGroups),
	)
}

func listGroups(ctx context.Context, s *session) error {
	groups, err := inspect.Groups(ctx, s.cl)
	if err != nil {
		return err
	}
	table := terminal.NewTable("GROUP", "TYPE", "PROTOCOL", "STATE")
	for _, g := range groups {
		table.Row(g.Name, g.Type, g.Protocol, g.State)
	}
	return s.print(groups, table)
}

func describeGroup(ctx context.Context, s *session) error {
	groups, err := inspect.DescribeGroups(ctx, s.cl, s.args[0])
	if err != nil {
		return err
	}
	g := groups[0]
	summary := terminal.NewTable().Row("GROUP", g.Name).Row("TYPE", g.Type).Row("STATE", g.State).
		Row("COORDINATOR", known(g.Coordinator)).Row("LAG", totalLag(g.Lag, g.UnknownLags, len(g.Offsets)))
	offsets := terminal.NewTable("TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER")
	for _, o := range g.Offsets {
		offsets.Row(o.Topic, o.Partition, known(o.Committed), known(o.End), known(o.Lag), o.Member)
	}
	if len(g.Members) == 0 {
		return s.print(g, summary, offsets)
	}
	members := terminal.NewTable("MEMBER", "INSTANCE", "CLIENT", "HOST", "ASSIGNED")
	for _, m := range g.Members {
		var assigned []string
		for _, topic := range slices.Sorted(maps.Keys(m.Assigned)) {
			assigned = append(assigned, topic+":"+terminal.IDs(m.Assigned[topic]))
		}
		members.Row(m.ID, m.InstanceID, m.ClientID, m.Host, strings.Join(assigned, " "))
	}
	return s.print(g, summary, offsets, members)
}

// totalLag never lets a sum that leaves partitions out pass for the whole.
func totalLag(sum int64, unknown, partitions int) string {
	switch unknown {
	case 0:
		return fmt.Sprint(sum)
	case partitions:
		return ""
	}
	return fmt.Sprint(sum, "+")
}

func showLag(ctx context.Context, s *session) error {
	groups, err := inspect.DescribeGroups(ctx, s.cl, s.args...)
	if err != nil {
		return err
	}
	lags, table := []inspect.TopicLag{}, terminal.NewTable("GROUP", "STATE", "TOPIC", "PARTITIONS", "LAG", "WORST")
	for _, g := range groups {
		for _, l := range g.LagByTopic() {
			lags = append(lags, l)
			table.Row(g.Name, g.State, l.Topic, l.Partitions, totalLag(l.Lag, l.UnknownLags, l.Partitions), known(l.Worst))
		}
	}
	return s.print(lags, table)
}

func newGroupResetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "reset GROUP {--to POSITION | --shift N}", Short: "Move a stopped group's offsets", Args: operands(1, 1), ValidArgsFunction: completeGroups,
		Long:    "Move a stopped group's offsets. One outside a log becomes the log's nearer end.\n\n" + positionHelp,
		Example: "  weir group reset billing --to -2h\n  weir group reset billing --topic orders --partition 3 --shift 1",
	}
	to := addPositionFlag(cmd, "to", "", "the `POSITION` to read next")
	shift := cmd.Flags().Int64("shift", 0, "how many offsets to skip, or if negative to read again")
	topics := cmd.Flags().StringSliceP("topic", "t", nil, "only these `TOPICS`; otherwise all in which the group has an offset")
	partitions := addPartitionsFlag(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "show the new offsets, and change nothing")
	completeFlag(cmd, "topic", completeTopics)
	cmd.MarkFlagsOneRequired("to", "shift")
	cmd.MarkFlagsMutuallyExclusive("to", "shift")
	return destructive(cmd, func(ctx context.Context, s *session) error {
		if len(*partitions) > 0 && len(*topics) != 1 {
			return usagef("--partition needs one --topic")
		}
		request := change.ResetRequest{Group: s.args[0], Topics: *topics, Partitions: *partitions, Shift: *shift}
		if cmd.Flags().Changed("to") {
			request.To = &to.Position
		}
		reset, err := change.PlanReset(ctx, s.cl, request)
		if err != nil {
			return err
		}
		table := terminal.NewTable("TOPIC", "PARTITION", "COMMITTED", "NEW", "NEW-LAG")
		for _, m := range reset.Moves {
			table.Row(m.Topic, m.Partition, known(m.From), m.To, m.End-m.To)
		}
		if !*dryRun {
			if err := s.confirm(ctx, fmt.Sprintf("Move the offsets of %s?", reset.Group), table); err != nil {
				return err
			}
			if err := reset.Apply(ctx, s.cl); err != nil {
				return err
			}
		}
		return s.print(reset, table)
	})
}

func deleteGroups(ctx context.Context, s *session) error {
	groups, err := inspect.DescribeGroups(ctx, s.cl, s.args...)
	if err != nil {
		return err
	}
	stakes := terminal.NewTable("GROUP", "STATE", "OFFSETS")
	for _, g := range groups {
		stakes.Row(g.Name, g.State, len(g.Offsets))
	}
	if err := s.confirm(ctx, "Delete "+terminal.Count(len(groups), "group")+", with every offset?", stakes); err != nil {
		return err
	}
	return s.forEach("group", s.args, func(name string) (string, error) {
		deleted, err := s.admin.DeleteGroup(ctx, name)
		if err = cmp.Or(err, deleted.Err); errors.Is(err, kerr.NonEmptyGroup) {
			err = change.ErrActive
		}
		return "deleted", client.GroupError(name, client.WithMessage(err, deleted.ErrMessage))
	})
}
