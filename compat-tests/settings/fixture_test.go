// Package settings tests what each honoured setting does, as a client sees it.
package settings

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// broker is a cluster and a connection to its first node. Settings are written as "a=1 b=2".
type broker struct {
	*h.Cluster
	t    *testing.T
	conn *h.Conn
}

// eager makes retention and compaction act at once. Kafka takes a new key buffer whenever a setting of
// its cleaner changes, so that is kept small.
const eager = "log.retention.check.interval.ms=50 log.initial.task.delay.ms=0 log.cleaner.backoff.ms=20 log.cleaner.dedupe.buffer.size=4000000 "

func props(settings string) h.Props {
	parsed := h.Props{}
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		parsed[name] = value
	}
	return parsed
}

func start(t *testing.T, settings string, layout ...h.NodeOptions) broker {
	t.Helper()
	return broker{Cluster: h.Start(t, h.Options{Props: props(settings), Layout: layout})}.in(t)
}

// in returns the broker for use in a subtest.
func (b broker) in(t *testing.T) broker { return broker{b.Cluster, t, h.Connect(t, b.Node(1).Addr)} }

// run runs a subtest named after what it checks.
func (b broker) run(name string, test func(b broker)) {
	b.t.Run(name, func(t *testing.T) { test(b.in(t)) })
}

type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

var everyBroker = resource{kind: kmsg.ConfigResourceTypeBroker}

// alter sets each setting, or deletes it if its value is empty, and returns the error code.
func (b broker) alter(r resource, settings string) int16 {
	b.t.Helper()
	changes := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name}
	for name, value := range props(settings) {
		change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: &value}
		if value == "" {
			change.Op = kmsg.IncrementalAlterConfigOpDelete
		}
		changes.Configs = append(changes.Configs, change)
	}
	request := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{changes}}
	return h.Do(b.t, b.conn, 1, request).Resources[0].ErrorCode
}

// set is alter, followed by a wait until the first node has applied it.
func (b broker) set(r resource, settings string) {
	b.t.Helper()
	h.RequireCode(b.t, nil, b.alter(r, settings), settings)
	for name, value := range props(settings) {
		h.Until(b.t, name+" to be "+value, func() bool { return b.describe(r, name) == value })
	}
}

// setDefaults sets cluster-wide settings until the test ends.
func (b broker) setDefaults(settings string) {
	b.t.Helper()
	b.set(everyBroker, settings)
	b.t.Cleanup(func() {
		for name := range props(settings) {
			b.set(everyBroker, name+"=")
		}
	})
}

func (b broker) describe(r resource, name string) string {
	b.t.Helper()
	asked := kmsg.DescribeConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name, ConfigNames: []string{name}}
	for _, found := range h.Do(b.t, b.conn, 4, &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{asked}}).Resources[0].Configs {
		if found.Name == name && found.Value != nil {
			return *found.Value
		}
	}
	return ""
}

// topic has one partition, and a connection to its first leader.
type topic struct {
	broker
	name   string
	leader *h.Conn
}

// topic creates a topic on the given replicas, or on the first node.
func (b broker) topic(settings string, replicas ...int32) *topic {
	b.t.Helper()
	if len(replicas) == 0 {
		replicas = []int32{1}
	}
	wanted := kmsg.CreateTopicsRequestTopic{
		Topic: h.Name(b.t), NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}},
	}
	for name, value := range props(settings) {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	h.RequireCode(b.t, nil, b.create(wanted).ErrorCode)
	_, addr := b.Leader(b.t, wanted.Topic, 0)
	return &topic{b, wanted.Topic, h.Connect(b.t, addr)}
}

func (b broker) create(wanted kmsg.CreateTopicsRequestTopic) kmsg.CreateTopicsResponseTopic {
	b.t.Helper()
	return h.Do(b.t, b.conn, 7, &kmsg.CreateTopicsRequest{TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{wanted}}).Topics[0]
}

// createByDefault leaves the counts of partitions and replicas to the broker.
func (b broker) createByDefault() kmsg.CreateTopicsResponseTopic {
	return b.create(kmsg.CreateTopicsRequestTopic{Topic: h.Name(b.t), NumPartitions: -1, ReplicationFactor: -1})
}

// aged is a batch of one record with a value of size bytes, or a tombstone if size is negative.
func aged(age time.Duration, key string, size int) h.Batch {
	record := kmsg.Record{Key: []byte(key)}
	if size >= 0 {
		record.Value = make([]byte, size)
	}
	return h.NewBatch(began.Add(-age).UnixMilli(), record)
}

// began is what ages count from, so that their differences are exact.
var began = time.Now()

func (tp *topic) produceRequest(batch h.Batch) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 25_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: tp.name, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch.Bytes()}},
	}}}
}

func (tp *topic) expect(want *kerr.Error, batches ...h.Batch) {
	tp.t.Helper()
	for _, batch := range batches {
		h.RequireCode(tp.t, want, h.Do(tp.t, tp.leader, 9, tp.produceRequest(batch)).Topics[0].Partitions[0].ErrorCode)
	}
}

func (tp *topic) append(batches ...h.Batch) {
	tp.t.Helper()
	tp.expect(nil, batches...)
}

func (tp *topic) fetch(offset int64) *kmsg.FetchResponse {
	tp.t.Helper()
	request, at := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	at.FetchOffset, at.PartitionMaxBytes, request.SessionEpoch = offset, 1<<20, 0
	request.Topics = []kmsg.FetchRequestTopic{{Topic: tp.name, Partitions: []kmsg.FetchRequestTopicPartition{at}}}
	return h.Do(tp.t, tp.leader, 12, request)
}

func (tp *topic) batches(offset int64) []h.Batch {
	tp.t.Helper()
	fetched := tp.fetch(offset).Topics[0].Partitions[0]
	h.RequireCode(tp.t, nil, fetched.ErrorCode)
	return h.SplitBatches(tp.t, fetched.RecordBatches)
}

// offsets lists, of the first ten offsets, those that still hold a record.
func (tp *topic) offsets() (offsets []int64) {
	tp.t.Helper()
	for next := int64(0); next < 10; {
		batches := tp.batches(next)
		if len(batches) == 0 {
			break
		}
		for _, batch := range batches {
			if next = batch.FirstOffset + 1; batch.NumRecords > 0 {
				offsets = append(offsets, batch.FirstOffset)
			}
		}
	}
	return offsets
}

func (tp *topic) awaitOffsets(want ...int64) {
	tp.t.Helper()
	h.Eventually(tp.t, "compaction", func() error {
		if got := tp.offsets(); fmt.Sprint(got) != fmt.Sprint(want) {
			return fmt.Errorf("the log holds %v, want %v", got, want)
		}
		return nil
	})
}

// awaitStart waits for retention to reach an offset, and checks that it went no further.
func (tp *topic) awaitStart(want int64) {
	tp.t.Helper()
	request := &kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: tp.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: -2}},
	}}}
	var first int64
	h.Until(tp.t, fmt.Sprint("the log to start at ", want), func() bool {
		first = h.Do(tp.t, tp.leader, 7, request).Topics[0].Partitions[0].Offset
		return first >= want
	})
	require.Equal(tp.t, want, first)
}

func (b broker) partitions(topic string) (partitions []kmsg.MetadataResponseTopicPartition) {
	b.t.Helper()
	h.Until(b.t, "metadata of "+topic, func() bool {
		partitions = b.Metadata(b.t, topic).Topics[0].Partitions
		return len(partitions) > 0
	})
	return partitions
}
