package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/client/inspect"
)

const positionHelp = "A POSITION is one of:\n" +
	"  start, end\n" +
	"  120                   an offset\n" +
	"  -10                   ten offsets before the end\n" +
	"  -90m, -2d             that long ago\n" +
	"  2026-05-01T12:00:00Z  a time with its zone, or @1777636800000 in milliseconds"

// positionFlag is the value of a flag that names a place in a log.
type positionFlag struct {
	inspect.Position
	text string
}

func addPositionFlag(cmd *cobra.Command, name, shorthand, usage string) *positionFlag {
	p := new(positionFlag)
	cmd.Flags().VarP(p, name, shorthand, usage)
	completeFlag(cmd, name, completeFrom("start", "end"))
	return p
}

func (p *positionFlag) String() string { return p.text }
func (p *positionFlag) Type() string   { return "position" }

func (p *positionFlag) Set(text string) (err error) {
	p.text = text
	p.Position, err = inspect.ParsePosition(text, time.Now())
	return err
}

func addPartitionsFlag(cmd *cobra.Command) *[]int32 {
	return cmd.Flags().Int32SliceP("partition", "p", nil, "only the partitions with these `NUMBERS`, separated by commas")
}
