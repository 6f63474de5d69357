package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/client/inspect"
	"github.com/weirmq/weir/cluster/balancer"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/terminal"
)

const (
	drainedSetting  = "balancer.drained.brokers"
	drainPollPeriod = 200 * time.Millisecond
)

func newDrainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "drain NODE", Short: "Move every replica off a broker, and give it no new ones", Args: operands(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		Long: "Move every replica off a broker, and give it no new ones. The cluster does the work, so it goes on\nif this command is interrupted.",
	}
	undo := cmd.Flags().Bool("cancel", false, "let the broker hold replicas again")
	unpin := cmd.Flags().Bool("unpin", false, "release the topics whose replicas a user placed on this broker, so that they move too")
	cmd.MarkFlagsMutuallyExclusive("cancel", "unpin")
	return destructive(cmd, func(ctx context.Context, s *session) error {
		node, err := strconv.ParseUint(s.args[0], 10, 31)
		if err != nil {
			return usagef("%q is not a node ID", s.args[0])
		}
		d := drain{s, int32(node)}
		if *undo {
			return s.forEach("broker", s.args, func(string) (string, error) { return "may hold replicas again", d.mark(ctx, kadm.SubtractConfig) })
		}
		if err := d.begin(ctx, *unpin); err != nil {
			return err
		}
		return d.await(ctx)
	})
}

type drain struct {
	*session
	node int32
}

func (d drain) mark(ctx context.Context, op kadm.IncrementalOp) error {
	return d.configureCluster(ctx, op, drainedSetting, strconv.Itoa(int(d.node)))
}

func (d drain) begin(ctx context.Context, unpin bool) error {
	before, err := inspect.BalanceOf(ctx, d.cl, d.node)
	if err != nil {
		return err
	}
	if err := d.mark(ctx, kadm.AppendConfig); err != nil || !unpin {
		return err
	}
	broker, err := inspect.BalanceOf(ctx, d.cl, d.node)
	if err != nil {
		return err
	}
	broker.Stuck = slices.DeleteFunc(broker.Stuck, func(s balancer.Stuck) bool { return s.Obstacle != balancer.Pinned })
	if len(broker.Stuck) == 0 {
		return nil
	}
	if err := d.confirm(ctx, "Let the balancer move every partition of these topics, from now on?", stuckTable(broker)); err != nil {
		// Only a drained broker says what is pinned to it, so the question could not come first.
		if !before.Drained {
			err = cmp.Or(d.mark(context.WithoutCancel(ctx), kadm.SubtractConfig), err)
		}
		return err
	}
	release := []kadm.AlterConfig{{Name: "balancer.partitions", Value: new(config.BalanceAll)}}
	for _, stuck := range broker.Stuck {
		altered, err := kadm.FirstE(d.admin.AlterTopicConfigs(ctx, release, stuck.Topic))
		if err = cmp.Or(err, client.WithMessage(altered.Err, altered.ErrMessage)); err != nil {
			return client.TopicError(stuck.Topic, err)
		}
	}
	return nil
}

// await returns once the broker is empty, or holds only replicas that cannot leave.
func (d drain) await(ctx context.Context) error {
	var most, left atomic.Int64
	d.stopProgress()
	d.stopProgress = terminal.ShowProgress(d.cmd.ErrOrStderr(), func(elapsed time.Duration) string {
		return fmt.Sprintf("%s %s left on broker %d, %s", progressBar(most.Load()-left.Load(), most.Load()),
			terminal.Count(left.Load(), "replica"), d.node, elapsed.Truncate(time.Second))
	})
	for {
		broker, err := inspect.BalanceOf(ctx, d.cl, d.node)
		if err != nil {
			return err
		}
		d.deadline.Reset(timeoutOf(d.cmd))
		most.Store(max(most.Load(), int64(broker.Replicas)))
		left.Store(int64(broker.Replicas))
		stuck := 0
		for _, s := range broker.Stuck {
			if s.Obstacle != balancer.Leaderless { // an election may be under way
				stuck += s.Replicas
			}
		}
		switch {
		case broker.Replicas == 0:
			return d.print(broker, terminal.NewTable().Row(fmt.Sprintf("broker %d is empty", d.node)))
		case !broker.Drained:
			return fmt.Errorf("the drain of broker %d was cancelled", d.node)
		case stuck == broker.Replicas:
			return errors.Join(d.print(broker, stuckTable(broker)), fmt.Errorf(
				"%s cannot leave broker %d: add --unpin for those that a user placed, or add a broker, disk room or memory", terminal.Count(stuck, "replica"), d.node))
		}
		if !async.Sleep(ctx, drainPollPeriod) {
			return ctx.Err()
		}
	}
}

func progressBar(done, total int64) string {
	const width = 30
	filled := int(done * width / max(total, 1))
	return "[" + strings.Repeat("#", filled) + strings.Repeat("-", width-filled) + "]"
}
