package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/terminal"
)

// release is set by packaging/dist, through the linker.
var release string

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "version", Short: "Print the version", Args: operands(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return printResult(cmd, map[string]string{"version": version(), "go": runtime.Version(), "platform": platform},
				terminal.NewTable().Row(fmt.Sprintf("weir %s (%s %s)", version(), runtime.Version(), platform)))
		},
	}
	addJSONFlag(cmd)
	return cmd
}

// version is the release, or else the tag or commit that the Go toolchain stamped into the binary.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" && info.Main.Version != "" {
		return info.Main.Version
	}
	return "devel"
}
