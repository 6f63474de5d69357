package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/terminal"
)

const (
	serverFlag, serverVariable = "bootstrap-server", "WEIR_BOOTSTRAP_SERVER"
	fileFlag, fileVariable     = "command-config", "WEIR_COMMAND_CONFIG"
	propertyFlag               = "command-property"
	timeoutFlag                = "timeout"
	jsonFlag                   = "json"
	yesFlag                    = "yes"

	usualTimeout = 30 * time.Second
)

// addTargetFlags lets cmd name a cluster, as Kafka's tools do.
func addTargetFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringP(serverFlag, "b", "", "`HOST:PORT` of brokers, separated by commas (default $"+serverVariable+" or "+client.DefaultServer+")")
	flags.String(fileFlag, "", "Kafka client properties `FILE`, for TLS and SASL (default $"+fileVariable+")")
	flags.StringArrayP(propertyFlag, "X", nil, "a client property as `KEY=VALUE`, which beats the file (repeatable)")
	if flags.Lookup(timeoutFlag) == nil {
		flags.Duration(timeoutFlag, usualTimeout, "how long to wait for the cluster")
	}
}

// targetOf reads the flags of addTargetFlags.
func targetOf(cmd *cobra.Command) (*client.Target, error) {
	properties := map[string]string{}
	if path := cmp.Or(flagText(cmd, fileFlag), os.Getenv(fileVariable)); path != "" {
		var err error
		if properties, err = config.ReadProperties(path); err != nil {
			return nil, usagef("cannot read the client properties: %w", err)
		}
	}
	for i, property := range must(cmd.Flags().GetStringArray(propertyFlag)) {
		name, value, found := strings.Cut(property, "=")
		if !found {
			return nil, usagef("--%s number %d has no '='; write it as KEY=VALUE", propertyFlag, i+1)
		}
		properties[strings.TrimSpace(name)] = value
	}
	servers := flagText(cmd, serverFlag)
	if servers == "" && cmd.Flags().Changed(serverFlag) { // often a script's unset variable
		return nil, usagef("--%s is empty", serverFlag)
	}
	target, err := client.NewTarget(cmp.Or(servers, properties["bootstrap.servers"], os.Getenv(serverVariable)), properties)
	if err != nil {
		return nil, usageError{err}
	}
	if len(target.Unused) > 0 {
		warn(cmd, fmt.Errorf("these client properties have no effect: %s", strings.Join(target.Unused, ", ")))
	}
	return target, nil
}

func timeoutOf(cmd *cobra.Command) time.Duration      { return must(cmd.Flags().GetDuration(timeoutFlag)) }
func flagText(cmd *cobra.Command, name string) string { return must(cmd.Flags().GetString(name)) }
func flagSet(cmd *cobra.Command, name string) bool    { return must(cmd.Flags().GetBool(name)) }

// must is for errors that only a mistake in this program can cause, such as a flag that was never defined.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// withTarget runs use until it returns. A first signal ends its context, and a second the process.
func withTarget(cmd *cobra.Command, use func(context.Context, *client.Target) error) error {
	if timeoutOf(cmd) <= 0 {
		return usagef("--%s must be above zero", timeoutFlag)
	}
	target, err := targetOf(cmd)
	if err != nil {
		return err
	}
	ctx, restoreSignals := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer restoreSignals()
	context.AfterFunc(ctx, restoreSignals)
	if err = use(ctx, target); err == nil {
		return nil
	}
	return classify(err, ctx.Err() != nil)
}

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
	cmd.Flags().BoolP(yesFlag, "y", false, "do not ask for confirmation")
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

// confirm shows what is at stake and asks, unless --yes was given.
func (s *session) confirm(ctx context.Context, question string, stakes ...*terminal.Table) error {
	if flagSet(s.cmd, yesFlag) {
		return nil
	}
	s.pause()
	defer s.resume()
	if err := terminal.Print(s.cmd.ErrOrStderr(), stakes...); err != nil {
		return err
	}
	return terminal.Confirm(ctx, s.cmd.InOrStdin(), s.cmd.ErrOrStderr(), question)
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

func addJSONFlag(cmd *cobra.Command) { cmd.Flags().Bool(jsonFlag, false, "print JSON") }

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
