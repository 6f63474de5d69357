// Package console tests the web console: its pages in headless Chromium, and its API.
package console

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

const markup = `<img src=x onerror="document.title='injected'"><script>document.title='injected'</script>`

var (
	settings = h.Props{"console.address": "127.0.0.1:0", "console.allowed.hosts": "console.test", "metrics.address": "none", "metrics.token": "unseen"}
	byHand   = kgo.RecordPartitioner(kgo.ManualPartitioner())
	noon     = time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)
)

func start(t *testing.T, nodes int) *h.Cluster {
	h.WeirOnly(t, "Kafka has no console")
	return h.Start(t, h.Options{Nodes: nodes, Props: settings})
}

func consoleOf(t *testing.T, n *h.Node) (url string) {
	h.Eventually(t, "the console", func() (err error) {
		url, err = n.URL("console")
		return err
	})
	return url
}

// browse runs scenarios of programs/javascript/console_test.js.
func browse(t *testing.T, n *h.Node, scenarios string) {
	t.Helper()
	browser := h.Background(t, h.JavaScript("console_test.js", scenarios, consoleOf(t, n)))
	require.NoError(t, browser.Wait(4*h.Patience))
	t.Log(browser.Stdout())
}

func create(t *testing.T, client *kgo.Client, topic string, partitions int32, settings ...string) {
	t.Helper()
	configs := h.Configs(append([]string{"retention.ms=-1"}, settings...)...)
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(int32(h.Patience.Milliseconds()))
	_, err := admin.CreateTopic(h.Context(t), partitions, -1, configs, topic)
	require.NoError(t, err)
}

func write(t *testing.T, client *kgo.Client, records ...*kgo.Record) {
	t.Helper()
	require.NoError(t, client.ProduceSync(h.Context(t), records...).FirstErr())
}

func writeOrders(t *testing.T, client *kgo.Client) {
	create(t, client, "orders", 3)
	var orders []*kgo.Record
	for i := range 250 {
		orders = append(orders, &kgo.Record{
			Topic: "orders", Partition: int32(i % 3), Timestamp: noon.Add(time.Duration(i) * time.Second), Key: fmt.Appendf(nil, "order-%d", i),
			Value:   fmt.Appendf(nil, `{"id":%d,"customer":{"name":%q,"vip":%t},"total":%d.%02d,"currency":"EUR"}`, i, []string{"Ada", "Grace", "Linus", "Åsa"}[i%4], i%5 == 0, 10+i*37%400, i*13%100),
			Headers: []kgo.RecordHeader{{Key: "source", Value: []byte("checkout")}},
		})
	}
	write(t, client, orders...)
	h.Commit(t, kadm.NewClient(client), "billing", "orders", 10, 10, 10)
}

// keepClicking writes a varying load to a topic, which a group reads, until the test ends.
func keepClicking(t *testing.T, c *h.Cluster, client *kgo.Client) {
	create(t, client, "clicks", 6, "retention.ms=86400000")
	reader := c.Client(t, kgo.ConsumerGroup("analytics"), kgo.ConsumeTopics("clicks"), kgo.ClientID("analytics-1"), kgo.AutoCommitInterval(3*time.Second))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for t.Context().Err() == nil {
			reader.PollFetches(t.Context())
		}
	})
	running.Go(func() {
		for tick, ticks := 0, time.Tick(250*time.Millisecond); t.Context().Err() == nil; tick++ {
			for i := range 200 + 4*max(tick%60, 60-tick%60) {
				client.Produce(t.Context(), &kgo.Record{Topic: "clicks", Partition: int32(i % 6), Key: fmt.Append(nil, "user-", i), Value: []byte(`{"page":"/cart"}`)}, nil)
			}
			<-ticks
		}
	})
}

func TestPages(t *testing.T) {
	c := start(t, 3)
	client := c.Client(t, byHand)
	writeOrders(t, client)
	create(t, client, "audit-log", 1)
	create(t, client, "inventory", 12, "cleanup.policy=compact")
	create(t, client, "payments", 1)
	payment := func(key, value string) *kgo.Record {
		return &kgo.Record{Topic: "payments", Key: []byte(key), Value: []byte(value)}
	}
	tagged := payment(markup, markup)
	tagged.Headers = []kgo.RecordHeader{{Key: markup, Value: []byte(markup)}}
	write(t, client, tagged, payment("number", `{"amount":12345678901234567890.10,"note":"<b>bold</b>","tags":[ ]}`), payment("binary", "\x00\xff\x10\x80"),
		payment("reordered", "pay \u202eecila"), payment("large", strings.Repeat("x", 100_000)+"end"), &kgo.Record{Topic: "payments", Key: []byte("tombstone")})
	keepClicking(t, c, client)
	browse(t, c.Node(1), "pages,records,otherSites")

	h.Commit(t, kadm.NewClient(client), markup, "payments", 1)
	require.NoError(t, c.Node(3).Stop())
	browse(t, c.Node(1), "markup,degraded")
}

func TestTenThousandPartitions(t *testing.T) {
	c := start(t, 1)
	client := c.Client(t, byHand)
	create(t, client, "wide", 10_000)
	var records []*kgo.Record
	for partition := int32(9); partition < 10_000; partition += 10 {
		records = append(records, &kgo.Record{
			Topic: "wide", Partition: partition, Key: []byte(strconv.Itoa(int(partition))), Timestamp: noon.Add(time.Duration(partition) * time.Second),
		})
	}
	write(t, client, records...)
	browse(t, c.Node(1), "manyPartitions")
}
