package broker

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// writer produces numbered values without waiting, and remembers them by partition.
type writer struct {
	t      *testing.T
	ctx    context.Context
	client *kgo.Client
	next   int
	sent   map[int32][]string
}

func newWriter(n *testNode, topic string, options ...kgo.Opt) *writer {
	options = append(options, kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0))
	return &writer{t: n.t, ctx: bounded(n.t), client: n.client(options...), sent: map[int32][]string{}}
}

func (w *writer) write(partitions, count, padding int) {
	for range count {
		index, value := int32(w.next%partitions), strconv.Itoa(w.next)+strings.Repeat(".", padding)
		w.next, w.sent[index] = w.next+1, append(w.sent[index], value)
		w.client.Produce(w.ctx, &kgo.Record{Partition: index, Value: []byte(value)}, func(_ *kgo.Record, err error) {
			if err != nil {
				w.t.Errorf("writing %.10s: %v", value, err)
			}
		})
	}
}

func (w *writer) flush() { check(w.t, w.client.Flush(w.ctx)) }

func TestRecordsOfEverySizeAndCodecSurviveARestart(t *testing.T) {
	t.Parallel()
	n := startNode(t, nil)
	n.createTopic("t", 3, nil)
	want := map[int32][]string{}
	for _, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		w := newWriter(n, "t", kgo.ProducerBatchCompression(codec))
		w.write(3, 200, 0)
		w.write(3, 3, maxReadBuffer)
		w.flush()
		w.client.Close()
		for index, values := range w.sent {
			want[index] = append(want[index], values...)
		}
	}
	n.expectValues("t", want)
	n.drain()
	check(t, n.start())
	n.expectValues("t", want)
}

func TestRollingRestartUnderLoadKeepsEveryRecordOnceAndInOrder(t *testing.T) {
	t.Parallel()
	nodes := startThreeNodes(t)
	nodes[0].createTopic("t", 6, nil)
	w := newWriter(nodes[0], "t")
	for _, n := range nodes {
		w.write(6, 2000, 100)
		n.drain()
		w.write(6, 2000, 100)
		check(t, n.start())
		eventually(t, "every replica is in sync", func() bool {
			for _, p := range allPartitions(n.cluster.Image()) {
				if len(p.ISR) < len(nodes) {
					return false
				}
			}
			return true
		})
	}
	w.flush()
	nodes[0].expectValues("t", w.sent)
}
