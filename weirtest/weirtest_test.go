package weirtest_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/weirmq/weir/weirtest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRecordsOutliveEachNode(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) {
			t.Parallel()
			cluster := weirtest.Start(t, weirtest.Nodes(nodes), weirtest.Topic("orders", 1))
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
			defer cancel()
			client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.MetadataMinAge(50*time.Millisecond))
			must(t, err)
			defer client.Close()
			var want, got string
			for id := 1; id <= nodes; id++ {
				want += fmt.Sprint(id)
				must(t, client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: fmt.Append(nil, id)}).FirstErr())
				must(t, cluster.StopNode(id))
				must(t, cluster.StartNode(id))
			}
			client.AddConsumeTopics("orders")
			for len(got) < len(want) {
				fetches := client.PollFetches(ctx)
				must(t, fetches.Err())
				fetches.EachRecord(func(r *kgo.Record) { got += string(r.Value) })
			}
			if got != want {
				t.Fatalf("read %q, want %q", got, want)
			}
		})
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	t.Parallel()
	for want, option := range map[string]weirtest.Option{
		"1 to 9 nodes":           weirtest.Nodes(0),
		"log.dirs cannot be set": weirtest.Set("log.dirs", "/data"),
		"num.partitons":          weirtest.Set("num.partitons", "3"),
		`topic "a b"`:            weirtest.Topic("a b", 1),
	} {
		if _, err := weirtest.Launch(t.Context(), option); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestTheProcessIsLeftAsItWas(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	t.Setenv("KAFKA_NUM_PARTITIONS", "not a number")
	t.Chdir(temp)
	state := func() string {
		collector := []metrics.Sample{{Name: "/gc/gogc:percent"}, {Name: "/gc/gomemlimit:bytes"}}
		metrics.Read(collector)
		return fmt.Sprintf("%d %d %d %v %p %p", runtime.GOMAXPROCS(0), collector[0].Value.Uint64(), collector[1].Value.Uint64(),
			os.Environ(), log.Writer(), zap.L())
	}
	before, goroutines := state(), runtime.NumGoroutine()
	cluster, err := weirtest.Launch(t.Context(), weirtest.Nodes(3))
	must(t, err)
	if state() != before {
		t.Error("the scheduler, the collector, the environment or a default logger has changed")
	}
	must(t, cluster.Close())
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
	for deadline := time.Now().Add(time.Minute); runtime.NumGoroutine() > goroutines; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			stacks := make([]byte, 1<<20)
			t.Fatalf("goroutines are left:\n%s", stacks[:runtime.Stack(stacks, true)])
		}
	}
}

// BenchmarkStart times a cluster from nothing to ready. compat-tests/bench reports it.
func BenchmarkStart(b *testing.B) {
	for _, nodes := range []int{1, 3} {
		b.Run(fmt.Sprint(nodes), func(b *testing.B) {
			for range b.N {
				cluster, err := weirtest.Launch(b.Context(), weirtest.Nodes(nodes))
				b.StopTimer()
				must(b, err)
				must(b, cluster.Close())
				b.StartTimer()
			}
		})
	}
}
