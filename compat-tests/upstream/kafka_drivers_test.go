package upstream

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// The driver creates a topic with a fixed name, so it passes only once on a cluster.
func TestClientCompatibilityTest(t *testing.T) {
	h.OnOneAndThree(t, func(t *testing.T, nodes int) {
		t.Run("java", func(t *testing.T) {
			t.Parallel()
			c := h.Start(t, h.Options{Nodes: nodes})
			hasACLs := false
			for _, api := range h.Do(t, h.Connect(t, c.Addrs()[0]), 0, kmsg.NewPtrApiVersionsRequest()).ApiKeys {
				hasACLs = hasACLs || kmsg.Key(api.ApiKey) == kmsg.DescribeACLs
			}
			require.Contains(t, h.Run(t, h.Tool("client-compatibility-test",
				"--bootstrap-server", c.Bootstrap(), "--topic", c.CreateTopic(t, 1), "--num-cluster-nodes", fmt.Sprint(nodes),
				"--offsets-for-times-supported", "true", "--cluster-id-supported", "true", "--expect-record-too-large-exception", "false",
				"--create-topics-supported", "true", "--describe-configs-supported", "true", "--idempotent-producer-supported", "true",
				"--describe-acls-supported", strconv.FormatBool(hasACLs))), "SUCCESS.")
		})
	})
}

// verifiableEvent is a line that VerifiableProducer or VerifiableConsumer prints.
type verifiableEvent struct {
	Name, Value string
	Partition   int32
	Offset      int64
}

// eventsNamed fails the test if the producer gave up on a record.
func eventsNamed(t *testing.T, name string, lines []string) []verifiableEvent {
	var events []verifiableEvent
	for _, line := range lines {
		require.NotContains(t, line, "producer_send_error")
		if strings.Contains(line, `"name":"`+name+`"`) {
			var event verifiableEvent
			require.NoError(t, json.Unmarshal([]byte(line), &event))
			events = append(events, event)
		}
	}
	return events
}

// The drivers only print events. The checks for loss, duplicates and order are ours.
func TestVerifiableProducerAndConsumerThroughAKill(t *testing.T) {
	const records = 3000
	h.OnOneAndThree(t, func(t *testing.T, nodes int) {
		t.Run("java", func(t *testing.T) {
			c := h.Start(t, h.Options{Nodes: nodes})
			topic := c.CreateTopic(t, 3)
			common := []string{"--bootstrap-server", c.Bootstrap(), "--topic", topic}
			// VerifiableProducer turns retries off unless told otherwise.
			settings := h.TempFile(t, "retries=2147483647\nenable.idempotence=true\n")
			consumers := map[string]*h.Process{}
			for _, protocol := range []string{"classic", "consumer"} {
				consumers[protocol] = h.Background(t, h.Tool("kafka-verifiable-consumer",
					append(common, "--verbose", "--group-id", h.Name(t), "--group-protocol", protocol)...))
			}
			producer := h.Background(t, h.Tool("kafka-verifiable-producer",
				append(common, "--max-messages", fmt.Sprint(records), "--throughput", "1000", "--repeating-keys", "10", "--command-config", settings)...))

			for _, consumer := range consumers {
				h.Until(t, "the first record", func() bool { return strings.Contains(consumer.Stdout(), "record_data") })
			}
			leader, _ := c.Leader(t, topic, 0)
			require.NoError(t, c.Node(leader).Kill())
			require.NoError(t, c.Start())
			require.NoError(t, producer.Wait(h.Patience))

			acked := byPartition(eventsNamed(t, "producer_send_success", producer.Lines()))
			for protocol, consumer := range consumers {
				h.Eventually(t, "the "+protocol+" consumer to read everything", func() error {
					return requireReadInOrder(t, acked, eventsNamed(t, "record_data", consumer.Lines()), records)
				})
			}
		})
	})
}

// byPartition maps each partition to its values by offset.
func byPartition(events []verifiableEvent) map[int32]map[int64]string {
	values := map[int32]map[int64]string{}
	for _, event := range events {
		if values[event.Partition] == nil {
			values[event.Partition] = map[int64]string{}
		}
		values[event.Partition][event.Offset] = event.Value
	}
	return values
}

// requireReadInOrder fails at a gap or a wrong value, and returns an error if records are still
// to come. A consumer may go back to its last commit after a rebalance.
func requireReadInOrder(t *testing.T, acked map[int32]map[int64]string, read []verifiableEvent, records int) error {
	next, distinct := map[int32]int64{}, 0
	for _, event := range read {
		require.LessOrEqual(t, event.Offset, next[event.Partition], "a gap in partition %d", event.Partition)
		require.Equal(t, acked[event.Partition][event.Offset], event.Value, "partition %d, offset %d", event.Partition, event.Offset)
		if event.Offset == next[event.Partition] {
			next[event.Partition]++
			distinct++
		}
	}
	if distinct != records {
		return fmt.Errorf("read %d of %d records", distinct, records)
	}
	return nil
}
