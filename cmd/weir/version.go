package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/release"
	"github.com/weirmq/weir/terminal"
)

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "version", Short: "Print the version", Args: operands(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return printResult(cmd, map[string]string{"version": release.Version(), "go": runtime.Version(), "platform": platform},
				terminal.NewTable().Row(fmt.Sprintf("weir %s (%s %s)", release.Version(), runtime.Version(), platform)))
		},
	}
	addJSONFlag(cmd)
	return cmd
}
