// Command weir runs and administers a broker that speaks Kafka's protocol.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

func main() { os.Exit(execute(newRootCommand())) }

func newRootCommand() *cobra.Command {
	return family("weir", "A broker for Kafka clients that syncs before it acknowledges",
		newACLCommand(),
		newClusterCommand(),
		newConfigCommand(),
		newConsumeCommand(),
		newGroupCommand(),
		newLogCommand(),
		newMigrateCommand(),
		newProduceCommand(),
		newServerCommand(),
		newTopicCommand(),
		newUserCommand(),
		newVersionCommand(),
	)
}

// family is a command that only holds others.
func family(name, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, SilenceErrors: true, SilenceUsage: true, SuggestionsMinimumDistance: 2,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
				return fmt.Errorf("unknown command %q, which is close to %q", args[0], similar[0])
			}
			return fmt.Errorf("unknown command %q", args[0])
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(members...)
	return cmd
}

// operands accepts from least to most arguments, or any number from least if most is negative.
func operands(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("write it as '%s'", cmd.UseLine())
		}
		for _, arg := range args {
			if arg == "" { // often a script's unset variable
				return fmt.Errorf("an argument of '%s' is empty", cmd.UseLine())
			}
		}
		return nil
	}
}
