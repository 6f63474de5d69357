package differential

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func metadataCase(r *run, version int16) {
	t := r.topic("t", 2)
	type request = kmsg.MetadataRequest
	ask(r, "named", metadata(t.name))
	ask(r, "twice", metadata(t.name, t.name))
	ask(r, "with operations", with(metadata(t.name), func(q *request) {
		q.IncludeClusterAuthorizedOperations, q.IncludeTopicAuthorizedOperations = true, true
	}))
	ask(r.own(), "all", &request{})
	ask(r.own(), "none", metadata())
	ask(r, "invalid names", metadata("a b", "", ".", strings.Repeat("a", 250)))
	ask(r, "invalid names to create", with(metadata("a b", ""), func(q *request) { q.AllowAutoTopicCreation = true }))
	internal := peek(r, metadata("__consumer_offsets", "__transaction_state"))
	r.transcript.note("internal topics", fmt.Sprint(internal.Topics[0].IsInternal, internal.Topics[1].IsInternal))
	if version >= 4 {
		ask(r, "unknown", with(metadata(r.name("unknown"), t.name), func(q *request) { q.IncludeTopicAuthorizedOperations = true }))
	}
	if version >= 10 {
		byID := func(label string, topics ...kmsg.MetadataRequestTopic) { ask(r, label, &request{Topics: topics}) }
		byID("by ID", kmsg.MetadataRequestTopic{TopicID: t.id})
		byID("unknown ID", kmsg.MetadataRequestTopic{TopicID: r.unknownTopic().id})
		byID("ID and another name", kmsg.MetadataRequestTopic{TopicID: t.id, Topic: new("other")})
		byID("IDs and names", kmsg.MetadataRequestTopic{TopicID: t.id}, kmsg.MetadataRequestTopic{Topic: new(r.name("unknown"))})
		byID("neither", kmsg.MetadataRequestTopic{})
	}
	ask(r, "auto-created", with(metadata(r.name("auto")), func(q *request) { q.AllowAutoTopicCreation = true }))
	r.until("the topic to be created", func() bool { return peek(r, metadata(r.name("auto"))).Topics[0].ErrorCode == 0 })
	ask(r, "its partitions", createPartitions(r.name("auto"), 1))
}

func describeTopicPartitionsCase(r *run, _ int16) {
	a, b := r.topic("a", 3), r.topic("b", 2)
	type cursor = kmsg.DescribeTopicPartitionsRequestCursor
	describe := func(label string, limit int32, from *cursor, names ...string) {
		req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit, Cursor: from}
		for _, name := range names {
			req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
		}
		ask(r, label, req)
	}
	for _, limit := range []int32{-1, 0, 2, 3, 4, 5, 2000} {
		describe(fmt.Sprint("limit ", limit), limit, nil, b.name, a.name, a.name)
	}
	describe("unknown", 10, nil, r.name("unknown"), a.name)
	describe("invalid name", 10, nil, "a b", a.name)
	describe("cursor", 2, &cursor{Topic: a.name, Partition: 2}, a.name, b.name)
	describe("cursor at the second topic", 10, &cursor{Topic: b.name, Partition: 1}, a.name, b.name)
	describe("cursor past the end", 10, &cursor{Topic: a.name, Partition: 9}, a.name, b.name)
	describe("negative cursor", 10, &cursor{Topic: a.name, Partition: -1}, a.name)
	describe("cursor at another topic", 10, &cursor{Topic: b.name}, a.name)
	describe("all from a cursor", 4, &cursor{Topic: a.name})
}

