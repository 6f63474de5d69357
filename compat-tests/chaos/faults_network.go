//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
)

// rule is an iptables rule for the packets that reach a node.
type rule struct {
	at   *node
	text string
}

func dropFrom(source, at *node) rule { return rule{at, "-s " + source.address + " -j DROP"} }

func (f *fault) filter(ctx context.Context, rules ...rule) (err error) {
	for _, r := range rules {
		remove, failure := r.at.filter(r.text)
		if failure != nil {
			return failure
		}
		defer func() { err = errors.Join(err, remove()) }()
	}
	return f.linger(ctx)()
}

// isolate cuts a node off from clients too.
func isolate(ctx context.Context, f *fault) error {
	rules := []rule{{f.targets[0], "-j DROP"}}
	for _, n := range f.nodes {
		rules = append(rules, dropFrom(f.targets[0], n))
	}
	return f.filter(ctx, rules...)
}

// split parts the first few targets from the rest. Clients reach both sides.
func split(few int) func(context.Context, *fault) error {
	return func(ctx context.Context, f *fault) error {
		var rules []rule
		for _, a := range f.targets[:few] {
			for _, b := range f.targets[few:] {
				rules = append(rules, dropFrom(a, b), dropFrom(b, a))
			}
		}
		return f.filter(ctx, rules...)
	}
}

func cutLink(ctx context.Context, f *fault) error { return split(1)(ctx, f) }

func dropOneWay(ctx context.Context, f *fault) error {
	return f.filter(ctx, dropFrom(f.targets[0], f.targets[1]))
}

// blockOneWay stops the connections that one node opens to another, and leaves those opened the other way.
func blockOneWay(ctx context.Context, f *fault) error {
	ports := pick(f.random, []string{clientPort, controllerPort, clientPort + ":" + controllerPort})
	return f.filter(ctx, rule{f.targets[1], fmt.Sprintf("-s %s -p tcp --dport %s -j DROP", f.targets[0].address, ports)})
}

func losePackets(ctx context.Context, f *fault) error {
	return f.filter(ctx, rule{f.targets[0], "-m statistic --mode random --probability 0.3 -j DROP"})
}

func resetConnections(ctx context.Context, f *fault) error {
	return f.filter(ctx, rule{f.targets[0], "-p tcp -m statistic --mode random --probability 0.1 -j REJECT --reject-with tcp-reset"})
}
