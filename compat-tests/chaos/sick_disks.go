//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// runSickDisks hangs and slows the disk of a voter in each role, and reports how long the cluster
// takes to do without it. The long timeouts are put out of reach, so that passing owes nothing to them.
func runSickDisks(ctx context.Context, box *sandbox) error {
	only, err := regexp.Compile(*onlyFaults)
	if err != nil {
		return err
	}
	settings := h.Props{"log.dir.failure.timeout.ms": "3600000", "replica.lag.time.max.ms": "3600000"}
	return box.withFleet(ctx, fleetOptions{nodes: 4, ownDisks: true, settings: settings}, func(ctx context.Context, f *fleet) error {
		r, err := f.playRound(ctx, 1, func(ctx context.Context, r *round) error { return r.sickenEach(ctx, only) })
		if err != nil {
			return err
		}
		return r.retire(ctx)
	})
}

var sicknesses = []struct {
	name      string
	condition Condition
}{{"hung", Condition{Hung: true}}, {"slow", Condition{FlushDelay: 500 * time.Millisecond}}}

func (r *round) sickenEach(ctx context.Context, only *regexp.Regexp) error {
	trials := map[string]func(name string) error{"every disk slow": func(name string) error { return r.slowEveryDisk(ctx, name) }}
	for _, sickness := range sicknesses {
		for _, role := range []string{"a standby", "the controller", "etcd's leader"} {
			trials[sickness.name+" disk of "+role] = func(name string) error { return r.sicken(ctx, name, role, sickness.condition) }
		}
	}
	maps.DeleteFunc(trials, func(name string, _ func(string) error) bool { return !only.MatchString(name) })
	if len(trials) == 0 {
		return fmt.Errorf("no trial matches %q", only)
	}
	for _, name := range slices.Sorted(maps.Keys(trials)) {
		if err := trials[name](name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// slowEveryDisk stands for a load that all nodes share. Writes must go on although each counts as slow.
func (r *round) slowEveryDisk(ctx context.Context, name string) error {
	setAll := func(condition Condition) func() error {
		return func() error { return eachNode(r.nodes, func(n *node) error { return n.disk.set(condition) }) }
	}
	mostAreSlow := func(context.Context) error {
		report, err := r.nodes[0].operate("health")
		if strings.Count(report, "has a slow disk") < len(r.nodes)-1 {
			return errors.Join(fmt.Errorf("the cluster's health is %q", report), err)
		}
		return err
	}
	err := inOrder(setAll(Condition{FlushDelay: 250 * time.Millisecond}),
		func() error { return await(ctx, "most nodes to be slow", mostAreSlow) },
		func() error { return r.awaitMore(ctx, 200, 0) }, // A commit now takes longer than these clients wait.
		setAll(Condition{}))
	if err == nil {
		r.announce("%s: writes went on", name)
	}
	return err
}

func (r *round) sicken(ctx context.Context, name, role string, condition Condition) error {
	var sick *node
	err := inOrder(func() error { return r.awaitHealthy(ctx) }, func() error { return r.electPreferred(ctx) }, func() error {
		return await(ctx, role, func(context.Context) (err error) {
			sick, err = r.voterIn(role)
			return err
		})
	})
	if err != nil {
		return err
	}
	began := time.Now()
	if err := sick.disk.set(condition); err != nil {
		return err
	}
	// The sick node must learn of it too, or its clients would wait for their timeouts.
	for _, n := range r.nodes {
		if err := await(ctx, sick.String()+" to leave every ISR", func(context.Context) error { return n.seesNoUseOf(sick) }); err != nil {
			return err
		}
	}
	r.announce("%s (%s): it leads nothing and is in no ISR, as every node sees it, after %v", name, sick, time.Since(began).Round(10*time.Millisecond))
	return inOrder(func() error { return r.awaitProgress(ctx) }, func() error { return sick.disk.set(Condition{}) })
}

func (n *node) seesNoUseOf(sick *node) error {
	metadata, err := n.metadata()
	if err != nil {
		return err
	}
	for name, p := range layoutOf(metadata) {
		if p.ErrorCode != 0 || slices.Contains(p.ISR, sick.ID) {
			return fmt.Errorf("%s says that %s is %+v", n, name, p)
		}
	}
	return nil
}

func (f *fleet) voterIn(role string) (*node, error) {
	metadata, err := f.nodes[0].metadata()
	if err != nil {
		return nil, err
	}
	table, err := f.nodes[0].operate("members", "list")
	if err != nil {
		return nil, err
	}
	row := h.EtcdLeaderRow.FindStringSubmatch(table)
	for _, n := range f.currentVoters() {
		controls, leads := n.ID == metadata.ControllerID, row != nil && row[1] == strconv.Itoa(int(n.ID))
		if map[string]bool{"a standby": !controls && !leads, "the controller": controls, "etcd's leader": leads}[role] {
			return n, nil
		}
	}
	return nil, fmt.Errorf("node %d is the controller, and the voters are:\n%s", metadata.ControllerID, table)
}
