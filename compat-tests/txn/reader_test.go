package txn_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/compat-tests/harness"
)

// quickRecovery keeps a client's own pauses from dominating a test that kills brokers.
var quickRecovery = []kgo.Opt{
	kgo.MetadataMinAge(100 * time.Millisecond),
	kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
}

// reader follows a topic from its start under read_committed.
type reader struct {
	t *testing.T

	mu      sync.Mutex
	records []entry
	lost    error
}

type entry struct{ key, value string }

func follow(t *testing.T, c *harness.Cluster, topic string) *reader {
	r := &reader{t: t}
	client := c.Client(t, append(slices.Clone(quickRecovery),
		kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(500*time.Millisecond))...)
	var polling sync.WaitGroup
	t.Cleanup(polling.Wait)
	polling.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil; {
			r.poll(ctx, client)
		}
	})
	return r
}

func (r *reader) poll(ctx context.Context, client *kgo.Client) {
	fetches := client.PollFetches(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	fetches.EachError(func(_ string, _ int32, err error) {
		if _, lost := errors.AsType[*kgo.ErrDataLoss](err); lost {
			r.lost = err
		}
	})
	for record := range fetches.RecordsAll() {
		r.records = append(r.records, entry{string(record.Key), string(record.Value)})
	}
}

func (r *reader) sofar() []entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	require.NoError(r.t, r.lost)
	return r.records
}

// await returns the records once there are at least count.
func (r *reader) await(count int) []entry {
	r.t.Helper()
	harness.Eventually(r.t, "committed records", func() error {
		if got := len(r.sofar()); got < count {
			return fmt.Errorf("have %d of %d", got, count)
		}
		return nil
	})
	return r.sofar()
}

// requireValues checks everything up to the last wanted value, so anything wrongly visible before it fails.
func (r *reader) requireValues(want ...string) {
	r.t.Helper()
	got := r.await(len(want))
	for i := range want {
		if got[i].value != want[i] {
			require.Failf(r.t, "wrong committed record", "record %d is %q, want %q", i, got[i].value, want[i])
		}
	}
	require.Len(r.t, got, len(want))
}
