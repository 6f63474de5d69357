package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/client/inspect"
	"github.com/weirmq/weir/terminal"
)

func newTopicCommand() *cobra.Command {
	return family("topic", "List, describe, create, change and delete topics",
		newTopicListCommand(), newTopicDescribeCommand(), newTopicCreateCommand(), newTopicAlterCommand(), newTopicTrimCommand(), newTopicDeleteCommand())
}

func newTopicListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the topics", Args: operands(0, 0), ValidArgsFunction: cobra.NoFileCompletions}
	internal := cmd.Flags().Bool("internal", false, "include the brokers' own topics")
	return remote(cmd, func(ctx context.Context, s *session) error {
		topics, err := inspect.Topics(ctx, s.cl)
		if err != nil {
			return err
		}
		topics = slices.DeleteFunc(topics, func(t inspect.TopicSummary) bool { return t.Internal && !*internal })
		table := terminal.NewTable("TOPIC", "PARTITIONS", "REPLICAS", "UNDER-REPLICATED", "OFFLINE")
		for _, t := range topics {
			table.Row(t.Name, t.Partitions, t.ReplicationFactor, t.UnderReplicated, t.Offline)
		}
		return s.print(topics, table)
	})
}

func newTopicDescribeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "describe TOPIC", Short: "Show a topic's partitions, offsets and settings", Args: operands(1, 1), ValidArgsFunction: completeTopics}
	all := cmd.Flags().Bool("all", false, "include the settings that have their defaults")
	return remote(cmd, func(ctx context.Context, s *session) error {
		topic, err := inspect.DescribeTopic(ctx, s.cl, s.args[0])
		if err != nil {
			return err
		}
		partitions := terminal.NewTable("PARTITION", "LEADER", "EPOCH", "REPLICAS", "ISR", "START", "END")
		for _, p := range topic.Partitions {
			partitions.Row(p.Partition, known(p.Leader), p.LeaderEpoch, p.Replicas, p.ISR, known(p.Start), known(p.End))
		}
		tables := []*terminal.Table{terminal.NewTable().Row("TOPIC", topic.Name).Row("ID", topic.ID), partitions}
		if shown := slices.DeleteFunc(slices.Clone(topic.Configs), func(c inspect.Setting) bool { return c.Default && !*all }); len(shown) > 0 {
			tables = append(tables, settingsTable(shown))
		}
		return s.print(topic, tables...)
	})
}

func settingsTable(settings []inspect.Setting) *terminal.Table {
	table := terminal.NewTable("SETTING", "SOURCE", "VALUE")
	for _, c := range settings {
		value := ""
		if c.Sensitive {
			value = "(hidden)"
		} else if c.Value != nil {
			value = *c.Value
		}
		table.Row(c.Name, c.Source, value)
	}
	return table
}
