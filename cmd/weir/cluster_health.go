package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/cluster"
)

func newHealthCommand() *cobra.Command {
	var strict, local bool
	cmd := clusterCommand{
		name: "health", short: "Fail unless the node answers and every partition can be written", timeout: 5 * time.Second, remote: true,
	}.build(func(ctx context.Context, in invocation) (err error) {
		var health cluster.Health
		if !in.cmd.Flags().Changed(controllerFlag) {
			if health, err = cluster.ProbeNode(ctx, in.cfg); err != nil {
				return fmt.Errorf("node %d is not serving: %w", in.cfg.NodeID, err)
			}
		}
		if local {
			return in.printf("serving\n")
		}
		if !cluster.Alone(in.cfg) {
			err = in.withAdmin(func(admin *cluster.Admin) (err error) {
				health, err = admin.Health(ctx)
				return err
			})
		}
		switch {
		case err != nil:
			return fmt.Errorf("unhealthy: %w", err)
		case len(health.Failures) > 0 || strict && len(health.Warnings) > 0:
			return errors.New("unhealthy: " + strings.Join(append(health.Failures, health.Warnings...), "; "))
		case len(health.Warnings) > 0:
			return in.printf("degraded: %s\n", strings.Join(health.Warnings, "; "))
		}
		return in.printf("healthy\n")
	})
	cmd.Flags().BoolVar(&strict, "strict", false, "also fail if a node is down or a partition is under-replicated")
	cmd.Flags().BoolVar(&local, "local", false, "check only that the configured node answers")
	cmd.MarkFlagsMutuallyExclusive("local", "strict")
	cmd.MarkFlagsMutuallyExclusive("local", controllerFlag)
	return cmd
}

func newSafeToStopCommand() *cobra.Command {
	return clusterCommand{
		name: "safe-to-stop", operand: "NODE_ID", short: "Fail if stopping a node would break min.insync.replicas or etcd's quorum",
		timeout: 10 * time.Second, remote: true,
	}.build(func(ctx context.Context, in invocation) error {
		return in.withNode("is safe to stop", func(admin *cluster.Admin, node int32) error { return admin.SafeToStop(ctx, node) })
	})
}
