package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/client/inspect"
	"github.com/weirmq/weir/cluster"
	"github.com/weirmq/weir/terminal"
)

func newHealthCommand() *cobra.Command {
	var strict, local bool
	cmd := clusterCommand{
		name: "health", short: "Fail unless the node answers and every partition can be written", timeout: 5 * time.Second, remote: true,
	}.build(func(ctx context.Context, in invocation) (err error) {
		var health cluster.Health
		if !in.cmd.Flags().Changed(controllerFlag) {
			if health, err = cluster.ProbeNode(ctx, in.cfg); err != nil {
				err = fmt.Errorf("node %d is not serving: %w", in.cfg.NodeID, err)
				return errors.Join(err, healthReport{Status: "unhealthy", Failures: []string{err.Error()}}.printJSON(in.cmd))
			}
		}
		if local {
			return healthReport{Status: "serving"}.print(in.cmd)
		}
		if !in.cfg.Alone() {
			err = in.withAdmin(func(admin *cluster.Admin) (err error) {
				health, err = admin.Health(ctx)
				return err
			})
		}
		return judgeHealth(health.Failures, health.Warnings, err, strict).print(in.cmd)
	})
	alsoThroughBrokers(cmd, func(ctx context.Context, s *session) error {
		health, err := inspect.CheckHealth(ctx, s.cl)
		s.pause()
		return judgeHealth(health.Failures, health.Warnings, err, strict).print(cmd)
	})
	cmd.Flags().BoolVar(&strict, "strict", false, "also fail if a node is down or a partition is under-replicated")
	cmd.Flags().BoolVar(&local, "local", false, "check only that the configured node answers")
	cmd.MarkFlagsMutuallyExclusive("local", "strict")
	cmd.MarkFlagsMutuallyExclusive("local", controllerFlag)
	return cmd
}

type healthReport struct {
	Status   string   `json:"status"`
	Failures []string `json:"failures"`
	Warnings []string `json:"warnings"`
}

func judgeHealth(failures, warnings []string, err error, strict bool) healthReport {
	r := healthReport{Status: "healthy", Failures: failures, Warnings: warnings}
	if err != nil {
		r.Failures = append(r.Failures, err.Error())
	}
	if len(r.Failures) > 0 || strict && len(warnings) > 0 {
		r.Status = "unhealthy"
	} else if len(warnings) > 0 {
		r.Status = "degraded"
	}
	return r
}

// print fails if the cluster is unhealthy.
func (r healthReport) print(cmd *cobra.Command) error {
	line := r.Status
	if findings := slices.Concat(r.Failures, r.Warnings); len(findings) > 0 {
		line += ": " + strings.Join(findings, "; ")
	}
	switch {
	case r.Status == "unhealthy":
		return errors.Join(errors.New(line), r.printJSON(cmd))
	case flagSet(cmd, jsonFlag):
		return r.printJSON(cmd)
	}
	return terminal.Print(cmd.OutOrStdout(), terminal.NewTable().Row(line))
}

// printJSON prints only if JSON was asked for.
func (r healthReport) printJSON(cmd *cobra.Command) error {
	r.Failures, r.Warnings = append([]string{}, r.Failures...), append([]string{}, r.Warnings...)
	return printResult(cmd, r)
}

func newSafeToStopCommand() *cobra.Command {
	return clusterCommand{
		name: "safe-to-stop", operand: "NODE_ID", short: "Fail if stopping a node would break min.insync.replicas or etcd's quorum",
		timeout: 10 * time.Second, remote: true,
	}.build(func(ctx context.Context, in invocation) error {
		return in.withNode("is safe to stop", func(admin *cluster.Admin, node int32) error { return admin.SafeToStop(ctx, node) })
	})
}
