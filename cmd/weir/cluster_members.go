package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/client/inspect"
	"github.com/weirmq/weir/cluster"
	"github.com/weirmq/weir/terminal"
)

func newMembersCommand() *cobra.Command {
	list := clusterCommand{name: "list", short: "Show each voter and its state", timeout: 10 * time.Second, remote: true}.build(listMembers)
	return family("members", "List, add and remove the voters of the embedded etcd",
		alsoThroughBrokers(list, func(ctx context.Context, s *session) error {
			voters, err := inspect.Voters(ctx, s.cl)
			if err != nil {
				return err
			}
			return s.print(voters, voterTable(voters))
		}),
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
}

func listMembers(ctx context.Context, in invocation) error {
	return in.withAdmin(func(admin *cluster.Admin) error {
		state, err := admin.Describe(ctx)
		if err != nil {
			return err
		}
		voters := []inspect.Voter{}
		for _, v := range state.Voters {
			voters = append(voters,
				inspect.Voter{ID: v.NodeID, State: roleOf(v, state.Leader), Member: fmt.Sprintf("%x", v.ID), Applied: int64(v.Applied), Address: v.Address})
		}
		return printResult(in.cmd, voters, voterTable(voters))
	})
}

func voterTable(voters []inspect.Voter) *terminal.Table {
	table := terminal.NewTable("NODE", "STATE", "MEMBER", "APPLIED", "ADDRESS")
	for _, v := range voters {
		table.Row(v.ID, v.State, v.Member, known(v.Applied), v.Address)
	}
	return table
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
