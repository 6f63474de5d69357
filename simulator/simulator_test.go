package simulator

import (
	"bytes"
	"flag"
	"io"
	"maps"
	"os"
	"slices"
	"testing"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed")
	seedCount = flag.Uint64("seeds", 60, "how many seeds to run")
	tell      = flag.Bool("story", false, "print all that happens")
)

// optionsFor gives a third of the seeds one node, and the rest three to five.
func optionsFor(seed uint64) Options {
	return Options{Seed: seed, Nodes: []int{1, 3, 4, 1, 3, 5}[seed%6]}
}

func TestNothingAcknowledgedIsLost(t *testing.T) {
	t.Parallel()
	const failuresWorthSeeing = 10
	counts, failures := map[string]int{}, 0
	for seed := *firstSeed; seed < *firstSeed+*seedCount && failures < failuresWorthSeeing; seed++ {
		options := optionsFor(seed)
		if *tell {
			options.Story = os.Stdout
		}
		result, err := Run(options)
		if err != nil {
			failures++
			t.Errorf("%v\nreplay it with: make simulate SEED=%d", err, seed)
		}
		for name, count := range result.Counts {
			counts[name] += count
		}
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%9d %s", counts[name], name)
	}
	if *seedCount < 60 || t.Failed() {
		return
	}
	for _, name := range []string{
		"batch acknowledged", "batches fetched", "offset committed", "transaction committed", "retry recognised", "compaction",
		"consumer passed by retention", "follower diverged", "ISR change", "logs compared for an election", "reassignment",
		"power cut", "kill", "full disk", "disk error", "disk wiped", "hung disk",
		"pause", "network partition", "metadata write timed out and committed", "controller replaced",
		"stopped inside a commit", "stopped inside a checkpoint, flush or retention", "stopped inside a compaction",
		"stopped inside a truncation", "stopped inside a move", "stopped inside recovery",
	} {
		if counts[name] == 0 {
			t.Errorf("no seed had this: %s", name)
		}
	}
}

func TestSeedReplaysIdentically(t *testing.T) {
	t.Parallel()
	var previous []byte
	for seed := *firstSeed; seed < *firstSeed+max(*seedCount/10, 1); seed++ {
		options := optionsFor(seed)
		first, _ := Run(options) // A failure must replay too.
		options.Story = io.Discard
		second, _ := Run(options)
		if !bytes.Equal(first.Digest, second.Digest) {
			t.Errorf("seed %d gave %x and then %x", seed, first.Digest, second.Digest)
		}
		if bytes.Equal(first.Digest, previous) {
			t.Errorf("seed %d gave the digest of the seed before it", seed)
		}
		previous = first.Digest
	}
}
