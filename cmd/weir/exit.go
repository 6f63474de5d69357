package main

import (
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/terminal"
)

// Exit statuses, which docs/cli.md promises.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitUnreachable = 3
	exitDenied      = 4
	exitNotFound    = 5
	exitInterrupted = 128 + int(syscall.SIGINT)
	exitBrokenPipe  = 128 + int(syscall.SIGPIPE)
)

// usageError is a mistake in the command line, or in a file that it names.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitError is a failure with a status of its own.
type exitError struct {
	error
	status int
}

// classify gives the error of a command that is a cluster's client its status, and its advice.
func classify(err error, interrupted bool) error {
	_, misused := errors.AsType[usageError](err)
	_, classified := errors.AsType[exitError](err)
	status := exitFailure
	switch {
	case interrupted:
		status = exitInterrupted
	case classified:
		return err
	case misused, errors.Is(err, terminal.ErrNobodyToAsk):
		status = exitUsage
	case errors.Is(err, syscall.EPIPE) && errors.Is(err, errOutput):
		status = exitBrokenPipe
	case client.Unauthenticated(err):
		status, err = exitDenied, fmt.Errorf("%w\ncheck the credentials and sasl.mechanism in --%s", err, fileFlag)
	case client.Denied(err):
		status, err = exitDenied, fmt.Errorf("%w\nan administrator can allow this with `weir acl add`", err)
	case errors.Is(err, client.ErrUnreachable), errors.Is(err, errTimeout):
		status = exitUnreachable
	case errors.Is(err, client.ErrNotFound):
		status = exitNotFound
	}
	return exitError{err, status}
}

// execute runs a command line, reports any failure, and returns the exit status.
func execute(root *cobra.Command) int {
	understood := false
	noteStart(root, &understood)
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	status := exitFailure
	if exit, ok := errors.AsType[exitError](err); ok {
		status = exit.status
	} else if _, misused := errors.AsType[usageError](err); misused {
		status = exitUsage
	} else if !understood {
		status, err = exitUsage, fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	}
	if status != exitBrokenPipe { // the reader, such as head, has all that it wants
		warn(cmd, err)
	}
	return status
}

// noteStart sets started once cobra has accepted a command's arguments and flags.
func noteStart(cmd *cobra.Command, started *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			if err := checkLists(cmd.Flags()); err != nil {
				return err
			}
			*started = true
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		noteStart(sub, started)
	}
}

// checkLists refuses a list that was given empty, as by a script's unset variable. It would pass for
// one that was left out, which means every topic, partition, host or operation.
func checkLists(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		if list, ok := flag.Value.(pflag.SliceValue); ok && len(list.GetSlice()) == 0 {
			err = fmt.Errorf("--%s is empty", flag.Name)
		}
	})
	return err
}

func warn(cmd *cobra.Command, err error) {
	fmt.Fprintf(cmd.ErrOrStderr(), "weir: %s\n", terminal.AppendText(nil, []byte(err.Error())))
}

var errOutput = errors.New("cannot write the output")

// markedOutput tells a failure of the output from one of a connection.
type markedOutput struct{ io.Writer }

func (m markedOutput) Write(p []byte) (int, error) {
	n, err := m.Writer.Write(p)
	if err != nil {
		err = fmt.Errorf("%w: %w", errOutput, err)
	}
	return n, err
}
