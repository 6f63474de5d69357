//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	h "github.com/weirmq/weir/compat-tests/harness"
)

const soakSamples = 180

// soakSettings let whatever is bounded reach its bound in the first third of the run.
var soakSettings = h.Props{
	"log.tail.cache.bytes":                                       "8388608",
	"offsets.retention.minutes":                                  "1",
	"offsets.retention.check.interval.ms":                        "20000",
	"producer.id.expiration.ms":                                  "60000",
	"producer.id.expiration.check.interval.ms":                   "20000",
	"transactional.id.expiration.ms":                             "60000",
	"transaction.remove.expired.transaction.cleanup.interval.ms": "20000",
}

// gauge is flat if it grows by no more than a twentieth plus its noise.
type gauge struct {
	metric string
	noise  float64
}

var gauges = []gauge{
	{"process_resident_memory_bytes", 2 << 20},
	{"go_memstats_heap_inuse_bytes", 1 << 20},
	{"go_goroutines", 5},
	{"process_open_fds", 5},
	{"weir_etcd_size_bytes", 64 << 10},
}

// runSoak churns topics, groups and connections, and compares the last third of the run with the second.
func runSoak(ctx context.Context, box *sandbox) error {
	if *duration <= 0 {
		return errors.New("soak needs -duration")
	}
	options := fleetOptions{nodes: 3, settings: soakSettings, perNode: func(n *node) { n.Props["metrics.address"] = n.address + ":0" }}
	return box.withFleet(ctx, options, func(ctx context.Context, f *fleet) error {
		c := &churn{fleet: f}
		if err := c.warmUp(ctx); err != nil {
			return err
		}
		work, ctx := errgroup.WithContext(ctx)
		churning, stop := context.WithCancel(ctx)
		defer stop()
		for _, kind := range []func(context.Context, int) error{c.useTopic, c.useGroup, c.useConnections} {
			work.Go(func() (err error) {
				for number := 0; err == nil && pause(churning, churnPause); number++ {
					err = kind(ctx, number)
				}
				return err
			})
		}
		work.Go(func() error {
			defer stop()
			return f.watchGauges(ctx)
		})
		err := work.Wait()
		log.Printf("%d topics, %d groups and %d connections came and went", c.topics.Load(), c.groups.Load(), c.connections.Load())
		return err
	})
}

func (f *fleet) watchGauges(ctx context.Context) error {
	series := map[string][]float64{}
	nameOf := func(n *node, g gauge) string { return fmt.Sprint(n, " ", g.metric) }
	for range soakSamples {
		if !pause(ctx, *duration/soakSamples) {
			return ctx.Err()
		}
		for _, n := range f.nodes {
			metrics, err := n.Metrics()
			if err != nil {
				return err
			}
			for _, g := range gauges {
				if metrics[g.metric] == 0 {
					return fmt.Errorf("%s does not report %s", n, g.metric)
				}
				series[nameOf(n, g)] = append(series[nameOf(n, g)], metrics[g.metric])
			}
		}
	}
	encoded, err := json.Marshal(series)
	err = errors.Join(err, os.WriteFile(filepath.Join(f.box.dir, "samples.json"), encoded, 0o644))
	for _, n := range f.nodes {
		for _, g := range gauges {
			name, third := nameOf(n, g), soakSamples/3
			first, before, after := median(series[name][:third]), median(series[name][third:2*third]), median(series[name][2*third:])
			log.Printf("%-40s median of each third: %10.0f %10.0f %10.0f", name, first, before, after)
			if after > before*1.05+g.noise {
				err = errors.Join(err, fmt.Errorf("%s grew from %.0f to %.0f", name, before, after))
			}
		}
	}
	return err
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }
