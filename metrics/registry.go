package metrics

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"
	"golang.org/x/sync/singleflight"
)

const (
	// askTimeout ends a collector's questions to other nodes.
	askTimeout = 2 * time.Second
	// collectTimeout is well inside Prometheus's default of ten seconds.
	collectTimeout = 4 * time.Second
)

// Collector reports some metrics. It gives up any waiting when ctx ends. Calls to one collector never overlap.
type Collector func(ctx context.Context, s *Scrape)

// Registry is a node's collectors.
type Registry struct {
	maxNames int
	sharing  singleflight.Group // scrapes that arrive together cost one reading

	mu      sync.Mutex
	sources []*source
}

type source struct {
	name    string
	collect Collector
	running sync.Mutex
}

// NewRegistry returns a registry that reports on the process. maxNames bounds what Top returns.
func NewRegistry(maxNames int) *Registry {
	r := &Registry{maxNames: maxNames}
	r.Add("load", newLoad().collect)
	return r
}

// Add registers a collector. A nil registry, which is a node without metrics, ignores it.
func (r *Registry) Add(name string, collect Collector) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sources = append(r.sources, &source{name: name, collect: collect})
}

// Close drops the collectors and waits for a reading under way, so that what they read can be stopped.
func (r *Registry) Close() {
	if r == nil {
		return
	}
	r.mu.Lock()
	r.sources = nil
	r.mu.Unlock()
	r.share()
}

func (r *Registry) share() reading {
	shared, _, _ := r.sharing.Do("", func() (any, error) { return r.read(), nil }) // It returns no error.
	return shared.(reading)
}

// reading is a scrape's series, apart by who may see them.
type reading struct{ public, named finished }

// gatherer returns the metrics for one reader.
func (r *Registry) gatherer(withNames bool) prometheus.GathererFunc {
	return func() ([]*dto.MetricFamily, error) {
		found := r.share()
		series := slices.Clip(found.public)
		if withNames {
			series = append(series, found.named...)
		}
		own := newScrape(0)
		own.Flag("weir_metrics_names_withheld", "Whether this reply lacks the series that name topics and groups, because it was asked for without metrics.token.", !withNames)
		all := prometheus.NewRegistry()
		all.MustRegister(append(series, own.series...), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		return all.Gather()
	}
}

// read runs the collectors side by side and leaves out any that is stuck, as one may be behind a hung
// disk: that is when the others matter most.
func (r *Registry) read() (found reading) {
	r.mu.Lock()
	sources := slices.Clone(r.sources)
	r.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	results := make([]chan *Scrape, len(sources))
	for i, src := range sources {
		results[i] = make(chan *Scrape, 1)
		go src.run(ctx, newScrape(r.maxNames), results[i])
	}
	patience, stop := context.WithTimeout(context.Background(), collectTimeout)
	defer stop()
	own := newScrape(0)
	for i, src := range sources {
		s := awaitScrape(patience, results[i])
		own.Flag("weir_metrics_collector_up", "Whether this group of metrics could be read in time.", s != nil, "collector", src.name)
		if s != nil {
			found.public, found.named = append(found.public, s.series...), append(found.named, s.named.series...)
		}
	}
	found.public = append(found.public, own.series...)
	return found
}

func (src *source) run(ctx context.Context, s *Scrape, result chan<- *Scrape) {
	if !src.running.TryLock() {
		result <- nil
		return
	}
	src.collect(ctx, s)
	src.running.Unlock()
	result <- s
}

func awaitScrape(ctx context.Context, result <-chan *Scrape) *Scrape {
	select {
	case s := <-result:
		return s
	case <-ctx.Done():
	}
	if len(result) > 0 {
		return <-result
	}
	return nil
}
