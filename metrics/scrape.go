// Package metrics publishes a node's figures in Prometheus's format.
//
// Nothing is registered ahead of time. A package keeps plain atomic counters, or nothing at all, and
// a Collector reads them when someone asks. To add a metric, report it from a collector in
// broker/metrics*.go and list it in docs/monitoring.md.
package metrics

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
)

// maxLabelBytes admits every topic's name whole.
const maxLabelBytes = 255

// Scrape receives one reading of the metrics. Labels are given as name, value, name, value.
type Scrape struct {
	maxNames int
	named    *Scrape

	mu           sync.Mutex
	descriptions map[string]*prometheus.Desc
	series       []prometheus.Metric
}

func newScrape(maxNames int) *Scrape {
	named := &Scrape{descriptions: map[string]*prometheus.Desc{}}
	named.named = named
	return &Scrape{maxNames: maxNames, named: named, descriptions: map[string]*prometheus.Desc{}}
}

// Named takes the series whose labels hold names that users chose, which strangers must not see.
// Choose those series with Top.
func (s *Scrape) Named() *Scrape { return s.named }

// Gauge reports a value that can rise and fall.
func (s *Scrape) Gauge(name, help string, value float64, labels ...string) {
	s.add(name, help, labels, func(desc *prometheus.Desc, values []string) (prometheus.Metric, error) {
		return prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, values...)
	})
}

// Flag reports a condition as 1 or 0.
func (s *Scrape) Flag(name, help string, holds bool, labels ...string) {
	value := 0.0
	if holds {
		value = 1
	}
	s.Gauge(name, help, value, labels...)
}

// Counter reports a value that only rises while the process runs. Its name ends in _total.
func (s *Scrape) Counter(name, help string, value float64, labels ...string) {
	s.add(name, help, labels, func(desc *prometheus.Desc, values []string) (prometheus.Metric, error) {
		return prometheus.NewConstMetric(desc, prometheus.CounterValue, value, values...)
	})
}

// Histogram reports durations. Its name ends in _seconds.
func (s *Scrape) Histogram(name, help string, h *Histogram, labels ...string) {
	count, seconds, buckets := h.read()
	s.add(name, help, labels, func(desc *prometheus.Desc, values []string) (prometheus.Metric, error) {
		return prometheus.NewConstHistogram(desc, count, seconds, buckets, values...)
	})
}

func (s *Scrape) add(name, help string, labels []string, build func(*prometheus.Desc, []string) (prometheus.Metric, error)) {
	var names, values []string
	for pair := range slices.Chunk(labels, 2) {
		names, values = append(names, pair[0]), append(values, labelValue(pair[1]))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	desc := s.descriptions[name]
	if desc == nil {
		desc = prometheus.NewDesc(name, help, names, nil)
		s.descriptions[name] = desc
	}
	metric, err := build(desc, values)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.series = append(s.series, metric)
}

// labelValue makes any bytes short and valid. The digest keeps different names apart.
func labelValue(text string) string {
	if len(text) <= maxLabelBytes && utf8.ValidString(text) {
		return text
	}
	digest := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%s~%x", strings.ToValidUTF8(text[:min(len(text), maxLabelBytes-17)], "?"), digest[:8])
}

// Top returns the items that get series of their own: as many as metrics.max.names allows, the
// heaviest first. It reports how many of that kind were left out. Ties keep the order given.
func Top[T any](s *Scrape, kind string, items []T, weight func(T) int64) []T {
	kept := min(len(items), s.maxNames)
	s.Gauge("weir_metrics_omitted_names", "Names that have no series of their own because of metrics.max.names. Totals include them.",
		float64(len(items)-kept), "kind", kind)
	if kept < len(items) {
		slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(weight(b), weight(a)) })
	}
	return items[:kept]
}

// finished presents a scrape to Prometheus's library, which checks and sorts it.
type finished []prometheus.Metric

func (finished) Describe(chan<- *prometheus.Desc) {}

func (f finished) Collect(out chan<- prometheus.Metric) {
	for _, metric := range f {
		out <- metric
	}
}
