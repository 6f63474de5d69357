package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/migrate"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/terminal"
)

const fromFlag, fromFileFlag = "from", "from-config"

func newMigrateCommand() *cobra.Command {
	return family("migrate", "Copy topics from a running Kafka, with their offsets, groups and ACLs",
		newLaunchCommand(migrate.Plan, "Show what start would copy, and what it cannot; without topics, for all"),
		newLaunchCommand(migrate.Start, "Mirror topics, or resume their mirrors; they are read-only until promoted"),
		newMigrateStatusCommand(), newPromoteCommand(), newMigrateStopCommand(), newAbandonCommand())
}

// askMigration gives the broker less time than the command has, so that it can say what it was waiting for.
func (s *session) askMigration(ctx context.Context, command *migrate.Command) (*migrate.Reply, error) {
	command.Topics = s.args
	s.deadline.Reset(timeoutOf(s.cmd) + command.Quiet)
	reply, err := migrate.Ask(ctx, s.cl.Request, command, timeoutOf(s.cmd)*4/5+command.Quiet)
	switch {
	case errors.Is(err, kerr.NetworkException):
		return nil, exitError{err, exitUnreachable}
	case client.Unauthenticated(err) && strings.HasPrefix(err.Error(), "the source"):
		return nil, exitError{fmt.Errorf("%s\ncheck the credentials in --%s", err.Error(), fromFileFlag), exitDenied}
	}
	return reply, err
}

// printMigration prints a reply, and fails if it refuses any topic.
func (s *session) printMigration(reply *migrate.Reply, tables ...*terminal.Table) error {
	if len(reply.Groups) > 0 {
		groups := terminal.NewTable("GROUP")
		for _, group := range reply.Groups {
			groups.Row(group)
		}
		tables = append(tables, groups)
	}
	if len(reply.ACLs) > 0 {
		acls := terminal.NewTable("PERMISSION", "PRINCIPAL", "HOST", "OPERATION", "TYPE", "NAME")
		for _, a := range reply.ACLs {
			acls.Row(a.Permission, a.Principal, a.Host, a.Operation, a.Type, a.Name)
		}
		tables = append(tables, acls)
	}
	if len(reply.Notes) > 0 {
		notes := terminal.NewTable()
		for _, note := range reply.Notes {
			notes.Row("note: " + note)
		}
		tables = append(tables, notes)
	}
	failures, status := []error{s.print(reply, tables...)}, 0
	for _, t := range reply.Topics {
		if t.State == migrate.Refused {
			failures = append(failures, fmt.Errorf("topic %q: %s", t.Name, t.Message))
			if cause := (&protocol.Error{Code: t.Code}); client.Denied(cause) {
				status = exitDenied
			} else if errors.Is(cause, kerr.UnknownTopicOrPartition) {
				status = cmp.Or(status, exitNotFound)
			}
		}
	}
	if status != 0 {
		return exitError{errors.Join(failures...), status}
	}
	return errors.Join(failures...)
}

func newLaunchCommand(action migrate.Action, short string) *cobra.Command {
	cmd := &cobra.Command{Use: string(action) + " --from ADDRESS TOPIC...", Short: short, Args: operands(0, -1), ValidArgsFunction: cobra.NoFileCompletions}
	flags := cmd.Flags()
	flags.String(fromFlag, "", "`HOST:PORT` of the source's brokers, as weir's brokers reach them, separated by commas")
	flags.String(fromFileFlag, "", "Kafka client properties `FILE` for the source, with TLS and SASL")
	all := flags.Bool("all", false, "take every topic but the brokers' own")
	factor := flags.Int16("replication-factor", 0, "replicas of each partition (default: the source's or this cluster's default, whichever is more)")
	skip := flags.Bool("skip-deleted", false, "pass over records that the source deletes before they are copied, instead of stopping")
	return remote(cmd, func(ctx context.Context, s *session) (err error) {
		switch {
		case *all && len(s.args) > 0, !*all && len(s.args) == 0 && action == migrate.Start:
			return usagef("name the topics, or give --all")
		case *factor < 0 || *factor == 0 && flags.Changed("replication-factor"):
			return usagef("--replication-factor must be above zero")
		}
		command := &migrate.Command{Action: action, ReplicationFactor: *factor, SkipDeleted: *skip}
		if command.Servers, command.Properties, err = sourceOf(cmd); err != nil {
			return usageError{err}
		}
		reply, err := s.askMigration(ctx, command)
		if err != nil {
			return err
		}
		table := terminal.NewTable("TOPIC", "STATE", "PARTITIONS", "REPLICAS", "OFFSETS", "SETTINGS")
		for _, t := range reply.Topics {
			var settings []string
			for _, name := range slices.Sorted(maps.Keys(t.Settings)) {
				settings = append(settings, name+"="+t.Settings[name])
			}
			table.Row(t.Name, t.State, t.PartitionCount, t.ReplicationFactor, known(t.Lag), strings.Join(settings, " "))
		}
		return s.printMigration(reply, table)
	})
}

