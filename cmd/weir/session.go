package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/terminal"
)

// session is one run of a command that administers a cluster through Kafka's protocol.
type session struct {
	cmd   *cobra.Command
	args  []string
	cl    *kgo.Client
	admin *kadm.Client

	deadline     *time.Timer // ends the context; it stands still while a person is asked
	stopProgress func()
}

// remote makes cmd a command that connects to a cluster, and prints tables or JSON.
func remote(cmd *cobra.Command, run func(context.Context, *session) error) *cobra.Command {
	addTargetFlags(cmd)
	addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return withSession(cmd, args, run) }
	return cmd
}

// destructive is remote for a command that calls confirm.
func destructive(cmd *cobra.Command, run func(context.Context, *session) error) *cobra.Command {
	addYesFlag(cmd)
	return remote(cmd, run)
}

var errTimeout = errors.New("the cluster did not answer in time; a change may still take effect. Try `weir cluster health`, or raise --" + timeoutFlag)

func withSession(cmd *cobra.Command, args []string, run func(context.Context, *session) error) error {
	return withTarget(cmd, func(ctx context.Context, target *client.Target) (err error) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		timeout := timeoutOf(cmd)
		s := &session{cmd: cmd, args: args, deadline: time.AfterFunc(timeout, func() { cancel(errTimeout) })}
		s.resume()
		defer s.pause()
		if s.cl, err = target.Connect(ctx, kgo.RetryTimeout(timeout)); err != nil {
			return err
		}
		defer s.cl.Close()
		s.admin = kadm.NewClient(s.cl)
		s.admin.SetTimeoutMillis(int32(min(timeout, time.Hour).Milliseconds()))
		if err = run(ctx, s); errors.Is(err, context.Canceled) {
			return cmp.Or(context.Cause(ctx), err)
		}
		return err
	})
}

// pause clears the progress line and stops the timeout.
func (s *session) pause() {
	s.deadline.Stop()
	s.stopProgress()
}

func (s *session) resume() {
	s.deadline.Reset(timeoutOf(s.cmd))
	s.stopProgress = terminal.ShowProgress(s.cmd.ErrOrStderr(), func(elapsed time.Duration) string {
		return fmt.Sprintf("waiting for the cluster, %s", elapsed.Truncate(time.Second))
	})
}

func (s *session) confirm(ctx context.Context, question string, stakes ...*terminal.Table) error {
	if !flagSet(s.cmd, yesFlag) {
		s.pause()
		defer s.resume()
	}
	return confirm(ctx, s.cmd, question, stakes...)
}

// confirm shows what is at stake and asks, unless --yes was given.
func confirm(ctx context.Context, cmd *cobra.Command, question string, stakes ...*terminal.Table) error {
	if flagSet(cmd, yesFlag) {
		return nil
	}
	if err := terminal.Print(cmd.ErrOrStderr(), stakes...); err != nil {
		return err
	}
	return terminal.Confirm(ctx, cmd.InOrStdin(), cmd.ErrOrStderr(), question)
}

func (s *session) print(value any, tables ...*terminal.Table) error {
	s.stopProgress()
	return printResult(s.cmd, value, tables...)
}

// outcome is what became of one of the things that a command changes.
type outcome struct {
	Name   string `json:"name"`
	Result string `json:"result,omitempty"`
	Error  string `json:"error,omitempty"`
}

// forEach changes each named thing, whatever became of the others, and prints the results.
func (s *session) forEach(kind string, names []string, change func(name string) (result string, err error)) error {
	outcomes, lines := []outcome{}, terminal.NewTable()
	var failures []error
	for _, name := range names {
		result, err := change(name)
		if err != nil {
			outcomes, failures = append(outcomes, outcome{Name: name, Error: err.Error()}), append(failures, err)
			continue
		}
		outcomes = append(outcomes, outcome{Name: name, Result: result})
		lines.Row(fmt.Sprintf("%s %s: %s", kind, name, result))
	}
	return errors.Join(append(failures, s.print(outcomes, lines))...)
}

func printResult(cmd *cobra.Command, value any, tables ...*terminal.Table) error {
	if flagSet(cmd, jsonFlag) {
		return terminal.JSON(cmd.OutOrStdout(), value)
	}
	return terminal.Print(cmd.OutOrStdout(), tables...)
}

// known shows an unknown leader, offset or lag as an empty cell.
func known[N int32 | int64](n N) any {
	if n < 0 {
		return ""
	}
	return n
}
