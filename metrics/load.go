package metrics

import (
	"context"
	"os"
	"runtime"
	runtimemetrics "runtime/metrics"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// cores is read before the server raises GOMAXPROCS, so it is what the machine or container allows.
var cores = runtime.GOMAXPROCS(0)

const (
	// loadWindow is the least time that the ratios cover, once the process is that old.
	loadWindow = 30 * time.Second
	// promptly is how soon a woken goroutine runs on a node with processors to spare.
	promptly = time.Millisecond
)

// load stands in for Kafka's thread pools: weir has none, so what runs out is processor time.
// It takes samples only when scraped, and any number of scrapers see the same window.
type load struct{ older, newer loadSample }

type loadSample struct {
	at              time.Time
	busy            time.Duration // on a processor, or waiting for one
	wakeups, prompt uint64
}

func newLoad() *load {
	first := sampleLoad()
	return &load{first, first}
}

func sampleLoad() loadSample {
	sample := loadSample{at: time.Now()}
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // It fails only on bad arguments.
	sample.busy = time.Duration(usage.Utime.Nano()+usage.Stime.Nano()) + waitedForProcessor()
	waits := []runtimemetrics.Sample{{Name: "/sched/latencies:seconds"}}
	runtimemetrics.Read(waits)
	histogram := waits[0].Value.Float64Histogram()
	for i, count := range histogram.Counts {
		if sample.wakeups += count; histogram.Buckets[i] < promptly.Seconds() {
			sample.prompt += count
		}
	}
	return sample
}

// waitedForProcessor keeps a node that other programs starve from looking idle. Only Linux tells, and
// only of threads that still run.
func waitedForProcessor() (waited time.Duration) {
	threads, err := procfs.AllThreads(os.Getpid())
	if err != nil {
		return 0
	}
	for _, thread := range threads {
		if stat, err := thread.Schedstat(); err == nil {
			waited += time.Duration(stat.WaitingNanoseconds)
		}
	}
	return waited
}

func (l *load) collect(_ context.Context, s *Scrape) {
	now := sampleLoad()
	if now.at.Sub(l.newer.at) >= loadWindow {
		l.older, l.newer = l.newer, now
	}
	busy := float64(max(now.busy-l.older.busy, 0)) / float64(max(now.at.Sub(l.older.at), 1)) / float64(cores)
	late := float64((now.wakeups-now.prompt)-(l.older.wakeups-l.older.prompt)) / float64(max(now.wakeups-l.older.wakeups, 1))
	s.Gauge("weir_cpu_cores", "Processors that the node may use.", float64(cores))
	s.Gauge("weir_request_handler_idle_ratio", "Share of its processors' time that the node neither used nor waited for, over about a minute.", max(1-busy, 0))
	s.Gauge("weir_network_processor_idle_ratio", "Share of wake-ups, such as for a readable socket, that got a processor within 1 ms, over about a minute.", 1-late)
}