// sourceOf reads the files that the source's properties name, since no broker will.
func sourceOf(cmd *cobra.Command) (servers string, properties map[string]string, err error) {
	if path := flagText(cmd, fromFileFlag); path != "" {
		if properties, err = config.ReadProperties(path); err != nil {
			return "", nil, fmt.Errorf("cannot read --%s: %w", fromFileFlag, err)
		}
	}
	if servers = cmp.Or(flagText(cmd, fromFlag), properties["bootstrap.servers"]); servers == "" {
		return "", nil, fmt.Errorf("name the source with --%s HOST:PORT", fromFlag)
	}
	target, err := client.NewTarget(servers, properties)
	if err == nil {
		properties, err = client.Portable(properties)
	}
	if err != nil {
		return "", nil, fmt.Errorf("the source's properties: %w", err)
	}
	if len(target.Unused) > 0 {
		warn(cmd, fmt.Errorf("these properties of the source have no effect: %s", strings.Join(target.Unused, ", ")))
	}
	return strings.Join(target.Servers, ","), properties, nil
}

func newMigrateStatusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status [TOPIC...]", Short: "Show how far each mirror has come", Args: operands(0, -1), ValidArgsFunction: completeTopics}
	detailed := cmd.Flags().Bool("partitions", false, "show each partition too")
	return remote(cmd, func(ctx context.Context, s *session) error {
		reply, err := s.askMigration(ctx, &migrate.Command{Action: migrate.Status})
		if err != nil {
			return err
		}
		topics := terminal.NewTable("TOPIC", "STATE", "COPIED", "LAG", "PROGRESS", "SOURCE", "PROBLEM")
		partitions := terminal.NewTable("TOPIC", "PARTITION", "LEADER", "START", "END", "SOURCE-END", "PROBLEM")
		for _, t := range reply.Topics {
			progress := ""
			if t.Lag == 0 {
				progress = "100%"
			} else if t.Lag > 0 {
				progress = fmt.Sprintf("%d%%", min(int(100*float64(t.Copied)/float64(t.Copied+t.Lag)), 99))
			}
			topics.Row(t.Name, t.State, t.Copied, known(t.Lag), progress, t.Source, t.Message)
			for _, p := range t.Partitions {
				partitions.Row(t.Name, p.Partition, known(p.Leader), known(p.Start), known(p.End), known(p.SourceEnd), p.Problem)
			}
		}
		if *detailed {
			return s.printMigration(reply, topics, partitions)
		}
		return s.printMigration(reply, topics)
	})
}

// changeMirrors sends a command, and prints what became of each topic.
func (s *session) changeMirrors(ctx context.Context, command *migrate.Command) error {
	reply, err := s.askMigration(ctx, command)
	if err != nil {
		return err
	}
	lines := terminal.NewTable()
	for _, t := range reply.Topics {
		lines.Row(fmt.Sprintf("topic %s: %s", t.Name, t.State))
	}
	return s.printMigration(reply, lines)
}

func newPromoteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "promote TOPIC...", Short: "End complete mirrors, and let their topics take writes", Args: operands(1, -1), ValidArgsFunction: completeTopics,
		Long: "End complete mirrors, and let their topics take writes. Stop the source's producers and consumers first.\nIf any topic is not ready, none is promoted.",
	}
	quiet := cmd.Flags().Duration("quiet", 5*time.Second, "how long the source must take no write and no commit")
	despite := cmd.Flags().Bool("despite-groups", false, "go on although a group's offsets here may not be its last ones at the source")
	return remote(cmd, func(ctx context.Context, s *session) error {
		if *quiet < 0 || *quiet > time.Hour {
			return usagef("--quiet must be between 0s and 1h")
		}
		return s.changeMirrors(ctx, &migrate.Command{Action: migrate.Promote, Quiet: *quiet, DespiteGroups: *despite})
	})
}

func newMigrateStopCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "stop TOPIC...", Short: "Pause mirrors until they are started again", Args: operands(1, -1), ValidArgsFunction: completeTopics}
	return remote(cmd, func(ctx context.Context, s *session) error {
		return s.changeMirrors(ctx, &migrate.Command{Action: migrate.Stop})
	})
}

func newAbandonCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "abandon TOPIC...", Short: "Let mirrors take writes as they are, without asking the source", Args: operands(1, -1), ValidArgsFunction: completeTopics,
	}
	return destructive(cmd, func(ctx context.Context, s *session) error {
		question := fmt.Sprintf("Never copy the rest of %s, and abort the transactions that are open in the copy?", terminal.Line(strings.Join(s.args, ", ")))
		if err := s.confirm(ctx, question); err != nil {
			return err
		}
		return s.changeMirrors(ctx, &migrate.Command{Action: migrate.Abandon})
	})
}
