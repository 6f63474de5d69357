package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/client/inspect"
	"github.com/weirmq/weir/terminal"
)

func newDescribeClusterCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "describe", Short: "Show the brokers, and how partitions are spread over them", Args: operands(0, 0), ValidArgsFunction: cobra.NoFileCompletions}
	return remote(cmd, func(ctx context.Context, s *session) error {
		c, err := inspect.DescribeCluster(ctx, s.cl)
		if err != nil {
			return err
		}
		summary := terminal.NewTable().Row("CLUSTER", c.ID).Row("TOPICS", c.Topics).Row("PARTITIONS", c.Partitions).Row("PROBLEMS", len(c.Problems))
		brokers := terminal.NewTable("BROKER", "STATE", "ADDRESS", "RACK", "LEADERS", "REPLICAS")
		for _, b := range c.Brokers {
			brokers.Row(b.ID, map[bool]string{true: "up", false: "down"}[b.Up], b.Address(), b.Rack, b.Leaders, b.Replicas)
		}
		return s.print(c, summary, brokers)
	})
}

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "explain [TOPIC [PARTITION]]", Short: "Say why partitions are unavailable or under-replicated", Args: operands(0, 2), ValidArgsFunction: completeTopics,
	}
	return remote(cmd, func(ctx context.Context, s *session) error {
		c, err := inspect.DescribeCluster(ctx, s.cl, s.args[:min(len(s.args), 1)]...)
		if err != nil {
			return err
		}
		if len(s.args) == 2 {
			number, err := strconv.ParseUint(s.args[1], 10, 31)
			if err != nil {
				return usagef("%q is not a partition's number", s.args[1])
			}
			if err := inspect.CheckPartition(s.args[0], int32(number), c.Partitions); err != nil {
				return err
			}
			c.Partitions, c.Problems = 1, slices.DeleteFunc(c.Problems, func(p inspect.Problem) bool { return p.Partition != int32(number) })
		}
		if len(c.Problems) == 0 {
			return s.print(c.Problems, terminal.NewTable().Row(fmt.Sprintf("nothing is wrong with %s", terminal.Count(c.Partitions, "partition"))))
		}
		table := terminal.NewTable("TOPIC", "PARTITION", "STATE", "REASON")
		for _, p := range c.Problems {
			table.Row(p.Topic, p.Partition, p.State, p.Reason)
		}
		return s.print(c.Problems, table)
	})
}

// alsoThroughBrokers lets a command that finds its cluster from a node's configuration ask a broker instead.
func alsoThroughBrokers(cmd *cobra.Command, run func(context.Context, *session) error) *cobra.Command {
	addTargetFlags(cmd)
	addJSONFlag(cmd)
	fromConfiguration := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		namesNode := len(args) > 0 || slices.ContainsFunc([]string{controllerFlag, "override", "local"}, cmd.Flags().Changed)
		namesBroker := slices.ContainsFunc([]string{serverFlag, fileFlag, propertyFlag}, cmd.Flags().Changed)
		switch {
		case namesNode && namesBroker:
			return usagef("give a broker's address and client properties, or a node's configuration, not both")
		case namesBroker, !namesNode && os.Getenv(serverVariable)+os.Getenv(fileVariable) != "":
			return withSession(cmd, args, run)
		}
		return fromConfiguration(cmd, args)
	}
	return cmd
}
