package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/cluster"
)

func newMembersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "members", Short: "List, add and remove the voters of the embedded etcd",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		clusterCommand{name: "list", short: "Show each voter and its state", timeout: 10 * time.Second, remote: true}.build(listMembers),
		clusterCommand{
			name: "add", operand: "NODE_ID", short: "Let a node with the controller role join, and wait until it votes", timeout: time.Minute, remote: true,
		}.build(func(ctx context.Context, in invocation) error {
			return in.withNode("is a voter", func(admin *cluster.Admin, node int32) error { return admin.Add(ctx, node) })
		}),
		clusterCommand{
			name: "remove", operand: "NODE_ID", short: "Remove a voter, which stops if it is running", timeout: 30 * time.Second, remote: true,
		}.build(func(ctx context.Context, in invocation) error {
			return in.withNode("is no longer a voter", func(admin *cluster.Admin, node int32) error { return admin.Remove(ctx, node) })
		}),
	)
	return cmd
}

func listMembers(ctx context.Context, in invocation) error {
	return in.withAdmin(func(admin *cluster.Admin) error {
		state, err := admin.Describe(ctx)
		if err != nil {
			return err
		}
		const row = "%-6v %-9s %-17s %-9v %s\n"
		table := fmt.Sprintf(row, "NODE", "STATE", "MEMBER", "APPLIED", "ADDRESS")
		for _, v := range state.Voters {
			table += fmt.Sprintf(row, v.NodeID, roleOf(v, state.Leader), fmt.Sprintf("%x", v.ID), v.Applied, v.Address)
		}
		return in.printf("%s", table)
	})
}

func roleOf(v cluster.Voter, leader int32) string {
	switch {
	case v.Learner:
		return "learner"
	case v.NodeID == leader:
		return "leader"
	case v.Up:
		return "follower"
	case v.Applied > 0:
		return "no-quorum"
	}
	return "down"
}
