package monitoring

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// produce writes count records to each of a topic's first partitions.
func produce(t *testing.T, c *h.Cluster, topic string, partitions int32, count int) {
	t.Helper()
	var records []*kgo.Record
	for partition := range partitions {
		for range count {
			records = append(records, &kgo.Record{Topic: topic, Partition: partition, Key: []byte("key"), Value: []byte("value")})
		}
	}
	client := c.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxBufferedRecords(len(records)))
	defer client.Close()
	require.NoError(t, client.ProduceSync(h.Context(t), records...).FirstErr())
}

func TestFiguresMatchTheTraffic(t *testing.T) {
	t.Parallel()
	w := watch(t, h.Options{Nodes: 3})
	topic := w.CreateTopic(t, 3)
	produce(t, w.Cluster, topic, 3, 10)
	h.Commit(t, w.Admin(t), "readers", topic, 10, 4, 0)
	consumer := w.Client(t, kgo.ConsumeTopics(topic))
	for count := 0; count < 30; {
		fetches := consumer.PollFetches(h.Context(t))
		require.NoError(t, fetches.Err())
		count += fetches.NumRecords()
	}
	ofTopic, stored := fmt.Sprintf("{topic=%q}", topic), scrape(t, w.Node(1))
	size := stored["weir_topic_log_size_bytes"+ofTopic]
	require.Greater(t, size, 30.0*8)
	awaitSeries(t, w.Nodes, map[string]float64{
		"weir_topic_messages_in_total" + ofTopic: 30, "weir_topic_bytes_in_total" + ofTopic: size, "weir_topic_bytes_out_total" + ofTopic: size,
		fmt.Sprintf(`weir_group_lag_records{group="readers",topic=%q}`, topic): 16, "weir_lag_records": 16, "weir_lag_unknown_offsets": 0,
		"weir_controller_active": 1, "weir_etcd_leader": 1, "weir_etcd_up": 3, "weir_node_ready": 3,
		"weir_leader_partitions": 53, "weir_replicas": 159, "weir_under_replicated_partitions": 0, `weir_groups{state="Empty"}`: 1,
	})

	t.Run("promtool accepts the metrics and the rules", func(t *testing.T) {
		_, body := get(t, w.Node(1), "/metrics")
		h.Run(t, h.WithInput(exec.Command("promtool", "check", "metrics"), body))
		h.Run(t, exec.Command("promtool", "check", "rules", "--lint-fatal", alertRules))
	})
	t.Run("every metric and alert is documented", func(t *testing.T) {
		page := h.ReadFile(t, h.Path("..", "docs", "monitoring.md"))
		for _, n := range w.Nodes {
			_, body := get(t, n, "/metrics")
			for _, match := range regexp.MustCompile(`# TYPE (weir_\w+)`).FindAllStringSubmatch(body, -1) {
				require.True(t, strings.Contains(page, "`"+match[1]+"`"), "docs/monitoring.md lacks %s", match[1])
			}
		}
		for alert := range w.conditions {
			require.True(t, strings.Contains(page, "`"+alert+"`"), "docs/monitoring.md lacks %s", alert)
			require.True(t, strings.Contains(h.ReadFile(t, h.Path("monitoring", "alerts_test.go")), `"`+alert+`"`), "no fault raises %s", alert)
		}
	})
	t.Run("every query of the dashboard has data", func(t *testing.T) {
		var dashboard struct {
			Panels []struct{ Targets []struct{ Expr string } }
		}
		require.NoError(t, json.Unmarshal([]byte(h.ReadFile(t, h.Path("..", "docs", "monitoring", "dashboard.json"))), &dashboard))
		require.NotEmpty(t, dashboard.Panels)
		variables := strings.NewReplacer("$job", "weir", "$instance", ".+", "$__rate_interval", "1m")
		for _, panel := range dashboard.Panels {
			for _, target := range panel.Targets {
				w.await(true, variables.Replace(target.Expr))
			}
		}
	})

	deleted, err := w.Admin(t).DeleteTopic(h.Context(t), topic)
	require.NoError(t, err)
	require.NoError(t, deleted.Err)
	h.Until(t, "the topic's series to go", func() bool { return countPrefix(scrape(t, w.Node(1)), "weir_topic_bytes_in_total"+ofTopic) == 0 })
	require.GreaterOrEqual(t, scrape(t, w.Node(1))["weir_bytes_in_total"], stored["weir_bytes_in_total"], "a counter must not fall")
}

