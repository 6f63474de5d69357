package main

import (
	"time"

	"github.com/spf13/cobra"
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

func timeoutOf(cmd *cobra.Command) time.Duration { return must(cmd.Flags().GetDuration(timeoutFlag)) }

func flagText(cmd *cobra.Command, name string) string { return must(cmd.Flags().GetString(name)) }

func flagSet(cmd *cobra.Command, name string) bool { return must(cmd.Flags().GetBool(name)) }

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

func addYesFlag(cmd *cobra.Command) {
	cmd.Flags().BoolP(yesFlag, "y", false, "do not ask for confirmation")
}

func addJSONFlag(cmd *cobra.Command) { cmd.Flags().Bool(jsonFlag, false, "print JSON") }
