package main

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/weirmq/weir/compat-tests/harness"
)

// load is a shape's producers on a topic, and the consumers that follow them.
type load struct {
	topic     *topic
	batch     harness.Batch
	coalesce  bool
	starts    map[string]map[int32]int64 // by leader's address, where each partition ended at first
	producers []*producer
	consumers []*consumer
	ended     chan error // one result from each consumer
	running   int
}

// withLoad connects a shape's producers, shared evenly among the leaders, for as long as use runs.
func (b *bench) withLoad(t *topic, s shape, use func(*load) error) (err error) {
	l := &load{topic: t, batch: s.newBatch(), coalesce: b.coalesce}
	defer func() { err = errors.Join(err, l.close()) }()
	if l.starts, err = t.ends(); err != nil {
		return err
	}
	for addr, ends := range l.starts {
		led := slices.Sorted(maps.Keys(ends))
		each := (s.connections + len(l.starts) - 1) / len(l.starts)
		for i := range each {
			p, err := s.acks.newProducer(addr, t, led, l.batch, s.batches)
			if err != nil {
				return err
			}
			p.turn = i * len(led) / each
			l.producers = append(l.producers, p)
		}
	}
	return use(l)
}

// follow starts one consumer for each leader, from the load's first record.
func (l *load) follow(stamped bool) error {
	l.ended = make(chan error, len(l.starts))
	for addr, starts := range l.starts {
		c, err := newConsumer(addr, l.topic, starts, checker{payload: l.batch.Records, stamped: stamped})
		if err != nil {
			return err
		}
		l.consumers, l.running = append(l.consumers, c), l.running+1
		go func() { l.ended <- c.run() }()
	}
	return nil
}

// produce saturates the brokers for a time, and returns once all is acknowledged.
func (l *load) produce(duration time.Duration) error {
	until := time.Now().Add(duration)
	return harness.InParallel(len(l.producers), func(i int) error { return l.producers[i].saturate(until, l.coalesce) })
}

// run is produce, and then waits until all is consumed too.
func (l *load) run(duration time.Duration) error {
	if err := l.produce(duration); err != nil {
		return err
	}
	return l.drain()
}

func (l *load) produced() (records int64) {
	for _, p := range l.producers {
		records += p.recordsSent()
	}
	return records
}

func (l *load) consumed() (records int64) {
	for _, c := range l.consumers {
		records += c.consumed.Load()
	}
	return records
}

// drain waits until the consumers have read exactly what the producers, now at rest, have sent.
func (l *load) drain() error {
	want := l.produced()
	for deadline := time.Now().Add(harness.Patience); l.consumed() < want && time.Until(deadline) > 0; {
		select {
		case err := <-l.ended:
			l.running--
			return err
		case <-time.After(time.Millisecond):
		}
	}
	if got := l.consumed(); got != want {
		return fmt.Errorf("%d records were acknowledged and %d consumed", want, got)
	}
	return nil
}

func (l *load) close() (err error) {
	for _, p := range l.producers {
		err = errors.Join(err, p.Close())
	}
	for _, c := range l.consumers {
		err = errors.Join(err, c.Close())
	}
	for range l.running {
		if ended := <-l.ended; !errors.Is(ended, net.ErrClosed) {
			err = errors.Join(err, ended)
		}
	}
	return err
}