func createTopicsCase(r *run, _ int16) {
	type spec = kmsg.CreateTopicsRequestTopic
	type assignment = kmsg.CreateTopicsRequestTopicReplicaAssignment
	counted := func(short string, partitions int32, replicas int16) spec {
		return spec{Topic: r.name(short), NumPartitions: partitions, ReplicationFactor: replicas}
	}
	assigned := func(short string, assignments ...assignment) spec {
		return spec{Topic: r.name(short), NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: assignments}
	}
	ask(r, "create", createTopics(counted("counted", 2, 1), counted("defaults", -1, -1), newTopic(r.name("a.b"), 2)))
	ask(r, "created", metadata(r.name("a.b")))
	ask(r, "refused", createTopics(
		counted("counted", 1, 1), counted("a_b", 1, 1), counted("twice", 1, 1), counted("twice", 2, 1),
		counted("no-partitions", 0, 1), counted("negative-partitions", -2, 1),
		counted("no-replicas", 1, 0), counted("negative-replicas", 1, -2), counted("many-replicas", 1, 4), counted("neither", 0, 0),
		counted("a b", 1, 1), counted("é", 1, 1), counted(strings.Repeat("a", 250), 1, 1),
		newTopic("", 1), newTopic(".", 1), newTopic("..", 1), newTopic("__cluster_metadata", 1), newTopic("__consumer_offsets", 1),
		assigned("gap", assignment{Partition: 1, Replicas: []int32{1}}),
		assigned("partition-twice", assignment{Replicas: []int32{1}}, assignment{Replicas: []int32{1}}),
		assigned("replica-twice", assignment{Replicas: []int32{1, 1}}),
		assigned("unknown-broker", assignment{Replicas: []int32{9}}),
		assigned("empty-assignment", assignment{}),
		assigned("uneven", assignment{Replicas: []int32{1}}, assignment{Partition: 1, Replicas: []int32{1, 2}}),
		*with(new(newTopic(r.name("count-and-assignment"), 1)), func(t *spec) { t.NumPartitions = 1 }),
		*with(new(newTopic(r.name("factor-and-assignment"), 1)), func(t *spec) { t.ReplicationFactor = 1 }),
	))
	var configured []spec
	for i, settings := range [][]string{
		{"nonsense=1"}, {"retention.ms"}, {"retention.ms=soon"}, {"retention.ms=-2"}, {"cleanup.policy=shred"}, {"segment.bytes=1000"},
		{"min.insync.replicas=0"}, {"min.insync.replicas=9"}, {"compression.type=GZIP"}, {"retention.ms=1", "retention.ms=2"},
		{"min.compaction.lag.ms=2", "max.compaction.lag.ms=1"}, {"remote.storage.enable=true"}, {"message.format.version=2.8"},
		{"cleanup.policy=compact, delete", "retention.ms= 5", "preallocate=TRUE", "min.cleanable.dirty.ratio=.10"},
		// What Kafka Streams and Debezium ask for.
		{"cleanup.policy=compact,delete", "retention.ms=-1", "segment.bytes=52428800", "message.timestamp.type=CreateTime"},
		{"retention.bytes=-1", "retention.ms=9223372036854775807"},
	} {
		configured = append(configured, newTopic(r.name(fmt.Sprint("configured-", i)), 1, settings...))
	}
	validate := func(label string, topics ...spec) {
		ask(r, label, with(createTopics(topics...), func(q *kmsg.CreateTopicsRequest) { q.ValidateOnly = true }))
	}
	validate("settings", configured...)
	validate("validate", counted("validated", 3, 1), counted("counted", 1, 1))
	validate("too many partitions", counted("huge", 1<<30, 1), counted("small", 1, 1))
	ask(r, "validation creates nothing", metadata(r.name("validated")))
	ask(r, "none", createTopics())
}

func deleteTopicsCase(r *run, version int16) {
	t := r.topic("t", 1)
	ask(r, "write", produce(t, 0, records(1)))
	ask(r, "twice", deleteTopics(t.name, t.name))
	ask(r, "delete", deleteTopics(t.name, r.name("unknown"), "a b", ""))
	ask(r, "again", deleteTopics(t.name))
	ask(r, "none", deleteTopics())
	ask(r, "gone", metadata(t.name))
	reborn := r.topic("t", 1)
	ask(r, "read by the old ID", fetch(t, 0, 0))
	ask(r, "write by the old ID", produce(t, 0, records(1)))
	ask(r, "read by the new ID", fetch(reborn, 0, 0))
	if version >= 6 {
		type entry = kmsg.DeleteTopicsRequestTopic
		byID := func(label string, entries ...entry) {
			ask(r, label, &kmsg.DeleteTopicsRequest{Topics: entries, TimeoutMillis: timeoutMillis})
		}
		byID("old ID", entry{TopicID: t.id})
		byID("neither", entry{})
		byID("both", entry{Topic: &t.name, TopicID: reborn.id})
		byID("ID twice", entry{TopicID: reborn.id}, entry{TopicID: reborn.id})
		byID("once by each", entry{TopicID: reborn.id}, entry{Topic: &t.name})
		byID("by ID", entry{TopicID: reborn.id})
	}
}

func createPartitionsCase(r *run, _ int16) {
	t := r.topic("t", 2)
	type request = kmsg.CreatePartitionsRequest
	for _, count := range []int32{-1, 1, 2} {
		ask(r, fmt.Sprint("to ", count), createPartitions(t.name, count))
	}
	ask(r, "unknown topic", createPartitions(r.name("unknown"), 3))
	ask(r, "invalid name", createPartitions("a b", 3))
	ask(r, "too few assignments", createPartitions(t.name, 4, everyNode()))
	ask(r, "unknown broker", createPartitions(t.name, 3, []int32{9}))
	ask(r, "replica twice", createPartitions(t.name, 3, []int32{1, 1}))
	ask(r, "no replicas", createPartitions(t.name, 3, []int32{}))
	ask(r, "twice", with(createPartitions(t.name, 3), func(q *request) { q.Topics = append(q.Topics, q.Topics...) }))
	ask(r, "validate", with(createPartitions(t.name, 9), func(q *request) { q.ValidateOnly = true }))
	ask(r, "internal topic", with(createPartitions("__consumer_offsets", 2), func(q *request) { q.ValidateOnly = true }))
	ask(r, "grow", createPartitions(t.name, 3, everyNode()))
	ask(r, "grown", metadata(t.name))
	ask(r, "grow anywhere", createPartitions(t.name, 4))
	ask(r, "grow again", createPartitions(t.name, 4))
}
