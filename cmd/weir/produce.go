package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/client/pipe"
	"github.com/weirmq/weir/terminal"
)

const codecNames = "none, gzip, snappy, lz4 or zstd"

func codecNamed(name string) (codec kgo.CompressionCodec, known bool) {
	codec, known = map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[name]
	return codec, known
}

func newProduceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "produce TOPIC", Short: "Write standard input to a topic", Args: operands(1, 1), ValidArgsFunction: completeTopics,
		Long: "Write each line of standard input to a topic as a record.\n\n" +
			"It succeeds only if every record was acknowledged by all in-sync replicas, and stops at the first that fails.",
		Example: "  echo hello | weir produce greetings\n  weir produce orders --key-separator '\\t' < orders.tsv\n" +
			"  weir consume orders --exit --json | weir produce orders-copy --json",
	}
	p := new(pipe.Producer)
	flags := cmd.Flags()
	flags.VarP((*escapedFlag)(&p.KeySeparator), "key-separator", "K", "`TEXT` that parts each record's key from its value, such as : or \\t")
	flags.VarP((*escapedFlag)(&p.Delimiter), "delimiter", "D", "`TEXT` that ends each record, such as \\x00; every other byte is kept")
	flags.BoolVar(&p.Whole, "whole", false, "write all of the input as one record")
	flags.BoolVar(&p.JSON, jsonFlag, false, "each line is a record as 'consume --json' prints it")
	flags.BoolVar(&p.KeepPartition, "keep-partition", false, "with --json, write each record to the partition that it names")
	key := flags.StringP("key", "k", "", "the `KEY` of records that have none")
	headers := flags.StringArrayP("header", "H", nil, "a header for every record, as `KEY=VALUE` (repeatable)")
	partition := flags.Int32P("partition", "p", 0, "write to this partition; otherwise the key decides, as in Java's client")
	compression := flags.StringP("compression", "z", "none", codecNames)
	completeFlag(cmd, "compression", completeFrom("none", "gzip", "snappy", "lz4", "zstd"))
	cmd.MarkFlagsMutuallyExclusive(jsonFlag, "whole", "delimiter")
	cmd.MarkFlagsMutuallyExclusive(jsonFlag, "key-separator")
	cmd.MarkFlagsMutuallyExclusive("key", "key-separator")
	cmd.MarkFlagsMutuallyExclusive("partition", "keep-partition")
	addTargetFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p.Topic, p.Timeout = args[0], timeoutOf(cmd)
		if flags.Changed("key") {
			p.Key = append([]byte{}, *key...)
		}
		if flags.Changed("partition") {
			p.Partition = partition
		}
		for _, header := range *headers {
			name, value, found := strings.Cut(header, "=")
			if !found {
				return usagef("--header %q has no '='; write it as KEY=VALUE", header)
			}
			p.Headers = append(p.Headers, kgo.RecordHeader{Key: name, Value: append([]byte{}, value...)})
		}
		var known bool
		if p.Compression, known = codecNamed(*compression); !known {
			return usagef("--compression must be %s", codecNames)
		}
		if p.KeepPartition && !p.JSON {
			return usagef("--keep-partition needs --json")
		}
		return withTarget(cmd, func(ctx context.Context, target *client.Target) error { return produce(ctx, cmd, p, target) })
	}
	return cmd
}

func produce(ctx context.Context, cmd *cobra.Command, p *pipe.Producer, target *client.Target) error {
	in, notes := cmd.InOrStdin(), cmd.ErrOrStderr()
	stopProgress := func() {}
	if terminal.Is(in) {
		fmt.Fprintln(notes, "Type the records, and end with Ctrl-D.")
	} else {
		stopProgress = showCounts(cmd, &p.Acknowledged)
	}
	err := p.Run(ctx, target, in)
	stopProgress()
	if err == nil && terminal.Is(notes) {
		fmt.Fprintf(notes, "wrote %s to %s\n", terminal.Count(p.Acknowledged.Records.Load(), "record"), terminal.Line(p.Topic))
	}
	return err
}

func showCounts(cmd *cobra.Command, counts *pipe.Counts) (stop func()) {
	return terminal.ShowProgress(cmd.ErrOrStderr(), func(elapsed time.Duration) string {
		return terminal.Throughput(counts.Records.Load(), counts.Bytes.Load(), elapsed)
	})
}

// escapedFlag is bytes that may be spelt with Go's backslash escapes.
type escapedFlag []byte

func (f *escapedFlag) String() string { return string(*f) }
func (f *escapedFlag) Type() string   { return "text" }

func (f *escapedFlag) Set(text string) error {
	*f = nil
	for text != "" {
		r, multibyte, rest, err := strconv.UnquoteChar(text, 0)
		if err != nil {
			break
		}
		if text = rest; multibyte {
			*f = append(*f, string(r)...)
		} else {
			*f = append(*f, byte(r))
		}
	}
	if text != "" || *f == nil {
		return errors.New(`write some text, in which a backslash starts \t, \n, \r, \\ or \x00`)
	}
	return nil
}
