//go:build linux

package limits

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// siege is a node under a memory cap, and a well-behaved client that must go on being served.
type siege struct {
	*h.Cluster
	t     *testing.T
	node  *h.Node
	topic string
	alive context.Context // ends if the kernel kills the node

	producer, consumer *kgo.Client
	rounds             int
	slowest            time.Duration
}

func newSiege(t *testing.T) *siege {
	h.WeirOnly(t, "a JVM does not follow one memory budget")
	group := newCgroup(t)
	c := h.Start(t, h.Options{NoStart: true, Props: h.Props{"metrics.address": "127.0.0.1:0"}})
	s := &siege{Cluster: c, t: t, node: c.Node(1)}
	s.node.Wrapper = group.Wrapper()
	require.NoError(t, c.Start())
	alive, died := context.WithCancel(t.Context())
	s.alive = alive
	go func() {
		_ = s.node.Wait(time.Hour) // Any exit before the test's end is a failure.
		died()
	}()
	t.Cleanup(func() { require.True(t, s.node.Running(), "the node was killed") })
	require.Equal(t, float64(memoryLimit), s.metric("weir_memory_budget_bytes"), "memory.max.bytes follows the cgroup")
	s.topic = c.CreateTopic(t, 1)
	s.producer = c.Client(t, kgo.DefaultProduceTopic(s.topic), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	s.consumer = c.Client(t, kgo.ConsumeTopics(s.topic), kgo.ConsumerGroup(s.topic), kgo.DisableAutoCommit())
	s.serve()
	return s
}

func (s *siege) metric(name string) float64 {
	series, err := s.node.Metrics()
	require.NoError(s.t, err)
	require.Contains(s.t, series, name)
	return series[name]
}

// serve has the client write a small and a large record, read each exactly once, and commit.
func (s *siege) serve() {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.alive, h.Patience)
	defer cancel()
	began := time.Now()
	large := make([]byte, 600_000)
	_, _ = rand.Read(large) // It never fails.
	for _, value := range [][]byte{[]byte(strings.Repeat(fmt.Sprint("payment ", s.rounds), 20)), large} {
		acknowledged := make(chan error, 1)
		s.producer.Produce(ctx, &kgo.Record{Value: value}, func(_ *kgo.Record, err error) { acknowledged <- err })
		fetches := s.consumer.PollFetches(ctx)
		require.NoError(s.t, fetches.Err())
		records := fetches.Records()
		require.True(s.t, len(records) == 1 && slices.Equal(records[0].Value, value), "got %d records, or the wrong one", len(records))
		require.NoError(s.t, <-acknowledged)
	}
	require.NoError(s.t, s.consumer.CommitUncommittedOffsets(ctx))
	s.rounds, s.slowest = s.rounds+1, max(s.slowest, time.Since(began))
}

// endure serves the client for as long as the attacks run, and then checks that nothing was harmed.
func (s *siege) endure(attacks ...attack) {
	done := make(chan error, len(attacks))
	var launched []func() error
	for _, prepare := range attacks {
		launched = append(launched, prepare(s))
	}
	for _, run := range launched {
		go func() { done <- run() }()
	}
	pace := time.NewTicker(100 * time.Millisecond)
	defer pace.Stop()
	for running := len(attacks); running > 0; {
		select {
		case err := <-done:
			require.NoError(s.t, err)
			running--
		case <-pace.C:
		}
		s.serve()
	}
	// A client that arrives now is served too.
	require.NoError(s.t, s.Client(s.t).ProduceSync(h.Context(s.t), &kgo.Record{Topic: s.topic}).FirstErr())
	ends, err := kadm.NewClient(s.producer).ListEndOffsets(h.Context(s.t), s.topic)
	require.NoError(s.t, err)
	require.EqualValues(s.t, 2*s.rounds+1, ends[s.topic][0].Offset)
	s.t.Logf("peak resident memory %d MiB; %d rounds, the slowest %v; %v connections evicted",
		peakResidentMiB(s.t, s.node), s.rounds, s.slowest.Round(time.Millisecond), s.metric("weir_connections_evicted_total"))
}

var attacks = map[string]attack{
	"idle connections": idleConnections, "half-sent largest frames": halfSentFrames(100 * mib), "half-sent usual frames": halfSentFrames(mib),
	"expanding batches": expandingBatches, "consumers that never read": deafConsumers, "producer IDs": producerFlood,
}

func TestEveryAttackAtOnceUnderAMemoryCap(t *testing.T) {
	var all []attack
	for _, a := range attacks {
		all = append(all, a)
	}
	newSiege(t).endure(all...)
}

func TestEachAttackUnderAMemoryCap(t *testing.T) {
	h.FullOnly(t)
	for name, a := range attacks {
		t.Run(name, func(t *testing.T) { newSiege(t).endure(a) })
	}
}
