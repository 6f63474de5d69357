//go:build linux

// Command chaos breaks a cluster of real weir processes under real clients, and has
// simulator/history judge what the clients saw. It needs root. docs/testing.md describes it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	h "github.com/weirmq/weir/compat-tests/harness"
)

var (
	seed       = flag.Uint64("seed", 1, "chooses the faults and the load")
	minFaults  = flag.Int("faults", 1000, "faults: go on until this many have been made")
	duration   = flag.Duration("duration", 0, "faults, soak: go on for at least this long")
	pace       = flag.Duration("pace", 2500*time.Millisecond, "faults: mean time from the start of one to the next")
	roundTime  = flag.Duration("round", 2*time.Minute, "faults: time between full checks")
	onlyFaults = flag.String("only", "", "faults, disks: a pattern for the names of those to make")
	earlier    = flag.String("earlier", "", "roll: the binary to upgrade from")
	outputRoot = flag.String("out", h.Path("..", ".cache", "chaos"), "where the history and the nodes' logs go")
)

var scenarios = map[string]func(context.Context, *sandbox) error{
	"faults": runFaults,
	"disks":  runSickDisks,
	"roll":   runRoll,
	"soak":   runSoak,
}

// overrides are settings for every node.
var overrides = h.Props{}

func main() {
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	if len(os.Args) == 4 && os.Args[1] == deviceCommand {
		exitWith(serveDevice(os.Args[2], os.Args[3]))
	}
	flag.Func("set", "NAME=VALUE, a setting for every node; may be repeated", func(setting string) error {
		name, value, ok := strings.Cut(setting, "=")
		if !ok {
			return errors.New("it must be NAME=VALUE")
		}
		overrides[name] = value
		return nil
	})
	flag.Parse()
	scenario := scenarios[flag.Arg(0)]
	if scenario == nil || flag.NArg() != 1 {
		exitWith(errors.New("usage: chaos [options] faults|disks|roll|soak; -help lists the options"))
	}
	exitWith(run(flag.Arg(0), scenario))
}

func run(name string, scenario func(context.Context, *sandbox) error) error {
	box, err := enterSandbox(name)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	log.Printf("%s, seed %d, in %s", name, *seed, box.dir)
	if err := scenario(ctx, box); err != nil {
		return fmt.Errorf("%w\nThe history, the nodes' logs and their disks are in %s", err, box.dir)
	}
	log.Printf("%s passed", name)
	return nil
}

func exitWith(err error) {
	if err != nil {
		log.Fatal("FAILED: ", err)
	}
	os.Exit(0)
}
