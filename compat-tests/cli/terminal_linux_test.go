package cli

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// onTerminal runs a command on a pseudo-terminal, types the input, and returns what the screen was sent.
func (w weir) onTerminal(args ...string) (string, error) {
	cmd := w.command(args...)
	script := exec.Command("script", "--quiet", "--return", "--command", "'"+strings.Join(cmd.Args, "' '")+"'", "/dev/null")
	script.Env, script.Stdin = cmd.Env, cmd.Stdin
	return h.Output(script)
}

func TestRecordsCannotCommandATerminal(t *testing.T) {
	w, c := shared(t)
	topic := c.CreateTopic(t, 1)
	const hostile = "\x1b]0;title\a\u009b2J\u202e"
	w.reading(hostile).ok("produce", topic, "--whole")
	require.Equal(t, hostile+"\n", w.ok("consume", topic, "-e"), "a pipe gets the bytes")
	for flag, want := range map[string]string{"--exit": `\x1b]0;title\x07\u009b2J\u202e`, "--json": `\u001b]0;title\u0007\u009b2J\u202e`} {
		screen, err := w.onTerminal("consume", topic, "-e", flag)
		require.NoError(t, err)
		require.Contains(t, screen, want)
	}
}

func TestOnlyYesConfirms(t *testing.T) {
	w, c := shared(t)
	topic := c.CreateTopic(t, 1)
	_, err := w.reading("\n").onTerminal("topic", "delete", topic)
	require.ErrorContains(t, err, "nothing was changed")
	screen, err := w.reading("y\n").onTerminal("topic", "delete", topic)
	require.NoError(t, err)
	require.Contains(t, screen, "[y/N]")
	require.Contains(t, screen, topic+": deleted")
}
