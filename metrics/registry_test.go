package metrics

import (
	"context"
	"maps"
	"testing"
	"testing/synctest"
)

func gauges(t *testing.T, r *Registry, name string) map[string]float64 {
	t.Helper()
	families, err := r.gatherer(true).Gather()
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]float64{}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if family.GetName() == name {
				values[series.GetLabel()[0].GetValue()] = series.GetGauge().GetValue()
			}
		}
	}
	return values
}

func TestStuckCollectorIsLeftOutAndReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, unstuck, calls := &Registry{}, make(chan struct{}), 0
		r.Add("stuck", func(context.Context, *Scrape) {
			calls++
			<-unstuck
		})
		r.Add("sound", func(context.Context, *Scrape) {})
		for range 2 {
			if got := gauges(t, r, "weir_metrics_collector_up"); !maps.Equal(got, map[string]float64{"stuck": 0, "sound": 1}) {
				t.Fatalf("got %v", got)
			}
		}
		close(unstuck)
		synctest.Wait()
		if got := gauges(t, r, "weir_metrics_collector_up"); got["stuck"] != 1 || calls != 2 {
			t.Fatalf("got %v after %d calls; a stuck collector must not be called again until it returns", got, calls)
		}
	})
}

func TestNamesThatAreNotTextStayApart(t *testing.T) {
	r := &Registry{}
	r.Add("groups", func(_ context.Context, s *Scrape) {
		for _, name := range []string{"a\xff", "a\xfe", "a?"} {
			s.Named().Gauge("lag", "Lag.", 1, "group", name)
		}
	})
	if got := gauges(t, r, "lag"); len(got) != 3 {
		t.Fatalf("got %v", got)
	}
}
