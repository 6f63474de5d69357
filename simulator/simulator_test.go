package simulator

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

const fixedSeeds = 200

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed")
	seedCount = flag.Uint64("seeds", fixedSeeds, "how many seeds to run")
	tell      = flag.Bool("story", false, "print all that happens")
)

// optionsFor gives a third of the seeds one node, and the rest three to five.
func optionsFor(seed uint64) Options {
	return Options{Seed: seed, Nodes: []int{1, 3, 4, 1, 3, 5}[seed%6]}
}

// ballastBytes of untouched memory for each processor keep the collector from running dozens of times a seed.
const ballastBytes = 64 << 20

// eachSeed shares the seeds among all processors, and stops after a few failures.
func eachSeed(t *testing.T, count uint64, run func(*Simulator, Options) error) {
	const failuresWorthSeeing = 10
	ballast := make([]byte, ballastBytes*runtime.GOMAXPROCS(0))
	defer runtime.KeepAlive(ballast)
	var taken, failures atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			var sim Simulator
			defer sim.Close()
			for i := taken.Add(1) - 1; i < count && failures.Load() < failuresWorthSeeing; i = taken.Add(1) - 1 {
				if err := run(&sim, optionsFor(*firstSeed+i)); err != nil {
					failures.Add(1)
					t.Errorf("%v\nreplay it with: make simulate SEED=%d", err, *firstSeed+i)
				}
			}
		})
	}
	workers.Wait()
}

func TestNothingAcknowledgedIsLost(t *testing.T) {
	var mu sync.Mutex
	counts := map[string]int{}
	eachSeed(t, *seedCount, func(sim *Simulator, options Options) error {
		if *tell {
			options.Story = os.Stdout
		}
		result, err := sim.Run(options)
		mu.Lock()
		defer mu.Unlock()
		for name, count := range result.Counts {
			counts[name] += count
		}
		return err
	})
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%9d %s", counts[name], name)
	}
	if *seedCount < fixedSeeds || t.Failed() {
		return
	}
	for _, name := range []string{
		"batch acknowledged", "batches fetched", "offset committed", "transaction committed", "retry recognised", "compaction",
		"consumer passed by retention", "follower diverged", "ISR change", "logs compared for an election", "reassignment",
		"ISR change in a move of the balancer",
		"power cut", "kill", "full disk", "disk error", "disk wiped", "hung disk",
		"pause", "network partition", "metadata write timed out and committed", "controller replaced", "frozen metadata store",
		"bit flipped", "damage repaired", "topic deleted", "topic created again", "transaction committed by the older protocol", "commit of a former owner refused",
		"member given a generation of a classic group", "member given a generation of a consumer group",
		"verdict confirmed", "verdict of a former holder refused", "dead letter",
		"stopped inside a commit", "stopped inside a checkpoint, flush or retention", "stopped inside a compaction",
		"stopped inside a truncation", "stopped inside a move", "stopped inside recovery",
	} {
		if counts[name] == 0 {
			t.Errorf("no seed had this: %s", name)
		}
	}
}

func TestSeedReplaysIdentically(t *testing.T) {
	var digests sync.Map
	eachSeed(t, max(*seedCount/10, 1), func(sim *Simulator, options Options) error {
		options.Digest = true
		first, _ := sim.Run(options) // A failure must replay too.
		options.Story = io.Discard
		var fresh Simulator
		defer fresh.Close()
		second, _ := fresh.Run(options)
		if !bytes.Equal(first.Digest, second.Digest) {
			return fmt.Errorf("seed %d gave %x and then %x", options.Seed, first.Digest, second.Digest)
		}
		if other, same := digests.LoadOrStore(string(first.Digest), options.Seed); same {
			return fmt.Errorf("seeds %d and %d gave the same digest", other, options.Seed)
		}
		return nil
	})
}
