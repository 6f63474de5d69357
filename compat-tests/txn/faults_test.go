package txn_test

import (
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/compat-tests/harness"
)

// awaitInSync waits until every partition, the coordinators' included, has all its replicas in sync.
func awaitInSync(t *testing.T, c *harness.Cluster) {
	admin := kadm.NewClient(c.Client(t, quickRecovery...))
	harness.Eventually(t, "every replica to be in sync", func() error {
		topics, err := admin.ListTopicsWithInternal(harness.Context(t))
		for _, topic := range topics {
			for _, p := range topic.Partitions {
				if len(p.ISR) < len(p.Replicas) {
					err = fmt.Errorf("%s-%d has in-sync replicas %v", p.Topic, p.Partition, p.ISR)
				}
			}
		}
		return err
	})
}

// killInTurn kills each broker and then the application, and restarts it. progress returns once the
// application has committed more, which it must also do while a broker is down.
func killInTurn(t *testing.T, c *harness.Cluster, application func() *exec.Cmd, progress func(*harness.Process)) *harness.Process {
	running := harness.Background(t, application())
	progress(running)
	for i, node := range c.Nodes {
		awaitInSync(t, c)
		require.NoError(t, node.Kill())
		killed := time.Now()
		if i == 1 { // This time the application dies too, and must recover with a broker down.
			require.NoError(t, running.Kill())
			running = harness.Background(t, application())
		}
		progress(running)
		t.Logf("the application made progress %v after node %d was killed", time.Since(killed).Round(time.Millisecond), node.ID)
		require.NoError(t, c.Start(node))
	}
	return running
}

// awaitMore waits until the sink has count records, and fails at once if the application exits first.
func awaitMore(t *testing.T, application *harness.Process, sink *reader, count int) {
	t.Helper()
	harness.Until(t, "the application to commit more", func() bool { return len(sink.sofar()) >= count || !application.Running() })
	require.True(t, application.Running(), "the application exited")
}

func TestAcknowledgedCommitReachesEveryPartitionAfterItsCoordinatorDies(t *testing.T) {
	c := harness.Start(t, harness.Options{Nodes: 3})
	s := newSession(t, c, v2Flow)
	coordinatorID, _ := s.coordinator()
	coordinator, absent := c.Node(coordinatorID), c.Node(coordinatorID%3+1)
	// The marker cannot reach a topic whose only replica is down, so the coordinator dies midway.
	replicated := c.CreateTopic(t, 1)
	stranded := harness.PlaceTopic(t, coordinator.Addr, [][]int32{{absent.ID}})
	s.write(stranded, "debit")
	s.write(replicated, "credit")
	require.NoError(t, absent.Stop())
	s.finish(true)
	require.Equal(t, "PrepareCommit", s.describe().State)
	require.NoError(t, coordinator.Kill())
	require.NoError(t, absent.Spawn())
	require.NoError(t, coordinator.Spawn())

	s.awaitState("CompleteCommit")
	follow(t, c, stranded).requireValues("debit")
	follow(t, c, replicated).requireValues("credit")
}

func TestStreamsCountsExactlyWhileProcessesDie(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 3})
	source, sinkTopic, id, state := c.CreateTopic(t, 3), c.CreateTopic(t, 3), harness.Name(t), t.TempDir()
	sink, feeder := follow(t, c, sinkTopic), startFeeder(t, c, source)
	running := killInTurn(t, c,
		func() *exec.Cmd { return harness.Java("WindowedCounts", c.Bootstrap(), source, sinkTopic, id, state) },
		func(p *harness.Process) { awaitMore(t, p, sink, int(feeder.sent.Load())+100) })
	want := feeder.stop(t)
	awaitMore(t, running, sink, int(feeder.sent.Load()))

	got := map[string]int{}
	for _, record := range sink.sofar() {
		got[record.key]++
		require.Equal(t, strconv.Itoa(got[record.key]), record.value, "the counts of %s must rise by one", record.key)
	}
	require.Equal(t, want, got)
}

// feeder writes a steady stream of account names, spread over several one-minute windows.
type feeder struct {
	sent   atomic.Int64
	cancel context.CancelFunc
	done   chan error
	counts map[string]int // by account and window
}

func startFeeder(t *testing.T, c *harness.Cluster, topic string) *feeder {
	ctx, cancel := context.WithCancel(t.Context())
	f := &feeder{cancel: cancel, done: make(chan error, 1), counts: map[string]int{}}
	client, start := c.Client(t, quickRecovery...), time.Now().Add(-time.Hour)
	go func() {
		var err error
		for pace := time.Tick(20 * time.Millisecond); err == nil && ctx.Err() == nil; <-pace {
			records := make([]*kgo.Record, 5)
			for i := range records {
				n := int(f.sent.Add(1))
				account, at := fmt.Sprint("account", n%7), start.Add(time.Duration(n%300)*time.Second)
				records[i] = &kgo.Record{Topic: topic, Key: []byte(strconv.Itoa(n)), Value: []byte(account), Timestamp: at}
				f.counts[fmt.Sprint(account, "@", at.Truncate(time.Minute).UnixMilli())]++
			}
			err = client.ProduceSync(t.Context(), records...).FirstErr()
		}
		f.done <- err
	}()
	return f
}

func (f *feeder) stop(t *testing.T) map[string]int {
	f.cancel()
	require.NoError(t, <-f.done)
	return f.counts
}

func TestMessageCopierCopiesOnceWhileProcessesDie(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 3})
	source, sinkTopic, id := c.CreateTopic(t, 1), c.CreateTopic(t, 1), harness.Name(t)
	values, records := make([]string, 200_000), make([]*kgo.Record, 200_000)
	for i := range values {
		values[i] = strconv.Itoa(i)
		records[i] = &kgo.Record{Topic: source, Value: []byte(values[i])}
	}
	require.NoError(t, c.Client(t).ProduceSync(harness.Context(t), records...).FirstErr())
	copier := func(transactionSize string) *exec.Cmd {
		// The copier asks for stable offsets before it fences its predecessor, and so would wait for the
		// timeout of a transaction left open. Taking the ID first aborts that transaction.
		(&session{t: t, cluster: c, id: id}).init(time.Minute)
		return harness.Tool("transactional-message-copier", "--broker-list", c.Bootstrap(), "--transactional-id", id, "--consumer-group", id,
			"--input-topic", source, "--input-partition", "0", "--output-topic", sinkTopic, "--transaction-size", transactionSize, "--enable-random-aborts")
	}
	// Tiny transactions keep the copier busy through the faults; large ones then finish the job.
	sink := follow(t, c, sinkTopic)
	running := killInTurn(t, c, func() *exec.Cmd { return copier("2") },
		func(p *harness.Process) { awaitMore(t, p, sink, len(sink.sofar())+100) })
	require.NoError(t, running.Kill())
	harness.Run(t, copier("50000"))
	sink.requireValues(values...)
}
