//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// keptRounds is how many rounds' topics live on through later faults, before a last audit.
const keptRounds = 3

// faultSettings have the scrub and the balancer act within a round.
var faultSettings = h.Props{"log.scrub.interval.ms": "10000", "balancer.interval.ms": "5000"}

// runFaults makes overlapping faults, in rounds. The first round's topics stay to the end.
func runFaults(ctx context.Context, box *sandbox) error {
	only, err := regexp.Compile(*onlyFaults)
	if err != nil {
		return err
	}
	m := &nemesis{random: rand.New(rand.NewPCG(*seed, 0)), made: map[string]int{}, busy: map[claim]bool{}}
	m.kinds = slices.DeleteFunc(slices.Clone(faultKinds), func(kind faultKind) bool { return !only.MatchString(kind.name) })
	if len(m.kinds) == 0 {
		return fmt.Errorf("no fault matches %q", only)
	}
	return box.withFleet(ctx, fleetOptions{nodes: 4, ownDisks: true, settings: faultSettings}, func(ctx context.Context, f *fleet) error {
		m.began = time.Now()
		var kept []*round
		for number := 1; !m.finished(); number++ {
			r, err := f.playRound(ctx, number, m.disturb)
			if err != nil {
				return err
			}
			log.Printf("%d faults in %v", m.total(), time.Since(m.began).Round(time.Second))
			if kept = append(kept, r); len(kept) > keptRounds {
				if err := kept[1].retire(ctx); err != nil {
					return err
				}
				kept = slices.Delete(kept, 1, 2)
			}
		}
		for _, r := range kept {
			if err := r.retire(ctx); err != nil {
				return err
			}
		}
		for _, name := range slices.Sorted(maps.Keys(m.made)) {
			log.Printf("%5d %s", m.made[name], name)
		}
		return nil
	})
}

// nemesis deals faults from a shuffled deck, so that even a short run has every kind. The seed fixes
// the deck and what each fault draws; the cluster's timing decides which have to wait their turn.
type nemesis struct {
	random *rand.Rand
	kinds  []faultKind
	deck   []card
	began  time.Time

	mu   sync.Mutex
	made map[string]int
	busy map[claim]bool
}

type card struct {
	kind faultKind
	seed uint64
}

// claim is something that only one fault at a time may use. The cluster's own have no node.
type claim struct {
	node *node
	what resource
}

func (m *nemesis) total() (total int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, count := range m.made {
		total += count
	}
	return total
}

func (m *nemesis) finished() bool { return m.total() >= *minFaults && time.Since(m.began) >= *duration }

// disturb returns once its faults have ended. Only one node may lose data in a round, because
// nothing is promised if the last copies go before they are replaced.
func (m *nemesis) disturb(ctx context.Context, r *round) error {
	victim := pick(m.random, r.nodes)
	faults, ctx := errgroup.WithContext(ctx)
	for end := time.Now().Add(*roundTime); time.Now().Before(end) && !m.finished(); {
		if !pause(ctx, between(m.random, 0, 2**pace)) {
			break
		}
		if f := m.deal(r, victim); f != nil {
			faults.Go(func() error { return m.make(ctx, f) })
		}
	}
	return faults.Wait()
}

// deal returns the first fault of the deck whose claims are free, or nil.
func (m *nemesis) deal(r *round, victim *node) *fault {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.deck) < 4 {
		m.deck = append(m.deck, m.shuffled()...)
	}
	for i, c := range m.deck {
		f := &fault{round: r, kind: c.kind, random: rand.New(rand.NewPCG(c.seed, 0))}
		f.chooseTargets(victim)
		if claims := f.claims(); !slices.ContainsFunc(claims, func(c claim) bool { return m.busy[c] }) {
			for _, c := range claims {
				m.busy[c] = true
			}
			m.deck = slices.Delete(m.deck, i, i+1)
			return f
		}
	}
	return nil
}

func (m *nemesis) shuffled() (deck []card) {
	for _, kind := range m.kinds {
		for range max(kind.weight, 1) {
			deck = append(deck, card{kind, m.random.Uint64()})
		}
	}
	return shuffled(m.random, deck)
}

func (m *nemesis) make(ctx context.Context, f *fault) error {
	f.announce("begin: %s %v", f.kind.name, f.targets)
	err := f.kind.make(ctx, f)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range f.claims() {
		delete(m.busy, c)
	}
	switch {
	case errors.Is(err, errNoEffect):
		f.announce("  not counted: %s: %v", f.kind.name, err)
	case err != nil:
		return fmt.Errorf("%s %v: %w", f.kind.name, f.targets, err)
	default:
		f.announce("  end: %s %v", f.kind.name, f.targets)
		m.made[f.kind.name]++
	}
	return nil
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func shuffled[T any](random *rand.Rand, items []T) []T {
	items = slices.Clone(items)
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)+1))
}
