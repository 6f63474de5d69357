package main

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/compat-tests/harness"
)

// probeInterval separates a prober's writes and retries, and its looks at Metadata.
const probeInterval = 20 * time.Millisecond

// prober writes to one partition, a record at a time, and retries each as an idempotent client
// would. It turns to a new leader as soon as there is one, so that a stall measures the broker
// and not a client's timeouts.
type prober struct {
	*producer
	topic       *topic
	watcher     *watcher
	connectedTo int32 // 0 while there is no connection
	acked       atomic.Int64
	longest     time.Duration
}

func (p *prober) run(stop *atomic.Bool) error {
	defer p.hangUp()
	for ; !stop.Load(); time.Sleep(probeInterval) {
		start, request := time.Now(), p.next(0)
		for err := p.attempt(request); err != nil; err = p.attempt(request) {
			if code, ok := errors.AsType[*kerr.Error](err); ok && !code.Retriable {
				return fmt.Errorf("a client would have failed: %w", err)
			}
			if time.Since(start) > harness.Patience {
				return fmt.Errorf("a write stalled for %v: %w", harness.Patience, err)
			}
			p.hangUp()
			time.Sleep(probeInterval)
		}
		p.longest = max(p.longest, time.Since(start))
		p.acked.Add(1)
	}
	return nil
}

func (p *prober) attempt(request []byte) error {
	leader := p.watcher.leader(p.partitions[0])
	if leader == 0 {
		return errors.New("no leader is known")
	}
	if leader != p.connectedTo {
		p.hangUp()
		conn, err := dial(p.topic.on.Node(leader).Addr)
		if err != nil {
			return err
		}
		p.wire, p.connectedTo = conn, leader
	}
	if _, err := p.Write(request); err != nil {
		return err
	}
	for start := time.Now(); ; {
		if err := p.SetReadDeadline(time.Now().Add(probeInterval)); err != nil {
			return err
		}
		_, err := p.in.Peek(1)
		if err == nil {
			return errors.Join(p.SetReadDeadline(time.Now().Add(time.Second)), p.awaitAck())
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) || p.watcher.leader(p.partitions[0]) != leader || time.Since(start) > harness.Patience {
			return err
		}
	}
}

func (p *prober) hangUp() {
	_ = p.Close() // It may have failed, or be closed already.
	p.connectedTo = 0
}

// probes is a prober on every partition of a topic.
type probes struct {
	probers []*prober
	stop    atomic.Bool
}

// flowing waits until every partition has acknowledged a write that began after the call.
func (ps *probes) flowing() error {
	before := make([]int64, len(ps.probers))
	for i, p := range ps.probers {
		before[i] = p.acked.Load()
	}
	return harness.Poll(harness.Patience, func() error {
		for i, p := range ps.probers {
			if p.acked.Load() < before[i]+2 && !ps.stop.Load() {
				return fmt.Errorf("partition %d takes no writes", i)
			}
		}
		return nil
	})
}

// longestStall probes every partition while fault runs. It returns the longest that any write took
// and how many were acknowledged.
func (t *topic) longestStall(fault func(*probes) error) (longest time.Duration, acked int64, err error) {
	var ps probes
	err = t.watch(probeInterval, func(w *watcher) error {
		for partition := range int32(t.partitions) {
			p, err := allAcks.newProducer(t.on.Nodes[0].Addr, t, []int32{partition}, tiny.newBatch(), 1)
			if err != nil {
				return err
			}
			ps.probers = append(ps.probers, &prober{producer: p, topic: t, watcher: w})
		}
		return harness.InParallel(t.partitions+1, func(i int) error {
			defer ps.stop.Store(true)
			if i < t.partitions {
				return ps.probers[i].run(&ps.stop)
			}
			if err := ps.flowing(); err != nil {
				return err
			}
			if err := fault(&ps); err != nil {
				return err
			}
			return ps.flowing()
		})
	})
	for _, p := range ps.probers {
		longest, acked = max(longest, p.longest), acked+p.acked.Load()
	}
	return longest, acked, err
}
