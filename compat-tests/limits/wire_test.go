//go:build linux

package limits

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

const produceVersion = 11

// sized picks between the quick form and the full one.
func sized(quick, full int) int {
	if h.Full() {
		return full
	}
	return quick
}

// produceRequest deals the batches out over the topic's first partitions.
func produceRequest(topic string, partitions int, batches ...[]byte) *kmsg.ProduceRequest {
	asked := kmsg.ProduceRequestTopic{Topic: topic}
	for i, batch := range batches {
		asked.Partitions = append(asked.Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(i % partitions), Records: batch})
	}
	return &kmsg.ProduceRequest{Version: produceVersion, Acks: -1, TimeoutMillis: int32(h.Patience.Milliseconds()), Topics: []kmsg.ProduceRequestTopic{asked}}
}

func produce(t *testing.T, conn *h.Conn, topic string, batch h.Batch) kmsg.ProduceResponseTopicPartition {
	t.Helper()
	return h.Do(t, conn, produceVersion, produceRequest(topic, 1, batch.Bytes())).Topics[0].Partitions[0]
}

// consume returns the first count committed values of a topic with one partition.
func consume(t *testing.T, c *h.Cluster, topic string, count int) []string {
	t.Helper()
	client, ctx := c.Client(t, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted())), h.Context(t)
	defer client.Close()
	return h.Consume(ctx, t, client, count)
}
