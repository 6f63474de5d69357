package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// The builders fill in the fields of every version. Encoding drops those that a version lacks.

const (
	timeoutMillis = 60_000
	plenty        = 1 << 20
)

// with returns a value after a change to it.
func with[T any](value *T, change func(*T)) *T {
	change(value)
	return value
}

type topic struct {
	name string
	id   [16]byte
}

func (r *run) unknownTopic() topic {
	return topic{r.name("unknown"), [16]byte([]byte("no topic has it."))}
}

// topic creates a topic with a replica on every node.
func (r *run) topic(short string, partitions int, settings ...string) topic {
	created := peek(r, createTopics(newTopic(r.name(short), partitions, settings...))).Topics[0]
	must(kerr.ErrorForCode(created.ErrorCode))
	r.transcript.alias("topic", created.TopicID)
	r.barrier()
	return topic{created.Topic, created.TopicID}
}

func everyNode() []int32 { return []int32{1, 2, 3}[:nodes()] }

// newTopic takes settings as "name=value", or "name" for a null value.
func newTopic(name string, partitions int, settings ...string) kmsg.CreateTopicsRequestTopic {
	t := h.NewTopic(name, -1, -1, settings...)
	for i := range int32(partitions) {
		t.ReplicaAssignment = append(t.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: i, Replicas: everyNode()})
	}
	return t
}

func createTopics(topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: timeoutMillis}
}

func deleteTopics(names ...string) *kmsg.DeleteTopicsRequest {
	req := &kmsg.DeleteTopicsRequest{TopicNames: names, TimeoutMillis: timeoutMillis}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	return req
}

func createPartitions(name string, count int32, assignments ...[]int32) *kmsg.CreatePartitionsRequest {
	t := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: count}
	for _, replicas := range assignments {
		t.Assignment = append(t.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
	}
	return &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{t}, TimeoutMillis: timeoutMillis}
}

func metadata(names ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

// records builds a batch with one keyed record for each timestamp, counted from t0.
func records(times ...int64) h.Batch {
	list := make([]kmsg.Record, len(times))
	for i, time := range times {
		list[i] = kmsg.Record{TimestampDelta64: time - times[0], Key: []byte("key"), Value: fmt.Append(nil, "at ", time)}
	}
	return h.NewBatch(t0+times[0], list...)
}

func produce(t topic, partition int32, b h.Batch) *kmsg.ProduceRequest {
	return produceBytes(t, partition, b.Bytes())
}

func produceBytes(t topic, partition int32, data []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: timeoutMillis, Topics: []kmsg.ProduceRequestTopic{{
		Topic: t.name, TopicID: t.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: data}},
	}}}
}

// fetch reads partitions from one offset, without waiting.
func fetch(t topic, offset int64, partitions ...int32) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.SessionEpoch, req.MaxBytes = -1, -1, plenty
	req.Topics = []kmsg.FetchRequestTopic{{Topic: t.name, TopicID: t.id}}
	for _, index := range partitions {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = index, offset, plenty
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	return req
}

func fetchCommitted(t topic, offset int64, partitions ...int32) *kmsg.FetchRequest {
	return with(fetch(t, offset, partitions...), func(q *kmsg.FetchRequest) { q.IsolationLevel = 1 })
}

func listOffsets(t topic, timestamp int64, partitions ...int32) *kmsg.ListOffsetsRequest {
	req := &kmsg.ListOffsetsRequest{ReplicaID: -1, TimeoutMillis: timeoutMillis, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: t.name}}}
	for _, p := range partitions {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p, CurrentLeaderEpoch: -1, Timestamp: timestamp})
	}
	return req
}

func deleteRecords(t topic, partition int32, offset int64) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: t.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: offset}},
	}}}
}
