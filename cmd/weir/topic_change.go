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
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/client/change"
	"github.com/weirmq/weir/client/inspect"
	"github.com/weirmq/weir/terminal"
)

func newTopicCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create TOPIC...", Short: "Create topics", Args: operands(1, -1), ValidArgsFunction: cobra.NoFileCompletions,
		Example: "  weir topic create orders --partitions 12 --config retention.ms=86400000",
	}
	partitions := cmd.Flags().Int32P("partitions", "p", -1, "how many partitions; -1 is the broker's num.partitions")
	replicas := cmd.Flags().Int16P("replication-factor", "r", -1, "how many replicas; -1 is the broker's default.replication.factor")
	pairs := cmd.Flags().StringArrayP("config", "c", nil, "a topic setting as `KEY=VALUE` (repeatable)")
	mayExist := cmd.Flags().Bool("if-not-exists", false, "leave a topic that exists as it is, and succeed")
	return remote(cmd, func(ctx context.Context, s *session) error {
		settings, err := parseSettings(*pairs)
		if err != nil {
			return err
		}
		return s.forEach("topic", s.args, func(name string) (string, error) {
			created, err := s.admin.CreateTopic(ctx, *partitions, *replicas, settings, name)
			if errors.Is(err, kerr.TopicAlreadyExists) && *mayExist {
				return "already exists", nil
			} else if err != nil {
				return "", client.TopicError(name, client.WithMessage(err, created.ErrMessage))
			}
			if created.NumPartitions < 0 { // Kafka tells only those who may read its settings
				return "created", nil
			}
			return fmt.Sprintf("created with %s and %s",
				terminal.Count(int(created.NumPartitions), "partition"), terminal.Count(int(created.ReplicationFactor), "replica")), nil
		})
	})
}

func parseSettings(pairs []string) (map[string]*string, error) {
	settings := map[string]*string{}
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, usagef("--config %q has no '='; write it as KEY=VALUE", pair)
		}
		settings[strings.TrimSpace(name)] = &value
	}
	return settings, nil
}

func newTopicAlterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "alter TOPIC", Short: "Change a topic's settings, or add partitions", Args: operands(1, 1), ValidArgsFunction: completeTopics,
		Example: "  weir topic alter orders --config retention.ms=604800000 --reset cleanup.policy",
	}
	partitions := cmd.Flags().Int32P("partitions", "p", 0, "the new number of partitions, which changes where keys go")
	pairs := cmd.Flags().StringArrayP("config", "c", nil, "a setting as `KEY=VALUE` (repeatable)")
	reset := cmd.Flags().StringSlice("reset", nil, "`SETTINGS` to return to their defaults")
	cmd.MarkFlagsOneRequired("partitions", "config", "reset")
	return destructive(cmd, func(ctx context.Context, s *session) error {
		settings, err := parseSettings(*pairs)
		if err != nil {
			return err
		}
		var changes []kadm.AlterConfig
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			changes = append(changes, kadm.AlterConfig{Op: kadm.SetConfig, Name: name, Value: settings[name]})
		}
		for _, name := range *reset {
			changes = append(changes, kadm.AlterConfig{Op: kadm.DeleteConfig, Name: name})
		}
		alteration := topicAlteration{s, s.args[0], changes, int(*partitions), cmd.Flags().Changed("partitions")}
		// Both parts are tried first, so that a mistake in one does not leave the other done.
		if err := alteration.apply(ctx, s.admin.ValidateAlterTopicConfigs, s.admin.ValidateUpdatePartitions); err != nil {
			return err
		}
		if err := alteration.confirm(ctx); err != nil {
			return err
		}
		return s.forEach("topic", s.args, func(string) (string, error) {
			return "changed", alteration.apply(ctx, s.admin.AlterTopicConfigs, s.admin.UpdatePartitions)
		})
	})
}

type topicAlteration struct {
	s          *session
	topic      string
	changes    []kadm.AlterConfig
	partitions int
	grows      bool
}

