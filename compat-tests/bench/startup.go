package main

import (
	"errors"
	"time"
)

// startup times a new node from its launch until Metadata lists it, and weighs it a second later.
// Kafka's storage is formatted beforehand.
func (b *bench) startup() error {
	if err := b.fleet.retireAll(); err != nil {
		return err
	}
	for _, name := range b.brokers {
		if name != tunedName {
			if _, err := b.launch(name, 1); err != nil {
				return err
			}
		}
	}
	const title = "start to serving, then idle"
	r, err := b.alternate(title, sidesOf(b.fleet.running, asShipped), func(on side) (sample, error) {
		node := on.Nodes[0]
		if err := node.Prepare(); err != nil {
			return nil, err
		}
		elapsed, err := timed(node.Start)
		if err != nil {
			return nil, err
		}
		time.Sleep(time.Second)
		idle, err := on.usage()
		return sample{seconds: elapsed.Seconds(), residentMiB: mebibytes(idle.resident)}, errors.Join(err, node.Kill(), node.Wipe())
	})
	if err != nil {
		return err
	}
	b.report(r.row("start to serving", asShipped, seconds, times(10)))
	b.report(r.row("idle", asShipped, residentMiB, times(5)))
	return b.fleet.retireAll()
}
