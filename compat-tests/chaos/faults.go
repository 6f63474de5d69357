//go:build linux

package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"syscall"
	"time"
)

// resource is a set of things that a fault needs to itself.
type resource int

const (
	process resource = 1 << iota // of each target
	storage                      // of each target
	quorum
)

// errNoEffect marks a fault that found nothing to act on, or whose request the cluster did not take.
var errNoEffect = errors.New("no effect")

type faultKind struct {
	name    string
	targets int // how many nodes
	needs   resource
	weight  int  // its cards in the deck, if more than one
	lossy   bool // it destroys data, so its target is the round's victim
	// make returns once the fault has been made and undone.
	make func(context.Context, *fault) error
}

var faultKinds = []faultKind{
	{name: "kill", targets: 1, needs: process, weight: 2, make: killNodes},
	{name: "kill two", targets: 2, needs: process, make: killNodes},
	{name: "stop", targets: 1, needs: process, make: stopNode},
	{name: "freeze", targets: 1, needs: process, weight: 2, make: freezeNode},
	{name: "power cut", targets: 1, needs: process | storage, weight: 2, make: cutPower},
	{name: "power cut of all", targets: 4, needs: process | storage, make: cutPower},

	{name: "isolate", targets: 1, make: isolate},
	{name: "isolate from nodes", targets: 4, make: split(1)},
	{name: "split in halves", targets: 4, make: split(2)},
	{name: "cut a link", targets: 2, make: cutLink},
	{name: "drop packets one way", targets: 2, make: dropOneWay},
	{name: "block connections one way", targets: 2, make: blockOneWay},
	{name: "lose packets", targets: 1, make: losePackets},
	{name: "reset connections", targets: 1, make: resetConnections},

	{name: "hung disk", targets: 1, needs: storage, make: hangDisk},
	{name: "slow disk", targets: 1, needs: storage, make: slowDisk},
	{name: "failing disk", targets: 1, needs: process | storage, make: failDisk},
	{name: "almost full disk", targets: 1, needs: storage, make: almostFillDisk},
	{name: "full disk", targets: 1, needs: process | storage, make: fillDisk},
	{name: "flip a byte", targets: 1, needs: storage, weight: 2, lossy: true, make: flipByte},
	{name: "replace a disk", targets: 1, needs: process | storage | quorum, lossy: true, make: replaceDisk},

	{name: "reassign", weight: 2, make: reassign},
	{name: "move between directories", targets: 1, make: moveBetweenDirs},
	{name: "change the voters", targets: 1, needs: process | quorum, make: changeVoters},
}

// fault is one use of a kind.
type fault struct {
	*round
	kind    faultKind
	random  *rand.Rand
	targets []*node
}

func (f *fault) chooseTargets(victim *node) {
	f.targets = shuffled(f.random, f.nodes)[:f.kind.targets]
	switch {
	case f.kind.lossy:
		f.targets[0] = victim
	case f.kind.needs&quorum != 0:
		f.targets[0] = f.nextToChangeRole(f.targets[0])
	}
}

func (f *fault) claims() (claims []claim) {
	for _, what := range []resource{process, storage} {
		for _, n := range f.targets {
			if f.kind.needs&what != 0 {
				claims = append(claims, claim{n, what})
			}
		}
	}
	if f.kind.needs&quorum != 0 {
		claims = append(claims, claim{what: quorum})
	}
	return claims
}

// linger lets a fault last. The range spans the cluster's timeouts, so some are noticed and some not.
func (f *fault) linger(ctx context.Context) func() error {
	d := between(f.random, 100*time.Millisecond, 5*time.Second)
	return func() error {
		pause(ctx, d)
		return nil
	}
}

func (f *fault) each(act func(*node) error) func() error {
	return func() error { return eachNode(f.targets, act) }
}

func killNodes(ctx context.Context, f *fault) error {
	return inOrder(f.each((*node).kill), f.linger(ctx), f.each((*node).spawn))
}

func stopNode(ctx context.Context, f *fault) error {
	return inOrder(f.each((*node).stop), f.linger(ctx), f.each((*node).spawn))
}

func freezeNode(ctx context.Context, f *fault) error {
	return inOrder(f.targets[0].Freeze, f.linger(ctx), f.targets[0].Thaw)
}

// cutPower stops the disks first, so that the cut finds writes under way.
func cutPower(ctx context.Context, f *fault) error {
	seed, stall := f.random.Uint64(), between(f.random, 0, 100*time.Millisecond)
	cut := func(n *node) error {
		if err := n.disk.set(Condition{Hung: true}); err != nil {
			return err
		}
		pause(ctx, stall)
		return inOrder(n.excuse, func() error { return n.losePower(seed) })
	}
	return inOrder(f.each(cut), f.linger(ctx), f.each((*node).spawn))
}

func (n *node) losePower(seed uint64) error {
	if err := n.Signal(syscall.SIGKILL); err != nil {
		return err
	}
	return n.disk.cyclePower(seed, n.Kill)
}

func (f *fault) impairDisk(ctx context.Context, condition Condition) error {
	d := f.targets[0].disk
	return inOrder(func() error { return d.set(condition) }, f.linger(ctx), f.linger(ctx), func() error { return d.set(Condition{}) })
}

func hangDisk(ctx context.Context, f *fault) error { return f.impairDisk(ctx, Condition{Hung: true}) }

func slowDisk(ctx context.Context, f *fault) error {
	return f.impairDisk(ctx, Condition{FlushDelay: between(f.random, 50*time.Millisecond, time.Second)})
}

// failDisk ends as a repair would, with the machine switched off.
func failDisk(ctx context.Context, f *fault) error {
	n := f.targets[0]
	return inOrder(n.excuse, func() error { return n.disk.set(Condition{Failing: true}) }, f.linger(ctx),
		func() error { return n.losePower(f.random.Uint64()) }, n.spawn)
}

func (f *fault) leaveSpace(ctx context.Context, spare int64) error {
	d := f.targets[0].disk
	return inOrder(func() error { return d.fill(spare) }, f.linger(ctx), d.removeFiller)
}

// almostFillDisk reaches into the headroom that a node keeps, so it must refuse appends and live on.
func almostFillDisk(ctx context.Context, f *fault) error { return f.leaveSpace(ctx, 100<<20) }

// fillDisk leaves nothing, so the node's directories may fail until it is restarted.
func fillDisk(ctx context.Context, f *fault) error {
	n := f.targets[0]
	return inOrder(n.excuse, func() error { return f.leaveSpace(ctx, 0) }, n.Kill, n.spawn)
}

// replaceDisk keeps the quorum's members as they are until the node is one of them again.
func replaceDisk(ctx context.Context, f *fault) error {
	n := f.targets[0]
	return inOrder(n.kill, n.Wipe, n.spawn, func() error { return n.awaitServing(ctx) })
}
