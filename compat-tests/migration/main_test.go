// Package migration moves topics from a real Kafka to weir with `weir migrate`.
package migration

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// eagerCleaner lets a test see compaction within seconds.
var eagerCleaner = h.Props{
	"log.cleaner.backoff.ms": "200", "log.cleaner.dedupe.buffer.size": "4194304",
	"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "1",
}

// outcome is what a run of `weir migrate --json` left.
type outcome struct {
	Topics []struct {
		Name, State, Message string
		Lag                  int64
	}
	Groups, Notes []string
	output        string
	status        int
}

// command runs `weir migrate` with the flags that reach one cluster.
type command []string

func (c command) try(t *testing.T, args ...string) (o outcome) {
	t.Helper()
	p, err := h.Spawn(h.WeirCommand(slices.Concat([]string{"migrate"}, args, c, []string{"--json", "--timeout", "80s"})...))
	require.NoError(t, err)
	err = p.Wait(h.Patience)
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		o.status = exit.ExitCode()
	} else {
		require.NoError(t, err, p.Stderr())
	}
	if o.output = p.Stdout() + p.Stderr(); p.Stdout() != "" {
		require.NoError(t, json.Unmarshal([]byte(p.Stdout()), &o))
	}
	return o
}

func (c command) run(t *testing.T, args ...string) outcome {
	t.Helper()
	o := c.try(t, args...)
	require.Zero(t, o.status, o.output)
	return o
}

func (c command) fails(t *testing.T, status int, message string, args ...string) {
	t.Helper()
	o := c.try(t, args...)
	require.Contains(t, o.output, message)
	require.Equal(t, status, o.status, o.output)
}

func (c command) await(t *testing.T, state, message string, topics ...string) {
	t.Helper()
	h.Eventually(t, "the state "+state, func() error {
		o := c.try(t, append([]string{"status"}, topics...)...)
		for _, topic := range o.Topics {
			if topic.State != state {
				return errors.New(o.output)
			}
			require.Contains(t, topic.Message, message)
		}
		if len(o.Topics) != len(topics) {
			return errors.New(o.output)
		}
		return nil
	})
}

// connector returns a client of one cluster.
type connector func(t testing.TB, options ...kgo.Opt) *kgo.Client

// record is all that a consumer sees of one.
type record struct {
	partition                int32
	offset                   int64
	time                     time.Time
	key, value, headers      string
	tombstone, control       bool
	transactional            bool
	compression, timestamped int
}

// readAll returns a topic's records and markers in order, and where its partitions start and end.
func readAll(t *testing.T, connect connector, topic string, isolation kgo.IsolationLevel) (records []record, bounds map[int32][2]int64) {
	t.Helper()
	cl := connect(t, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords(), kgo.MetadataMinAge(100*time.Millisecond))
	defer cl.Close()
	ctx, unread := h.Context(t), map[int32]bool{}
	starts, err := kadm.NewClient(cl).ListStartOffsets(ctx, topic)
	require.NoError(t, cmp.Or(err, starts.Error()))
	ends, err := kadm.NewClient(cl).ListEndOffsets(ctx, topic)
	require.NoError(t, cmp.Or(err, ends.Error()))
	bounds = map[int32][2]int64{}
	for partition, end := range ends[topic] {
		if bounds[partition] = [2]int64{starts[topic][partition].Offset, end.Offset}; end.Offset > bounds[partition][0] {
			unread[partition] = true
		}
	}
	for len(unread) > 0 {
		fetches := cl.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "reading %s, partitions %v", topic, unread)
		for _, r := range fetches.Records() {
			records = append(records, record{
				r.Partition, r.Offset, r.Timestamp, string(r.Key), string(r.Value), fmt.Sprint(r.Headers), r.Value == nil, r.Attrs.IsControl(),
				r.Attrs.IsTransactional(), int(r.Attrs.CompressionType()), int(r.Attrs.TimestampType()),
			})
			if r.Offset == bounds[r.Partition][1]-1 {
				delete(unread, r.Partition)
			}
		}
	}
	slices.SortStableFunc(records, func(a, b record) int { return cmp.Compare(a.partition, b.partition) })
	return records, bounds
}

func requireSameLog(t *testing.T, source, copied connector, topic string) {
	t.Helper()
	for _, isolation := range []kgo.IsolationLevel{kgo.ReadUncommitted(), kgo.ReadCommitted()} {
		want, wantBounds := readAll(t, source, topic, isolation)
		got, gotBounds := readAll(t, copied, topic, isolation)
		require.NotEmpty(t, want, topic)
		require.Equal(t, wantBounds, gotBounds, topic)
		require.Equal(t, len(want), len(got), topic)
		for i := range want {
			require.Equal(t, want[i], got[i], topic)
		}
	}
}

// requireSameCompactedLog allows for each side compacting at its own pace.
func requireSameCompactedLog(t *testing.T, source, copied connector, topic string) {
	t.Helper()
	var latest [2]map[string]record
	var bounds [2]map[int32][2]int64
	byOffset := map[[2]int64]record{}
	for side, connect := range []connector{source, copied} {
		var records []record
		records, bounds[side] = readAll(t, connect, topic, kgo.ReadCommitted())
		require.Less(t, int64(len(records)), bounds[side][0][1], "the log has no gaps")
		latest[side] = map[string]record{}
		for _, r := range records {
			at := [2]int64{int64(r.partition), r.offset}
			if other, both := byOffset[at]; both {
				require.Equal(t, other, r)
			}
			byOffset[at], latest[side][r.key] = r, r
		}
	}
	require.Equal(t, latest[0], latest[1])
	require.Equal(t, bounds[0][0][1], bounds[1][0][1])
}

func send(t *testing.T, cl *kgo.Client, topic string, values ...string) {
	t.Helper()
	for _, value := range values {
		require.NoError(t, cl.ProduceSync(h.Context(t), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	}
}

func commit(t *testing.T, admin *kadm.Client, group, topic string, offset int64) {
	t.Helper()
	offsets := kadm.Offsets{topic: {0: {Topic: topic, At: offset, LeaderEpoch: 0, Metadata: "note"}}}
	h.Eventually(t, "a commit", func() error { return admin.CommitAllOffsets(h.Context(t), group, offsets) })
}

func awaitOffset(t *testing.T, admin *kadm.Client, group, topic string, want int64) {
	t.Helper()
	h.Eventually(t, "the offset of "+group, func() error {
		offsets, err := admin.FetchOffsets(h.Context(t), group)
		if got := offsets[topic][0]; err == nil && (got.At != want || got.LeaderEpoch != -1 || got.Metadata != "note") {
			err = fmt.Errorf("it is %+v", got)
		}
		return err
	})
}
