package broker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/metrics"
)

// followerFetch stands beside the API keys: a follower's fetches mostly wait, and would hide consumers' times.
const followerFetch = kmsg.MaxKey + 1

// requestMeter times requests by API. A nil meter does nothing.
type requestMeter struct {
	latency       [followerFetch + 1]metrics.Histogram
	produceErrors [256]atomic.Int64 // by error code, counted from UNKNOWN_SERVER_ERROR
}

// timing is the stopwatch of one request. Queued replies embed it.
type timing struct {
	meter   *requestMeter
	api     kmsg.Key
	arrived time.Time
}

func (c *conn) timing() timing {
	return timing{c.node.monitoring.requests, kmsg.Key(c.header.Key), c.arrived}
}

func (t *timing) observe() { (&timingRun{*t, 1}).finish() }

func (t *timing) stopwatch() *timing { return t }

// timingRun counts, with one look at the clock, the requests that were read together and are answered together.
type timingRun struct {
	first timing
	count uint64
}

func (r *timingRun) add(t *timing) {
	if *t != r.first {
		r.finish()
		r.first, r.count = *t, 0
	}
	r.count++
}

func (r *timingRun) finish() {
	if t := &r.first; t.meter != nil {
		t.meter.latency[t.api].ObserveMany(time.Since(t.arrived), r.count)
	}
}

// observeCurrent counts the request that a connection has answered itself.
func (c *conn) observeCurrent() {
	t := c.timing()
	if req := &c.fetchRequest; t.api == kmsg.Fetch && (req.Version < 15 && req.ReplicaID >= 0 || req.ReplicaState.ID >= 0) {
		t.api = followerFetch
	}
	t.observe()
}

func (m *requestMeter) countProduceError(code int16) {
	if i := int(code - kerr.UnknownServerError.Code); m != nil && i >= 0 && i < len(m.produceErrors) {
		m.produceErrors[i].Add(1)
	}
}

func (n *Node) collectRequests(_ context.Context, s *metrics.Scrape) {
	m := n.monitoring.requests
	for i := range m.latency {
		key, name := kmsg.Key(i), kmsg.NameForKey(int16(i))
		if key == followerFetch {
			name = "FetchFollower"
		}
		if h := &m.latency[i]; h.Count() > 0 || key == kmsg.Produce || key == kmsg.Fetch {
			s.Histogram("weir_request_duration_seconds", "Time from reading a request to sending its reply. An API appears with its first request.", h, "api", name)
		}
	}
	var failed int64
	for i := range m.produceErrors {
		if count := m.produceErrors[i].Load(); count > 0 {
			failed += count
			s.Counter("weir_produce_errors_total", "Batches that were refused or timed out, by error.", float64(count),
				"error", kerr.TypedErrorForCode(int16(i)+kerr.UnknownServerError.Code).Message)
		}
	}
	s.Counter("weir_produce_failures_total", "Batches that were refused or timed out.", float64(failed))
	s.Counter("weir_authentication_failures_total", "Connections that failed to authenticate.", float64(n.failedLogins.Load()))
	n.conns.mu.Lock()
	open := n.conns.total
	n.conns.mu.Unlock()
	s.Gauge("weir_connections", "Open connections of clients and other brokers.", float64(open))
	s.Gauge("weir_connections_limit", "Connections that max.connections and the limit on open files allow.",
		float64(min(n.config().MaxConnections, descriptorsForClients())))
}
