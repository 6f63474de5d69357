// Package cli runs weir's command line, as a user would, against whichever broker is under test.
package cli

import (
	"encoding/json"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// The exit statuses of docs/cli.md.
const (
	failed      = 1
	misused     = 2
	unreachable = 3
	denied      = 4
	notFound    = 5
	interrupted = 130
)

// weir runs commands with some flags added to each.
type weir struct {
	*testing.T
	flags []string
	input string
}

func at(t *testing.T, c *h.Cluster) weir {
	return weir{T: t, flags: []string{"--bootstrap-server", c.Bootstrap()}}
}

func shared(t *testing.T) (weir, *h.Cluster) {
	t.Parallel()
	c := h.Shared(t, 1)
	return at(t, c), c
}

func (w weir) reading(input string) weir {
	w.input = input
	return w
}

func (w weir) with(flags ...string) weir {
	w.flags = slices.Concat(w.flags, flags)
	return w
}

func (w weir) command(args ...string) *exec.Cmd {
	cmd := h.WithInput(h.WeirCommand(slices.Concat(args, w.flags)...), w.input)
	cmd.Env = append(cmd.Environ(), "WEIR_BOOTSTRAP_SERVER=", "WEIR_COMMAND_CONFIG=")
	return cmd
}

func (w weir) ok(args ...string) string {
	w.Helper()
	return h.Run(w, w.command(args...))
}

// fails returns the standard error of a command that must exit with the status.
func (w weir) fails(status int, args ...string) string {
	w.Helper()
	p := h.Background(w, w.command(args...))
	requireStatus(w.T, p, status)
	return p.Stderr()
}

// eventually runs a command until it succeeds with want in its output, in which runs of spaces count as one.
func (w weir) eventually(want string, args ...string) {
	w.Helper()
	h.Eventually(w, want, func() error {
		output, err := h.Output(w.command(args...))
		if err == nil && !strings.Contains(squeeze(output), want) {
			err = errors.New(output)
		}
		return err
	})
}

func requireStatus(t *testing.T, p *h.Process, status int) {
	t.Helper()
	exit, ok := errors.AsType[*exec.ExitError](p.Wait(h.Patience))
	require.True(t, ok, "it did not fail: %s%s", p.Stdout(), p.Stderr())
	require.Equal(t, status, exit.ExitCode(), p.Stderr())
}

func squeeze(table string) string {
	var squeezed strings.Builder
	for line := range strings.Lines(table) {
		squeezed.WriteString(strings.Join(strings.Fields(line), " ") + "\n")
	}
	return squeezed.String()
}

func decoded[T any](w weir, args ...string) (value T) {
	w.Helper()
	require.NoError(w, json.Unmarshal([]byte(w.with("--json").ok(args...)), &value))
	return value
}
