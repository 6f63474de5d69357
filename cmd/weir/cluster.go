package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/weirmq/weir/cluster"
	"github.com/weirmq/weir/config"
)

const controllerFlag = "bootstrap-controller"

func newClusterCommand() *cobra.Command {
	cmd := family("cluster", "Check, change, back up and recover a cluster",
		newDescribeClusterCommand(), newExplainCommand(), newHealthCommand(), newSafeToStopCommand(), newMembersCommand(),
		newBalanceCommand(), newDrainCommand(),
		newBackupCommand(), newRestoreCommand(), newRecoverCommand(), newReclaimCommand())
	cmd.Long = "describe, explain, balance and drain ask a broker, and so can health and 'members list'. The others find\n" +
		"the cluster as `weir server` would: from a node's properties file, KAFKA_* variables and --override."
	return cmd
}

// invocation is one run of a cluster command.
type invocation struct {
	cmd     *cobra.Command
	cfg     *config.Broker
	log     *zap.Logger
	operand string
}

// clusterCommand describes what a cluster command takes besides a node's configuration.
type clusterCommand struct {
	name, operand, short string
	timeout              time.Duration
	remote               bool // whether --bootstrap-controller can stand in for the configuration
}

func (c clusterCommand) build(run func(context.Context, invocation) error) *cobra.Command {
	cmd := &cobra.Command{Use: c.name, Short: c.short}
	operands := 0
	if c.operand != "" {
		cmd.Use, operands = cmd.Use+" "+c.operand, 1
	}
	cmd.Use += " [server.properties]"
	timeout := cmd.Flags().Duration("timeout", c.timeout, "how long to wait for the cluster")
	var controllers, operand string
	if c.remote {
		cmd.Flags().StringVar(&controllers, controllerFlag, "", "host:port of voters, in place of a node's configuration; KAFKA_CLUSTER_SECRET gives their secret")
	}
	start := func(cmd *cobra.Command, cfg *config.Broker, log *zap.Logger) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		return run(ctx, invocation{cmd: cmd, cfg: cfg, log: log, operand: operand})
	}
	withConfig := configured(cmd, start).RunE
	cmd.Args = cobra.RangeArgs(operands, operands+1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if operands > 0 {
			operand, args = args[0], args[1:]
		}
		if controllers == "" {
			return withConfig(cmd, args)
		}
		if len(args) > 0 || cmd.Flags().Changed("override") {
			return errors.New("give --" + controllerFlag + " or a node's configuration, not both")
		}
		cfg, err := config.FromMap(map[string]string{
			"controller.quorum.bootstrap.servers": controllers, "process.roles": "broker", "node.id": "0", "cluster.secret": os.Getenv("KAFKA_CLUSTER_SECRET"),
		})
		if err != nil {
			return err
		}
		return start(cmd, cfg, newLogger(cmd.ErrOrStderr(), zapcore.WarnLevel))
	}
	return cmd
}

func (in invocation) withAdmin(use func(*cluster.Admin) error) error {
	admin, err := cluster.Connect(in.cfg, in.log)
	if err != nil {
		return err
	}
	defer admin.Close()
	return use(admin)
}

// withNode runs use with the operand as a node ID, and prints the outcome if it succeeds.
func (in invocation) withNode(outcome string, use func(*cluster.Admin, int32) error) error {
	node, err := strconv.ParseUint(in.operand, 10, 31)
	if err != nil {
		return fmt.Errorf("%q is not a node ID", in.operand)
	}
	if err := in.withAdmin(func(admin *cluster.Admin) error { return use(admin, int32(node)) }); err != nil {
		return err
	}
	return in.printf("node %d %s\n", node, outcome)
}

func (in invocation) printf(format string, args ...any) error {
	_, err := fmt.Fprintf(in.cmd.OutOrStdout(), format, args...)
	return err
}
