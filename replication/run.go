package replication

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/cluster/controller"
	"github.com/weirmq/weir/protocol"
)

const tickInterval = 100 * time.Millisecond

// Links are the ways out of this node.
type Links struct {
	// Dial connects to a broker's inter-broker listener.
	Dial func(ctx context.Context, node int32) (*protocol.Conn, error)
	// AlterISR asks the controller to change in-sync sets.
	AlterISR func(ctx context.Context, leader int32, brokerEpoch int64, changes []controller.ISRChange) ([]controller.ISRResult, error)
}

// Run drives the manager's timers, ISR changes and fetchers until ctx ends.
func (m *Manager) Run(ctx context.Context, links Links) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { m.runTicks(ctx) })
	running.Go(func() { m.runRestores(ctx, links) })
	running.Go(func() { m.runISRChanges(ctx, links) })
	for started := 0; wait(ctx, m.fetchers.added, nil); {
		for _, f := range m.Fetchers()[started:] {
			started++
			running.Go(func() { f.run(ctx, links) })
		}
	}
}

// wait returns false once ctx has ended.
func wait(ctx context.Context, changed <-chan struct{}, due <-chan time.Time) bool {
	select {
	case <-changed:
	case <-due:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (m *Manager) runTicks(ctx context.Context) {
	for wait(ctx, m.unsettled.signal, nil) && wait(ctx, nil, time.After(tickInterval)) {
		m.Tick(m.options.Now())
	}
}

func (m *Manager) runISRChanges(ctx context.Context, links Links) {
	for wait(ctx, m.proposing.signal, nil) {
		batch := m.TakeISRChanges()
		if len(batch.Changes) == 0 {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, m.Config().RequestTimeout)
		results, err := links.AlterISR(attempt, m.self, batch.BrokerEpoch, batch.Changes)
		cancel()
		m.FinishISRChanges(batch, results, err)
	}
}

func (f *Fetcher) run(ctx context.Context, links Links) {
	var conn *protocol.Conn
	hangUp := func() {
		if conn != nil {
			_ = conn.Close() // Nothing is owed to the leader.
			conn = nil
		}
	}
	defer hangUp()
	m := f.manager
	for ctx.Err() == nil {
		req, retryAt := f.NextRequest(m.options.Now())
		if req == nil {
			var due <-chan time.Time
			if !retryAt.IsZero() {
				due = time.After(retryAt.Sub(m.options.Now()))
			}
			if len(f.partitions) == 0 {
				hangUp()
			}
			wait(ctx, f.wake, due)
			continue
		}
		resp, err := f.exchange(ctx, links, &conn, req)
		if err != nil {
			hangUp()
			f.Fail(err, m.options.Now())
			continue
		}
		f.Handle(resp, m.options.Now())
	}
}

func (f *Fetcher) exchange(ctx context.Context, links Links, conn **protocol.Conn, req *kmsg.FetchRequest) (*kmsg.FetchResponse, error) {
	if err := f.manager.options.Store.Throttle(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, f.manager.Config().ReplicaSocketTimeout)
	defer cancel()
	if *conn == nil {
		var err error
		if *conn, err = links.Dial(ctx, f.Leader); err != nil {
			return nil, err
		}
	}
	resp, err := (*conn).RoundTrip(ctx, req)
	if err != nil {
		return nil, err
	}
	return resp.(*kmsg.FetchResponse), nil
}
