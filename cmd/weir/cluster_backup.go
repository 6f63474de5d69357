package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/cluster"
)

func newBackupCommand() *cobra.Command {
	var stopped bool
	cmd := clusterCommand{
		name: "backup", operand: "FILE", short: "Save the metadata to a file", timeout: 30 * time.Second, remote: true,
	}.build(func(ctx context.Context, in invocation) (err error) {
		var backup *cluster.Backup
		if stopped || in.cfg.Alone() {
			backup, err = cluster.BackupStoppedNode(ctx, in.cfg, in.log)
		} else {
			err = in.withAdmin(func(admin *cluster.Admin) (err error) {
				backup, err = admin.TakeBackup(ctx)
				return err
			})
		}
		if err != nil {
			return err
		}
		image, err := backup.Image()
		if err != nil {
			return err
		}
		if err := backup.Save(in.operand); err != nil {
			return err
		}
		return in.printf("saved cluster %s at revision %d, with %d topics\n", image.ClusterID, image.Revision, image.TopicCount())
	})
	cmd.Flags().BoolVar(&stopped, "stopped", false, "read the configured voter's own directory while it is stopped, as for a lone node")
	cmd.MarkFlagsMutuallyExclusive("stopped", controllerFlag)
	return cmd
}

func newRestoreCommand() *cobra.Command {
	var replace bool
	cmd := clusterCommand{
		name: "restore", operand: "FILE", short: "Make a backup the metadata of a stopped cluster", timeout: time.Minute,
	}.build(func(ctx context.Context, in invocation) error {
		backup, err := cluster.ReadBackup(in.operand)
		if err != nil {
			return err
		}
		return restore(ctx, in, backup, replace)
	})
	cmd.Flags().BoolVar(&replace, "replace", false, "delete the cluster's keys that an external etcd still holds")
	return cmd
}

func newRecoverCommand() *cobra.Command {
	return clusterCommand{
		name: "recover", short: "Rebuild the quorum of a stopped cluster from one surviving voter", timeout: time.Minute,
	}.build(func(ctx context.Context, in invocation) error {
		if len(in.cfg.Etcd.Endpoints) > 0 {
			return errors.New("the cluster uses an external etcd: repair that, or use `weir cluster restore`")
		}
		// The survivor may have missed the last changes, so it is trusted no more than a backup.
		backup, err := cluster.BackupStoppedNode(ctx, in.cfg, in.log)
		if err != nil {
			return err
		}
		return restore(ctx, in, backup, false)
	})
}

func restore(ctx context.Context, in invocation, backup *cluster.Backup, replace bool) error {
	image, err := backup.Image()
	if err != nil {
		return err
	}
	if err := cluster.Restore(ctx, in.cfg, in.log, image, replace); err != nil {
		return err
	}
	return in.printf("restored cluster %s with %d topics: start this node, then the others\n", image.ClusterID, image.TopicCount())
}

func newReclaimCommand() *cobra.Command {
	return clusterCommand{
		name: "reclaim", short: "Free the space of etcd's history, and allow writes after a full quota", timeout: 2 * time.Minute, remote: true,
	}.build(func(ctx context.Context, in invocation) error {
		if err := cluster.Reclaim(ctx, in.cfg, in.log); err != nil {
			return err
		}
		return in.printf("reclaimed etcd's space\n")
	})
}