func (a topicAlteration) apply(ctx context.Context,
	alter func(context.Context, []kadm.AlterConfig, ...string) (kadm.AlterConfigsResponses, error),
	grow func(context.Context, int, ...string) (kadm.CreatePartitionsResponses, error),
) (err error) {
	if len(a.changes) > 0 {
		altered, failure := kadm.FirstE(alter(ctx, a.changes, a.topic))
		err = cmp.Or(failure, client.WithMessage(altered.Err, altered.ErrMessage))
	}
	if a.grows && err == nil {
		grown, failure := kadm.AnyE(grow(ctx, a.partitions, a.topic))
		err = cmp.Or(failure, client.WithMessage(grown.Err, grown.ErrMessage))
	}
	return client.TopicError(a.topic, err)
}

// confirm asks about whatever cannot be undone.
func (a topicAlteration) confirm(ctx context.Context) error {
	var risks []string
	if a.grows {
		risks = append(risks, "keys will go to other partitions, and partitions cannot be removed")
	}
	if slices.ContainsFunc(a.changes, func(c kadm.AlterConfig) bool {
		keepsAll := c.Value != nil && *c.Value == "-1"
		return c.Name == "cleanup.policy" || strings.HasPrefix(c.Name, "retention.") && !keepsAll
	}) {
		risks = append(risks, "records that the new settings do not keep will be deleted")
	}
	if len(risks) == 0 {
		return nil
	}
	return a.s.confirm(ctx, fmt.Sprintf("Change %s?", a.topic), terminal.NewTable().Row("Note: "+strings.Join(risks, "; ")+"."))
}

func newTopicDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete TOPIC...", Short: "Delete topics and their records", Args: operands(1, -1), ValidArgsFunction: completeTopics}
	mayLack := cmd.Flags().Bool("if-exists", false, "succeed if a topic does not exist")
	return destructive(cmd, func(ctx context.Context, s *session) error {
		stakes := terminal.NewTable("TOPIC", "PARTITIONS")
		for _, name := range s.args {
			leaders, err := inspect.Leaders(ctx, s.cl, name)
			if err != nil && (!*mayLack || !errors.Is(err, client.ErrNotFound)) {
				return err
			}
			stakes.Row(name, len(leaders))
		}
		if err := s.confirm(ctx, "Delete "+terminal.Count(len(s.args), "topic")+", with every record?", stakes); err != nil {
			return err
		}
		return s.forEach("topic", s.args, func(name string) (string, error) {
			deleted, err := s.admin.DeleteTopic(ctx, name)
			if errors.Is(err, kerr.UnknownTopicOrPartition) && *mayLack {
				return "does not exist", nil
			}
			return "deleted", client.TopicError(name, client.WithMessage(err, deleted.ErrMessage))
		})
	})
}

func newTopicTrimCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "trim TOPIC --before POSITION", Short: "Delete a topic's oldest records", Args: operands(1, 1), ValidArgsFunction: completeTopics,
		Long: "Delete a topic's oldest records.\n\n" + positionHelp, Example: "  weir topic trim orders --before -7d",
	}
	before := addPositionFlag(cmd, "before", "", "the first `POSITION` to keep")
	check(cmd.MarkFlagRequired("before"))
	partitions := addPartitionsFlag(cmd)
	return destructive(cmd, func(ctx context.Context, s *session) error {
		trim, err := change.PlanTrim(ctx, s.cl, s.args[0], *partitions, before.Position)
		if err != nil {
			return err
		}
		table := terminal.NewTable("PARTITION", "START", "NEW-START", "END")
		for _, p := range trim.Partitions {
			table.Row(p.Partition, p.Start, p.NewStart, p.End)
		}
		if err := s.confirm(ctx, "Delete the records before NEW-START?", table); err != nil {
			return err
		}
		if err := trim.Apply(ctx, s.cl); err != nil {
			return err
		}
		return s.print(trim, table)
	})
}
