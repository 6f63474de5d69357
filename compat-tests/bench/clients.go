package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/compat-tests/harness"
)

const (
	clientPartitions = 12
	clientKeys       = 10_000
	clientEventBytes = 200
)

// realClient runs a producer and a group's one consumer, both at their defaults, for a time.
//
// Record n has the key n mod len(events), in decimal. Its value is n in eight bytes and then that key's
// event. The consumer must get each key's records once, whole and in order. elapsed runs from the
// consumer's having its partitions until it has the last record.
type realClient struct {
	name string
	run  func(t *topic, events [][]byte, duration time.Duration) (records int64, elapsed time.Duration, err error)
}

var realClients = []realClient{
	clientProgram("java", func(args ...string) *exec.Cmd { return harness.Java("KeyedLoad", args...) }),
	clientProgram("librdkafka", func(args ...string) *exec.Cmd { return harness.Python("keyed_load.py", args...) }),
	// By default its consumer stops fetching for a second whenever its queue is full, which decides its rate.
	clientProgram("librdkafka-no-pause", func(args ...string) *exec.Cmd {
		return harness.Python("keyed_load.py", append(args, "fetch.queue.backoff.ms=10")...)
	}),
	{name: "franz-go", run: runFranzGo},
}

func realClientNames() (names []string) {
	for _, c := range realClients {
		names = append(names, c.name)
	}
	return names
}

// clientProgram takes the events as lines of input, and prints the records and nanoseconds.
func clientProgram(name string, command func(args ...string) *exec.Cmd) realClient {
	return realClient{name, func(t *topic, events [][]byte, duration time.Duration) (records int64, elapsed time.Duration, err error) {
		cmd := command(t.on.Bootstrap(), t.name, strconv.FormatInt(duration.Nanoseconds(), 10))
		cmd.Stdin = bytes.NewReader(bytes.Join(events, []byte("\n")))
		p, err := harness.Spawn(cmd)
		if err != nil {
			return 0, 0, err
		}
		if err := p.Wait(duration + harness.Patience); err != nil {
			return 0, 0, fmt.Errorf("%s: %w\n%s", name, err, p.Stderr())
		}
		_, err = fmt.Sscan(p.Stdout(), &records, &elapsed)
		return records, elapsed, err
	}}
}

// clients measures real clients. They use more CPU than the brokers, so their rates have no target.
func (b *bench) clients(nodes int) error {
	contenders, err := b.contenders(nodes, b.rivals()...)
	if err != nil {
		return err
	}
	sides := sidesOf(contenders, asShipped)
	chosen := slices.DeleteFunc(slices.Clone(realClients), func(c realClient) bool { return !slices.Contains(b.clientNames, c.name) })
	cold, err := b.warmAll("all the clients", sides, perCPUSecond, b.clientTrial(chosen...))
	if err != nil {
		return err
	}
	for _, c := range chosen {
		title := c.name + ", " + nodesLabel(nodes)
		r, err := b.alternate(title, sides, b.clientTrial(c))
		if err != nil {
			return err
		}
		r.cold = cold
		b.report(r.row(title, asShipped, perCPUSecond, times(usualTarget)))
		b.report(r.row(title, asShipped, perSecond, target{}))
	}
	return nil
}

// clientTrial runs the clients at once, each on a new topic.
func (b *bench) clientTrial(clients ...realClient) trial {
	events, source := make([][]byte, clientKeys), newEvents()
	for key := range events {
		events[key] = source.next(clientEventBytes)
	}
	return func(on side) (got sample, err error) {
		topics := make([]*topic, len(clients))
		for i := range topics {
			if topics[i], err = on.createTopic(clientPartitions, nil); err != nil {
				return nil, err
			}
			if err := topics[i].awaitOwnGroup(); err != nil {
				return nil, err
			}
		}
		if _, err := on.settle(); err != nil {
			return nil, err
		}
		records, elapsed := make([]int64, len(clients)), make([]time.Duration, len(clients))
		got, err = on.meterTogether(len(clients), func(i int) (_ int64, err error) {
			records[i], elapsed[i], err = clients[i].run(topics[i], events, b.duration)
			return records[i], err
		})
		if err != nil {
			return nil, err
		}
		for i, t := range topics {
			got[perSecond] += float64(records[i]) / elapsed[i].Seconds()
			err = errors.Join(err, t.holds(records[i]))
		}
		return got, errors.Join(err, on.deleteTopics())
	}
}

// awaitOwnGroup waits until the group that has the topic's name is served, on whichever node.
func (t *topic) awaitOwnGroup() error {
	return t.on.withAdmin(func(ctx context.Context, admin *kadm.Client) error {
		return harness.Poll(harness.Patience, func() error {
			if _, err := admin.FetchOffsets(ctx, t.name); !errors.Is(err, kerr.GroupIDNotFound) {
				return err
			}
			return nil
		})
	})
}
