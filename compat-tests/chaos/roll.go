//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
)

// runRoll upgrades three nodes one at a time, as docs/operations.md says to, and then takes them back.
func runRoll(ctx context.Context, box *sandbox) error {
	if *earlier == "" {
		return errors.New("roll needs -earlier, the binary to upgrade from")
	}
	old, err := filepath.Abs(*earlier)
	if err != nil {
		return err
	}
	return box.withFleet(ctx, fleetOptions{nodes: 3, binary: old}, func(ctx context.Context, f *fleet) error {
		var played []*round
		for i, binary := range []string{"", old} {
			r, err := f.playRound(ctx, i+1, func(ctx context.Context, r *round) error { return r.rollTo(ctx, binary) })
			if err != nil {
				return err
			}
			played = append(played, r)
		}
		return errors.Join(played[0].retire(ctx), played[1].retire(ctx))
	})
}

func (r *round) rollTo(ctx context.Context, binary string) error {
	for _, n := range r.nodes {
		err := inOrder(
			func() error { return r.awaitProgress(ctx) },
			func() error {
				return await(ctx, n.String()+" to be safe to stop", func(context.Context) error {
					_, err := n.operate("safe-to-stop", fmt.Sprint(n.ID))
					return err
				})
			},
			n.stop, func() error { return n.useBinary(binary) }, n.spawn,
			func() error { return r.awaitHealthy(ctx) },
			func() error { return r.electPreferred(ctx) },
		)
		if err != nil {
			return err
		}
		r.announce("%s runs %s", n, n.Command[len(n.Command)-1])
	}
	return r.awaitProgress(ctx)
}

// electPreferred gives each node its share of the leaderships again.
func (f *fleet) electPreferred(ctx context.Context) error {
	return await(ctx, "the preferred leaders", func(ctx context.Context) error {
		if _, err := f.adminClient().ElectLeaders(ctx, 0, nil); err != nil {
			return err
		}
		described, err := f.nodes[0].describeHealthy()
		for name, p := range described {
			if p.Leader != p.Replicas[0] {
				return fmt.Errorf("%s is %+v", name, p)
			}
		}
		return err
	})
}
