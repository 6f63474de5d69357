package main

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

// options are the command line.
type options struct {
	scenarios, brokers []string
	clientNames        []string
	shapes             []shape
	seed               uint64
	modes1, modes3     []mode
	runs               int
	duration           time.Duration
	warmLimit          time.Duration
	soakTime           time.Duration
	partitionCount     int
	inventoryCount     int
	offsetCount        int
	shrink             int
	storedGB           float64
	thorough           bool
	coalesce           bool
	spareController    bool
	dir, page          string
	weirSettings       harness.Props
	weirEnv            []string
}

func (o *options) parse(args []string) error {
	var all, usual []string
	for _, s := range scenarios {
		if all = append(all, s.name); !s.onRequest {
			usual = append(usual, s.name)
		}
	}
	brokers := []string{weirName, stockName, tunedName}
	o.weirSettings = harness.Props{}

	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	scenarioList := flags.String("scenarios", strings.Join(usual, ","), "what to measure, among "+strings.Join(all, ", "))
	brokerList := flags.String("brokers", strings.Join(brokers, ","), "whom to measure")
	shapeList := flags.String("shapes", "tiny,wide,bulk", "traffic for throughput and soak: names, or partitions:connections:batches:records:bytes:codec")
	clientList := flags.String("clients", strings.Join(realClientNames(), ","), "the real clients to run")
	modeList1 := flags.String("modes", "default,both,neither", "who syncs on 1 node: default (only weir), both, neither")
	modeList3 := flags.String("modes3", "default", "who syncs on 3 nodes")
	flags.Uint64Var(&o.seed, "seed", rand.Uint64N(10_000), "draws the sweep's random shapes; it differs each time unless given")
	flags.IntVar(&o.runs, "runs", 3, "runs of each measurement")
	flags.DurationVar(&o.duration, "duration", 2*time.Second, "length of one run")
	flags.DurationVar(&o.warmLimit, "warm", 20*time.Second, "longest warm-up of Kafka before a measurement, for each node; doubled the first time")
	flags.DurationVar(&o.soakTime, "soak", 10*time.Minute, "length of the soak")
	flags.IntVar(&o.partitionCount, "partitions", 5000, "partitions in the partitions scenario")
	flags.IntVar(&o.inventoryCount, "inventory", 100_000, "partitions in the inventory scenario")
	flags.IntVar(&o.offsetCount, "offsets", 1_000_000, "offsets in the coordinator-load scenario")
	flags.IntVar(&o.shrink, "shrink", 1, "divide the sizes in metadata, topics1, topics3, many-groups and wide-failover by this")
	flags.Float64Var(&o.storedGB, "stored", 20, "gigabytes in the large-log scenario")
	flags.BoolVar(&o.thorough, "thorough", false, "keep measuring both configurations of Kafka after the first scenarios")
	flags.BoolVar(&o.coalesce, "coalesce", true, "send requests that fall due together in one write")
	flags.BoolVar(&o.spareController, "spare-controller", false, "kill and freeze a node that is not the controller")
	flags.StringVar(&o.dir, "dir", "", "folder for the brokers' data (default: the temporary folder)")
	flags.StringVar(&o.page, "page", "", "a Markdown `file` in whose table and charts each finished scenario replaces its figures")
	flags.Func("override", "a `key=value` setting for weir; may be repeated", func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok {
			return errors.New("want key=value")
		}
		o.weirSettings[key] = value
		return nil
	})
	flags.Func("env", "a `NAME=value` variable for weir; may be repeated", func(text string) error {
		o.weirEnv = append(o.weirEnv, text)
		return nil
	})
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: name scenarios with -scenarios", flags.Arg(0))
	}
	if min(o.runs, o.partitionCount, o.inventoryCount, o.shrink) < 1 || min(o.duration, o.soakTime) <= 0 || o.storedGB <= 0 {
		return errors.New("-runs, -partitions, -inventory, -shrink, -stored, -duration and -soak must be positive")
	}
	return errors.Join(
		parseList(&o.scenarios, *scenarioList, oneOf(all)),
		parseList(&o.brokers, *brokerList, oneOf(brokers)),
		parseList(&o.clientNames, *clientList, oneOf(realClientNames())),
		parseList(&o.shapes, *shapeList, parseShape),
		parseList(&o.modes1, *modeList1, parseMode),
		parseList(&o.modes3, *modeList3, parseMode),
	)
}

func parseList[T any](into *[]T, list string, parse func(string) (T, error)) error {
	for text := range strings.SplitSeq(list, ",") {
		item, err := parse(text)
		if err != nil {
			return err
		}
		*into = append(*into, item)
	}
	return nil
}

func oneOf(names []string) func(string) (string, error) {
	return func(name string) (string, error) {
		if !slices.Contains(names, name) {
			return "", fmt.Errorf("%q is not one of %s", name, strings.Join(names, ", "))
		}
		return name, nil
	}
}

func parseMode(name string) (mode, error) {
	for _, m := range []mode{asShipped, bothSync, neitherSync} {
		if m.name == name {
			return m, nil
		}
	}
	return mode{}, fmt.Errorf("%q is not one of default, both, neither", name)
}
