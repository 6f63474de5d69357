package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/client/inspect"
	"github.com/weirmq/weir/cluster/balancer"
	"github.com/weirmq/weir/terminal"
)

func newBalanceCommand() *cobra.Command {
	leaf := func(name, short string, run func(context.Context, *session) error) *cobra.Command {
		return remote(&cobra.Command{Use: name, Short: short, Args: operands(0, 0), ValidArgsFunction: cobra.NoFileCompletions}, run)
	}
	enable := func(value string) func(context.Context, *session) error {
		return func(ctx context.Context, s *session) error {
			if _, err := inspect.Balance(ctx, s.cl); err != nil {
				return err
			}
			if err := s.configureCluster(ctx, kadm.SetConfig, "balancer.enable", value); err != nil {
				return err
			}
			return printBalance(ctx, s)
		}
	}
	return family("balance", "Watch, pause and resume the moves that keep brokers even",
		leaf("status", "Show each broker's replicas, and those on their way", printBalance),
		leaf("pause", "Cancel the balancer's moves and start no more, except to drain a broker", enable("false")),
		leaf("resume", "Let the balancer move replicas and leaders again", enable("true")))
}

func (s *session) configureCluster(ctx context.Context, op kadm.IncrementalOp, name, value string) error {
	altered, err := kadm.FirstE(s.admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Op: op, Name: name, Value: &value}}))
	return cmp.Or(err, client.WithMessage(altered.Err, altered.ErrMessage))
}

func printBalance(ctx context.Context, s *session) error {
	status, err := inspect.Balance(ctx, s.cl)
	if err != nil {
		return err
	}
	summary := terminal.NewTable().Row("BALANCER", map[bool]string{true: "on", false: "paused"}[status.Enabled])
	brokers := terminal.NewTable("BROKER", "STATE", "RACK", "REPLICAS", "LEADERS", "ARRIVING", "LEAVING", "PINNED")
	tables := []*terminal.Table{summary, brokers}
	for _, b := range status.Brokers {
		state := map[bool]string{true: "up", false: "down"}[b.Up]
		if b.Drained {
			state += ",drained"
		}
		brokers.Row(b.ID, state, b.Rack, b.Replicas, b.Leaders, b.Arriving, b.Leaving, b.Pinned)
		if len(b.Stuck) > 0 {
			tables = append(tables, stuckTable(b))
		}
	}
	return s.print(status, tables...)
}

func stuckTable(b balancer.BrokerStatus) *terminal.Table {
	table := terminal.NewTable(fmt.Sprintf("STAYS-ON-%d", b.ID), "REPLICAS", "BECAUSE")
	for _, stuck := range b.Stuck {
		table.Row(stuck.Topic, stuck.Replicas, string(stuck.Obstacle))
	}
	return table
}
