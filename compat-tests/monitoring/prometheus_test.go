// Package monitoring checks the metrics, probes, alert rules and dashboard with a real Prometheus.
package monitoring

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/weirmq/weir/compat-tests/harness"
)

var alertRules = h.Path("..", "docs", "monitoring", "alerts.yml")

// watched is a cluster and the Prometheus that scrapes it.
type watched struct {
	*h.Cluster
	t          *testing.T
	prometheus string
	conditions map[string]string // by alert
}

// start gives each node a metrics port that lasts across its restarts. prepare may change the nodes before they start.
func start(t *testing.T, options h.Options, prepare ...func(*h.Cluster)) *h.Cluster {
	t.Helper()
	h.WeirOnly(t, "Kafka has JMX instead")
	options.NoStart = true
	c := h.Start(t, options)
	for _, n := range c.Nodes {
		n.Props["metrics.address"] = h.ReserveAddr(t)
	}
	for _, change := range prepare {
		change(c)
	}
	require.NoError(t, c.Start())
	return c
}

func watch(t *testing.T, options h.Options, prepare ...func(*h.Cluster)) *watched {
	t.Helper()
	w := &watched{Cluster: start(t, options, prepare...), t: t, prometheus: h.ReserveAddr(t), conditions: map[string]string{}}
	// Prometheus allows a scrape no longer than the interval, and one takes two seconds while etcd is away.
	config := fmt.Sprintf("global: {scrape_interval: 3s}\nrule_files: [%q]\nscrape_configs:\n- job_name: weir\n  static_configs:\n", alertRules)
	for _, n := range w.Nodes {
		config += fmt.Sprintf("  - targets: [%q]\n", n.Props["metrics.address"])
	}
	h.Background(t, exec.Command("prometheus", "--config.file", h.TempFile(t, config), "--storage.tsdb.path", t.TempDir(), "--web.listen-address", w.prometheus))
	var loaded struct {
		Groups []struct {
			Rules []struct{ Name, Query string }
		}
	}
	h.Eventually(t, "Prometheus to start", func() error { return w.ask("rules", nil, &loaded) })
	for _, group := range loaded.Groups {
		for _, rule := range group.Rules {
			w.conditions[rule.Name] = rule.Query
		}
	}
	w.await(true, fmt.Sprintf(`count(count_over_time(weir_etcd_up[1m]) > 1) == %d`, len(w.Nodes)))
	return w
}

func (w *watched) ask(path string, query url.Values, data any) error {
	status, body, err := h.Get("http://" + w.prometheus + "/api/v1/" + path + "?" + query.Encode())
	if err != nil || status != 200 {
		return fmt.Errorf("status %d: %s: %w", status, body, err)
	}
	return json.Unmarshal([]byte(body), &struct{ Data any }{data})
}

// await waits until a query has results, or has none.
func (w *watched) await(results bool, query string) {
	w.t.Helper()
	h.Eventually(w.t, fmt.Sprintf("results=%t from %s", results, query), func() error {
		var answer struct{ Result []any }
		if err := w.ask("query", url.Values{"query": {query}}, &answer); err != nil || len(answer.Result) > 0 == results {
			return err
		}
		return fmt.Errorf("got %v", answer.Result)
	})
}

// raises checks that the conditions of some alerts are false before a fault, and true after it.
func (w *watched) raises(fault func(), alerts ...string) {
	w.t.Helper()
	for _, alert := range alerts {
		require.Contains(w.t, w.conditions, alert)
		w.await(false, w.conditions[alert])
	}
	fault()
	for _, alert := range alerts {
		w.await(true, w.conditions[alert])
	}
}

// clears checks that the conditions of some alerts become false.
func (w *watched) clears(alerts ...string) {
	w.t.Helper()
	for _, alert := range alerts {
		w.await(false, w.conditions[alert])
	}
}

func scrape(t *testing.T, n *h.Node) map[string]float64 {
	t.Helper()
	series, err := n.Metrics()
	require.NoError(t, err)
	return series
}

// awaitSeries waits until the sums over the nodes are as wanted.
func awaitSeries(t *testing.T, nodes []*h.Node, want map[string]float64) {
	t.Helper()
	h.Eventually(t, "the metrics", func() error {
		got := map[string]float64{}
		for _, n := range nodes {
			series := scrape(t, n)
			for name := range want {
				if value, ok := series[name]; ok {
					got[name] += value
				}
			}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("got %v, want %v", got, want)
		}
		return nil
	})
}

func countPrefix(series map[string]float64, prefix string) (count int) {
	for name := range series {
		if strings.HasPrefix(name, prefix) {
			count++
		}
	}
	return count
}

func get(t *testing.T, n *h.Node, path string, headers ...string) (status int, body string) {
	t.Helper()
	status, body, err := h.Get("http://"+n.Props["metrics.address"]+path, headers...)
	require.NoError(t, err)
	return status, body
}