func TestPipelinedRequestsAreEachCounted(t *testing.T) {
	t.Parallel()
	c := start(t, h.Options{})
	topic, conn := c.CreateTopic(t, 1), h.Connect(t, c.Node(1).Addr)
	request := &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: h.Values("a", "b").Bytes()}}},
	}}
	var frames []byte
	for range 20 {
		frame, _ := conn.Frame(request)
		frames = append(frames, frame...)
	}
	_, err := conn.Write(frames)
	require.NoError(t, err)
	for range 20 {
		_, err := conn.ReadFrame()
		require.NoError(t, err)
	}
	// No scrape comes between the writes and the deletion.
	_, err = c.Admin(t).DeleteTopic(h.Context(t), topic)
	require.NoError(t, err)
	awaitSeries(t, c.Nodes, map[string]float64{`weir_request_duration_seconds_count{api="Produce"}`: 20, "weir_messages_in_total": 40, "weir_cluster_topics": 0})
}

func TestShareGroupsHaveLag(t *testing.T) {
	t.Parallel()
	c := start(t, h.Options{})
	topic := c.CreateTopic(t, 1)
	lag := fmt.Sprintf(`weir_group_lag_records{group="workers",topic=%q}`, topic)
	worker := c.Client(t, kgo.ShareGroup("workers"), kgo.ConsumeTopics(topic))
	awaitSeries(t, c.Nodes, map[string]float64{"weir_share_sessions": 1, lag: 0})
	worker.Close()
	produce(t, c, topic, 1, 7)
	awaitSeries(t, c.Nodes, map[string]float64{lag: 7})
}

func TestNamesAreBounded(t *testing.T) {
	t.Parallel()
	c := start(t, h.Options{Props: h.Props{"metrics.max.names": "3"}})
	n, admin := c.Node(1), c.Admin(t)
	var topic string
	for i := range 5 {
		topic = c.CreateTopic(t, 1)
		produce(t, c, topic, 1, 1+i*i*30)
	}
	const end = 481
	odd := []string{"quote\" \\ and\nnewline", strings.Repeat("x", 20_000) + "a", strings.Repeat("x", 20_000) + "b", "ordinary", "other"}
	for i, group := range odd {
		h.Commit(t, admin, group, topic, int64(i))
	}
	series := scrape(t, n)
	require.Equal(t, 3, countPrefix(series, "weir_topic_bytes_in_total"))
	require.Contains(t, series, fmt.Sprintf("weir_topic_bytes_in_total{topic=%q}", topic), "the busiest topics are kept")
	require.Equal(t, 3, countPrefix(series, "weir_group_lag_records"))
	require.Equal(t, 2, countPrefix(series, `weir_group_lag_records{group="xxx`), "long names stay apart")
	require.EqualValues(t, 3, series[`weir_metrics_omitted_names{kind="topic"}`])
	require.EqualValues(t, 2, series[`weir_metrics_omitted_names{kind="group"}`])
	require.EqualValues(t, 5*end-10, series["weir_lag_records"], "the total leaves nothing out")
	_, body := get(t, n, "/metrics")
	require.NotContains(t, body, strings.Repeat("x", 256))
	h.Run(t, h.WithInput(exec.Command("promtool", "check", "metrics"), body))
}

func TestHugeInventoryKeepsScrapesSmall(t *testing.T) {
	h.FullOnly(t)
	c := start(t, h.Options{})
	admin, topics := c.Admin(t), make([]string, 1000)
	for i := range topics {
		topics[i] = fmt.Sprint("topic-", i)
	}
	for i := 0; i < len(topics); i += 50 {
		created, err := admin.CreateTopics(h.Context(t), 100, 1, nil, topics[i:i+50]...)
		require.NoError(t, err)
		require.NoError(t, created.Error())
	}
	for i := range 10_000 {
		h.Commit(t, admin, fmt.Sprint("group-", i), topics[i%len(topics)], make([]int64, 100)...)
	}
	awaitSeries(t, c.Nodes, map[string]float64{
		"weir_leader_partitions": 100_050, `weir_metrics_omitted_names{kind="group"}`: 9500, `weir_metrics_omitted_names{kind="topic"}`: 501, "weir_lag_unknown_offsets": 0,
	})
	before := scrape(t, c.Node(1))["process_cpu_seconds_total"]
	for range 9 {
		scrape(t, c.Node(1))
	}
	spent := scrape(t, c.Node(1))["process_cpu_seconds_total"] - before
	_, body := get(t, c.Node(1), "/metrics")
	t.Logf("a scrape has %d bytes and takes %.0f ms of CPU", len(body), spent*100)
	require.Less(t, len(body), 300<<10)
}

