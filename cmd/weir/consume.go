package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/client/inspect"
	"github.com/weirmq/weir/client/pipe"
	"github.com/weirmq/weir/terminal"
)

const formatHelp = "In --format, %v is the value, %k the key, %t the topic, %p the partition, %o the offset, %d the timestamp,\n" +
	"and %h{%k=%v } each header. %v{hex} and %v{base64} encode, and \\n and \\t are as usual."

func newConsumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "consume TOPIC...", Short: "Print topics' records", Args: operands(1, -1), ValidArgsFunction: completeTopics,
		Long: "Print each record's value on a line, from the start of the topics, and wait for more.\n\n" + positionHelp + "\n\n" + formatHelp,
		Example: "  weir consume orders --exit\n  weir consume orders --from -10 --format '%p %o %k %v\\n'\n" +
			"  weir consume orders --group billing --json",
	}
	c := new(pipe.Consumer)
	flags := cmd.Flags()
	from := addPositionFlag(cmd, "from", "o", "the first `POSITION` to print; with --group, where it has no offset (default start)")
	until := addPositionFlag(cmd, "until", "", "stop before this `POSITION`, or at the present end if that is sooner")
	exit := flags.BoolP("exit", "e", false, "stop at the present end")
	partitions := addPartitionsFlag(cmd)
	flags.Int64VarP(&c.Limit, "count", "n", 0, "stop after this many records")
	flags.StringVarP(&c.Group, "group", "g", "", "read as a member of this `GROUP`, and commit what was printed")
	flags.BoolVar(&c.Uncommitted, "uncommitted", false, "also print the records of open and aborted transactions")
	flags.BoolVar(&c.JSON, jsonFlag, false, "print each record as a line of JSON")
	format := flags.StringP("format", "f", "", "how to print each record, such as '%k %v\\n'")
	completeFlag(cmd, "group", completeGroups)
	cmd.MarkFlagsMutuallyExclusive("exit", "until")
	cmd.MarkFlagsMutuallyExclusive("group", "partition")
	cmd.MarkFlagsMutuallyExclusive(jsonFlag, "format")
	addTargetFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		c.Topics, c.Partitions, c.From, c.Timeout = args, *partitions, from.Position, timeoutOf(cmd)
		c.Warn = func(err error) { warn(cmd, err) }
		if *exit {
			c.Until = new(inspect.End)
		} else if flags.Changed("until") {
			c.Until = &until.Position
		}
		switch {
		case flags.Changed("count") && c.Limit < 1:
			return usagef("--count must be at least 1")
		case flags.Changed("group") && c.Group == "":
			return usagef("--group is empty")
		case flags.Changed("format"):
			if c.Format, err = kgo.NewRecordFormatter(*format); err != nil {
				return usagef("--format: %w; see '%s --help'", err, cmd.CommandPath())
			}
		}
		return withTarget(cmd, func(ctx context.Context, target *client.Target) error { return consume(ctx, cmd, c, target) })
	}
	return cmd
}

func consume(ctx context.Context, cmd *cobra.Command, c *pipe.Consumer, target *client.Target) error {
	out := cmd.OutOrStdout()
	switch {
	case terminal.Is(out) && c.JSON:
		c.Escape = terminal.AppendJSON
	case terminal.Is(out):
		c.Escape = terminal.AppendText
	case isRegularFile(out): // the other end of a pipe may be printing to the same terminal
		defer showCounts(cmd, &c.Printed)()
	}
	// Dying of a closed pipe would leave a group waiting for this member's session to end.
	signal.Ignore(syscall.SIGPIPE)
	return c.Run(ctx, target, markedOutput{out})
}

func isRegularFile(stream any) bool {
	file, ok := stream.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}