func TestOnlyTheTokenShowsNamesAndProfiles(t *testing.T) {
	t.Parallel()
	const profile = "/debug/pprof/goroutine"
	bearer := []string{"Authorization", "Bearer a secret"}
	c := start(t, h.Options{})
	n, topic := c.Node(1), c.CreateTopic(t, 1)
	h.Commit(t, c.Admin(t), "payroll", topic, 0)
	showsNames := func(headers ...string) bool {
		var body string
		h.Eventually(t, "the groups to be loaded", func() error {
			var status int
			status, body = get(t, n, "/metrics", headers...)
			require.Equal(t, http.StatusOK, status)
			if !strings.Contains(body, "\nweir_lag_records ") {
				return errors.New("no lag is reported")
			}
			return nil
		})
		shown := strings.Contains(body, topic) || strings.Contains(body, "payroll")
		require.Equal(t, shown, strings.Contains(body, "\nweir_metrics_names_withheld 0"))
		return shown
	}
	status := func(path string, headers ...string) int {
		status, _ := get(t, n, path, headers...)
		return status
	}
	require.True(t, showsNames())
	require.False(t, showsNames("Host", "rebound.example"))
	require.Equal(t, http.StatusNotFound, status(profile))

	n.Props["metrics.pprof.enable"] = "true"
	require.NoError(t, n.Restart())
	require.Equal(t, http.StatusOK, status(profile))
	require.Equal(t, http.StatusNotFound, status("/debug/pprof/cmdline"))

	n.Props["metrics.token"] = "a secret"
	require.NoError(t, n.Restart())
	require.False(t, showsNames())
	require.True(t, showsNames(bearer...))
	require.Equal(t, http.StatusUnauthorized, status("/metrics", "Authorization", "Bearer a guess"))
	require.Equal(t, http.StatusUnauthorized, status(profile))
	require.Equal(t, http.StatusOK, status(profile, bearer...))
	require.NotContains(t, n.Log(), "a secret")
}

func TestProbesOfANodeThatWaitsForItsPeers(t *testing.T) {
	t.Parallel()
	h.WeirOnly(t, "Kafka has no probes")
	c := h.Start(t, h.Options{Layout: []h.NodeOptions{{Roles: h.ControllerOnly}, {Roles: h.BrokerOnly}}, NoStart: true})
	for _, n := range c.Nodes {
		n.Props["metrics.address"] = h.ReserveAddr(t)
	}
	broker := c.Node(2)
	require.NoError(t, broker.Spawn())
	h.Eventually(t, "the listener", func() error { _, err := broker.Metrics(); return err })
	status, _ := get(t, broker, "/healthz")
	require.Equal(t, http.StatusOK, status)
	status, body := get(t, broker, "/readyz")
	require.Equal(t, http.StatusServiceUnavailable, status)
	require.Contains(t, body, "waiting for its cluster")

	require.NoError(t, c.Node(1).Start())
	for _, n := range c.Nodes {
		h.Until(t, "readiness", func() bool { status, _ := get(t, n, "/readyz"); return status == http.StatusOK })
	}
	awaitSeries(t, c.Nodes, map[string]float64{"weir_etcd_up": 2, "weir_etcd_full": 0, "weir_controller_active": 1})

	require.NoError(t, c.Node(1).Kill())
	awaitSeries(t, c.Nodes[1:], map[string]float64{"weir_etcd_up": 0, "weir_node_ready": 1})
}

func TestPorts(t *testing.T) {
	t.Parallel()
	h.WeirOnly(t, "Kafka has no HTTP listener")
	c := h.Start(t, h.Options{Nodes: 2})
	first, second := c.Node(1), c.Node(2)
	for _, service := range []string{"metrics", "console"} {
		urls := map[string]bool{}
		for _, n := range c.Nodes {
			h.Eventually(t, "the address", func() error {
				url, err := n.URL(service)
				urls[url] = err == nil
				return err
			})
		}
		delete(urls, "")
		require.Len(t, urls, 2, "nodes that share a machine and set no address get a port each")
		for url := range urls {
			require.True(t, strings.HasPrefix(url, "http://127.0.0.1:"), url)
		}
	}

	taken, err := net.Listen("tcp", h.ReserveAddr(t))
	require.NoError(t, err)
	defer func() { require.NoError(t, taken.Close()) }()
	require.NoError(t, second.Stop())
	second.Props["metrics.address"] = taken.Addr().String()
	require.ErrorContains(t, second.Start(), "change metrics.address")

	second.Props["metrics.address"], second.Props["console.address"] = "none", "none"
	before := strings.Count(second.Log(), `{"url"`)
	require.NoError(t, second.Start())
	produce(t, c, c.CreateTopic(t, 2), 2, 1)
	require.NoError(t, second.Stop())
	require.Equal(t, before, strings.Count(second.Log(), `{"url"`))
	require.True(t, first.Running())
}
