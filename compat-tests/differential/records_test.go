package differential

import (
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

const deleteHorizonBit = 0x40

func produceCase(r *run, version int16) {
	t := r.topic("t", 3, "max.message.bytes=1000")
	ask(r, "first", produce(t, 0, records(1, 2, 3)))
	if version < 3 {
		return
	}
	for codec, name := range h.Codecs {
		ask(r, name, produce(t, 0, records(4, 5).Compressed(codec)))
	}
	ask(r, "headers and nulls", produce(t, 0, h.NewBatch(t0, kmsg.Record{Headers: []kmsg.Header{{Key: "a"}, {Key: "", Value: []byte{}}}}, kmsg.Record{Key: []byte{}, Value: []byte{}})))
	ask(r, "no timestamp", produce(t, 0, h.NewBatch(-1, kmsg.Record{})))
	for _, acks := range []int16{1, 2, -2} {
		ask(r, fmt.Sprint("acks ", acks), with(produce(t, 0, records(6)), func(q *kmsg.ProduceRequest) { q.Acks = acks }))
	}
	r.tell(with(produce(t, 0, records(6)), func(q *kmsg.ProduceRequest) { q.Acks = 0 }))
	ask(r, "last before reading", produce(t, 0, records(7)))
	ask(r, "stored", fetch(t, 0, 0))
	ask(r, "unknown topic", produce(r.unknownTopic(), 0, records(1)))
	ask(r, "unknown partition", produce(t, 9, records(1)))
	ask(r, "negative partition", produce(t, -1, records(1)))
	ask(r, "empty name", produce(topic{}, 0, records(1)))
	ask(r, "one of two fails", with(produce(t, 0, records(8)), func(q *kmsg.ProduceRequest) {
		q.Topics = append(q.Topics, produce(r.unknownTopic(), 0, records(1)).Topics...)
	}))
	offsets := peek(r, metadata("__consumer_offsets")).Topics[0]
	r.transcript.alias("topic", offsets.TopicID)
	ask(r, "internal topic", produce(topic{*offsets.Topic, offsets.TopicID}, 0, records(1)))
	if nodes() > 1 {
		ask(r.at(2), "follower", produce(t, 0, records(1)))
	}
	ask(r, "trim", deleteRecords(t, 0, 2))
	ask(r, "after a trim", produce(t, 0, records(9)))
	ask(r, "refused after a trim", produce(t, 0, h.NewBatch(t0, kmsg.Record{Value: make([]byte, 1000)})))
	produceIdempotently(r, t, 1)
	produceMalformed(r, t, 2)
	produceUnderSettings(r)
	produceInTransactions(r, version)
}

func produceIdempotently(r *run, t topic, partition int32) {
	p := r.idempotentProducer()
	send := func(label string, epoch int16, sequence int32, times ...int64) {
		ask(r, label, produce(t, partition, records(times...).From(p.id, epoch, sequence)))
	}
	send("a new producer starts late on an empty log", 0, 5, 1)
	p = r.idempotentProducer()
	send("sequence 0", 0, 0, 1, 2)
	send("retry", 0, 0, 1, 2)
	send("overlap", 0, 1, 1, 2)
	send("gap", 0, 5, 1)
	for sequence := range int32(5) {
		send("next", 0, 2+sequence, 3)
	}
	send("retry of the fifth last", 0, 2, 3)
	send("retry of the sixth last", 0, 0, 1, 2)
	send("new epoch starts late", 1, 7, 1)
	send("new epoch", 1, 0, 1)
	send("old epoch", 0, 7, 1)
	send("negative sequence", 1, -1, 1)
	p = r.idempotentProducer()
	send("a new producer starts late", 0, math.MaxInt32, 1)
	send("sequence wraps", 0, 0, 1)
	p = r.idempotentProducer()
	send("negative epoch", -1, 0, 1)
}

func produceMalformed(r *run, t topic, partition int32) {
	good := records(1, 2).Bytes()
	badChecksum := slices.Clone(good)
	badChecksum[len(good)-2]++
	send := func(label string, data []byte) { ask(r, label, produceBytes(t, partition, data)) }
	send("empty records", []byte{})
	send("a few bytes", good[:10])
	send("part of a header", good[:30])
	send("cut batch", good[:len(good)-1])
	send("two batches", slices.Concat(good, good))
	send("bad checksum", badChecksum)
	send("no records", h.NewBatch(t0).Bytes())
	send("too large", h.NewBatch(t0, kmsg.Record{Value: make([]byte, 1000)}).Bytes())
	faults := []struct {
		name   string
		change func(*h.Batch)
	}{
		{"magic 1", func(b *h.Batch) { b.Magic = 1 }},
		{"magic 3", func(b *h.Batch) { b.Magic = 3 }},
		{"base offset", func(b *h.Batch) { b.FirstOffset = 5 }},
		{"control flag", func(b *h.Batch) { b.Attributes |= h.ControlBit }},
		{"wrong last delta", func(b *h.Batch) { b.LastOffsetDelta = 5 }},
		{"too few records", func(b *h.Batch) { b.NumRecords, b.LastOffsetDelta = 3, 2 }},
		{"too many records", func(b *h.Batch) { b.NumRecords, b.LastOffsetDelta = 1, 0 }},
		{"cut record", func(b *h.Batch) { b.Records = b.Records[:len(b.Records)-2] }},
		{"log append flag", func(b *h.Batch) { b.Attributes |= h.LogAppendTimeBit }},
		{"far future", func(b *h.Batch) { b.FirstTimestamp, b.MaxTimestamp = 2*t0, 2*t0+1 }},
		{"transactional without an ID", func(b *h.Batch) { b.Attributes |= h.TransactionalBit }},
	}
	for _, codec := range []int{0, 1} {
		for _, fault := range faults {
			send(fault.name+" "+h.Codecs[codec], with(new(records(1, 2)), fault.change).Compressed(codec).Bytes())
		}
	}
	send("unknown codec", with(new(records(1)), func(b *h.Batch) { b.Attributes = 7 }).Bytes())
	for codec, name := range h.Codecs[1:] {
		send("not "+name, with(new(records(1)), func(b *h.Batch) { b.Attributes = int16(codec + 1) }).Bytes())
	}
	ask(r, "nothing malformed is stored", fetch(t, 0, partition))
	for _, codec := range []int{0, 1} {
		send("wrong max timestamp", with(new(records(1, 9, 2)), func(b *h.Batch) { b.MaxTimestamp = -1 }).Compressed(codec).Bytes())
	}
	ask(r, "the max timestamp is mended", fetch(t, 0, partition))
	for _, codec := range []int{0, 1} {
		same := h.AppendRecord(nil, kmsg.Record{})
		send("repeated offset delta "+h.Codecs[codec], with(new(records(1, 1)), func(b *h.Batch) { b.Records = slices.Concat(same, same) }).Compressed(codec).Bytes())
	}
	send("a batch and a half", slices.Concat(good, good[:len(good)-1]))
}

func produceUnderSettings(r *run) {
	t := r.topic("compacted", 1, "cleanup.policy=compact", "compression.type=lz4", "message.timestamp.before.max.ms=86400000")
	keyless := h.NewBatch(t0, kmsg.Record{Key: []byte("k")}, kmsg.Record{}, kmsg.Record{})
	ask(r, "null keys", produce(t, 0, keyless))
	ask(r, "null keys compressed", produce(t, 0, keyless.Compressed(1)))
	ask(r, "too old", produce(t, 0, records(1, -t0/2)))
	ask(r, "too old and keyless", produce(t, 0, h.NewBatch(t0, kmsg.Record{}, kmsg.Record{Key: []byte("k"), TimestampDelta64: -t0 / 2})))
	ask(r, "recompressed", produce(t, 0, records(3, 1, 2).Compressed(1)))
	ask(r, "compressed", produce(t, 0, records(3, 1, 2)))
	ask(r, "in the topic's codec", fetch(t, 0, 0))

	t = r.topic("demanding", 1, "min.insync.replicas=9")
	ask(r, "more in sync than there are replicas", produce(t, 0, records(1)))
	ask(r, "delete horizon flag", produce(t, 0, *with(new(records(2)), func(b *h.Batch) { b.Attributes |= deleteHorizonBit })))
	ask(r, "the flags", fetch(t, 0, 0))

	t = r.topic("stamped", 1, "message.timestamp.type=LogAppendTime")
	p := r.idempotentProducer()
	ask(r, "stamped", produce(t, 0, records(1, 2).From(p.id, 0, 0)))
	ask(r, "stamped retry", produce(t, 0, records(1, 2).From(p.id, 0, 0)))
	ask(r, "stamped and compressed", produce(t, 0, records(1, 2).Compressed(2)))
	ask(r, "with the broker's time", fetch(t, 0, 0))
}

func produceInTransactions(r *run, version int16) {
	t := r.topic("txn", 2)
	if version < 12 {
		r.pin(kmsg.EndTxn, 4)
	}
	p := r.transactionalProducer("p")
	if version < 12 {
		ask(r, "before the partition is added", p.produce(t, 0, 0))
		ask(r, "add", p.add(t, 0))
	}
	ask(r, "in a transaction", p.produce(t, 0, 0))
	ask(r, "transactional retry", p.produce(t, 0, 0))
	ask(r, "outside the open transaction", produce(t, 0, records(1).From(p.id, p.epoch, 1)))
	ask(r, "another partition starts late", p.produce(t, 1, 3))
	ask(r, "epoch ahead", p.at(p.epoch+1).produce(t, 0, 0))
	ask(r, "another transactional ID", p.named(r.name("other")).produce(t, 1, 0))
	before := p
	p = r.end("abort", p, false)
	ask(r, "after the abort", before.produce(t, 0, 1))
	r.transactionalProducer("p")
	ask(r, "fenced", p.produce(t, 0, 0))
	ask(r, "the transaction's records", fetchCommitted(t, 0, 0, 1))
}

// sampleLog fills partition 0 with plain, committed, aborted and open records, and gives partition 1 one batch.
func sampleLog(r *run) topic {
	t := r.topic("t", 3)
	ask(r, "write", produce(t, 0, records(20, 40, 60, 80)))
	ask(r, "write", produce(t, 0, records(50, 90, 90, 70).Compressed(1)))
	ask(r, "write", produce(t, 1, records(10).Compressed(4)))
	p := r.transactionalProducer("p")
	for _, commit := range []bool{true, false} {
		ask(r, "write", p.produce(t, 0, 0))
		p = r.end("end", p, commit)
	}
	ask(r, "write", with(p.produce(t, 0, 0), func(q *kmsg.ProduceRequest) {
		q.Topics[0].Partitions[0].Records = records(95).From(p.id, p.epoch, 0).Transactional().Bytes()
	}))
	return t
}

func fetchCase(r *run, version int16) {
	t := sampleLog(r)
	change := func(label string, offset int64, change func(*kmsg.FetchRequest, *kmsg.FetchRequestTopicPartition)) {
		req := fetch(t, offset, 0, 1)
		change(req, &req.Topics[0].Partitions[0])
		ask(r, label, req)
	}
	type request = kmsg.FetchRequest
	type partition = kmsg.FetchRequestTopicPartition
	ask(r, "everything", fetch(t, 0, 0, 1, 2))
	ask(r, "everything committed", fetchCommitted(t, 0, 0, 1, 2))
	for _, offset := range []int64{-1, 2, 10, 11, 12, 13, 14} {
		ask(r, fmt.Sprint("from ", offset), fetch(t, offset, 0))
		ask(r, fmt.Sprint("committed from ", offset), fetchCommitted(t, offset, 0))
	}
	ask(r, "unknown topic", fetch(r.unknownTopic(), 0, 0))
	ask(r, "unknown partition", fetchCommitted(t, 0, 9, -1, 1))
	ask(r, "no partitions", fetch(t, 0))
	ask(r, "a partition twice", fetch(t, 0, 1, 1))
	change("one byte in all", 0, func(q *request, _ *partition) { q.MaxBytes = 1 })
	change("no bytes in all", 0, func(q *request, _ *partition) { q.MaxBytes = 0 })
	change("one byte of a partition", 0, func(_ *request, p *partition) { p.PartitionMaxBytes = 1 })
	change("no bytes of a partition", 0, func(_ *request, p *partition) { p.PartitionMaxBytes = 0 })
	change("a batch and a half", 0, func(_ *request, p *partition) { p.PartitionMaxBytes = 170 })
	change("waits in vain", 1, func(q *request, _ *partition) { q.MinBytes, q.MaxWaitMillis = plenty, 10 })
	change("current epoch", 0, func(_ *request, p *partition) { p.CurrentLeaderEpoch, p.LastFetchedEpoch = 0, 0 })
	change("epoch ahead", 0, func(_ *request, p *partition) { p.CurrentLeaderEpoch = 1 })
	change("epoch behind", 0, func(_ *request, p *partition) { p.CurrentLeaderEpoch = -2 })
	change("diverged by offset", 20, func(_ *request, p *partition) { p.LastFetchedEpoch = 0 })
	change("diverged by epoch", 1, func(_ *request, p *partition) { p.LastFetchedEpoch = 3 })
	change("from a rack", 0, func(q *request, _ *partition) { q.Rack = "a" })
	change("from a stranger replica", 0, func(q *request, _ *partition) {
		if q.ReplicaID = 9; version >= 15 {
			q.ReplicaState.ID = 9
		}
	})
	if nodes() > 1 {
		ask(r.at(2), "follower", fetch(t, 0, 2))
	}
	ask(r, "trim", deleteRecords(t, 0, 5))
	ask(r, "before the start", fetch(t, 4, 0))
	ask(r, "at the start", fetch(t, 5, 0))
	if version >= 7 {
		fetchInSession(r, t)
	}
}

func fetchInSession(r *run, t topic) {
	var id int32
	next := func(label string, epoch int32, req *kmsg.FetchRequest) int32 {
		req.SessionID, req.SessionEpoch = id, epoch
		return ask(r, label, req).SessionID
	}
	id = next("open a session", 0, fetch(t, 1, 1))
	next("nothing new", 1, fetch(t, 0))
	next("add a partition", 2, fetch(t, 0, 2))
	ask(r, "write", produce(t, 2, records(1)))
	next("new records", 3, fetch(t, 0))
	next("same records", 4, fetch(t, 0))
	next("wrong epoch", 4, fetch(t, 0))
	next("forget a partition", 5, with(fetch(t, 0), func(q *kmsg.FetchRequest) {
		q.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: t.name, TopicID: t.id, Partitions: []int32{2}}}
	}))
	next("add an unknown partition", 6, fetch(t, 0, 9))
	next("its error repeats", 7, fetch(t, 0))
	ask(r, "delete", deleteTopics(t.name))
	next("topic deleted", 8, fetch(t, 0))
	r.topic("t", 3)
	if r.version(kmsg.Fetch) >= 13 {
		next("topic recreated", 9, fetch(t, 0))
	}
	next("close the session", -1, fetch(t, 0))
	next("closed session", 10, fetch(t, 0))
	id = 0
	next("empty session", 0, fetch(t, 0))
}

func listOffsetsCase(r *run, _ int16) {
	t := sampleLog(r)
	each := func(stage string) {
		for _, timestamp := range []int64{-1, -2, -3, -4, -5, -6, -7, 0, t0 + 41, t0 + 85, t0 + 91, math.MaxInt64} {
			label := fmt.Sprint(stage, " ", timestamp)
			if timestamp > t0 && timestamp < began {
				label = fmt.Sprint(stage, " t0+", timestamp-t0)
			}
			ask(r, label, listOffsets(t, timestamp, 0, 1, 2))
			ask(r, label+" committed", with(listOffsets(t, timestamp, 0), func(q *kmsg.ListOffsetsRequest) { q.IsolationLevel = 1 }))
		}
	}
	each("at")
	ask(r, "unknown topic", listOffsets(r.unknownTopic(), -1, 0))
	ask(r, "unknown partition", listOffsets(t, -1, 9, -1))
	ask(r, "a partition twice", listOffsets(t, -1, 0, 0, 1))
	for _, epoch := range []int32{-2, 0, 1} {
		ask(r, fmt.Sprint("epoch ", epoch), with(listOffsets(t, -1, 0), func(q *kmsg.ListOffsetsRequest) { q.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch }))
	}
	ask(r, "debugging replica", with(listOffsets(t, -1, 0), func(q *kmsg.ListOffsetsRequest) { q.ReplicaID = -2 }))
	if nodes() > 1 {
		ask(r.at(2), "follower", listOffsets(t, -1, 0))
	}
	ask(r, "trim", deleteRecords(t, 0, 6))
	each("trimmed at")
}

func deleteRecordsCase(r *run, _ int16) {
	t := sampleLog(r)
	for _, offset := range []int64{0, 2, 1, 99, -2, 13, -1} {
		ask(r, fmt.Sprint("before ", offset), deleteRecords(t, 0, offset))
		ask(r, fmt.Sprint("what is left after ", offset), fetchCommitted(t, peek(r, listOffsets(t, -2, 0)).Topics[0].Partitions[0].Offset, 0))
	}
	ask(r, "empty partition", deleteRecords(t, 2, -1))
	ask(r, "unknown topic", deleteRecords(r.unknownTopic(), 0, 0))
	ask(r, "unknown partition", deleteRecords(t, 9, 0))
	ask(r, "internal topic", deleteRecords(topic{name: "__consumer_offsets"}, 0, 0))
	ask(r, "compacted", deleteRecords(r.topic("compacted", 1, "cleanup.policy=compact"), 0, 0))
	ask(r, "compacted and deleted", deleteRecords(r.topic("both", 1, "cleanup.policy=compact,delete"), 0, 0))
	ask(r, "no cleanup policy", deleteRecords(r.topic("neither", 1, "cleanup.policy="), 0, 0))
	if nodes() > 1 {
		ask(r.at(2), "follower", deleteRecords(t, 1, 0))
	}
}

func offsetForLeaderEpochCase(r *run, _ int16) {
	t := r.topic("t", 2)
	ask(r, "write", produce(t, 0, records(1, 2, 3)))
	end := func(t topic, partition, current, epoch int32) *kmsg.OffsetForLeaderEpochRequest {
		return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: t.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: current, LeaderEpoch: epoch}},
		}}}
	}
	for _, epoch := range []int32{-2, -1, 0, 1} {
		ask(r, fmt.Sprint("end of ", epoch), end(t, 0, -1, epoch))
		ask(r, fmt.Sprint("empty, end of ", epoch), end(t, 1, -1, epoch))
		ask(r, fmt.Sprint("current epoch ", epoch), end(t, 0, epoch, 0))
	}
	ask(r, "unknown topic", end(r.unknownTopic(), 0, -1, 0))
	ask(r, "unknown partition", end(t, 9, -1, 0))
	if nodes() > 1 {
		ask(r.at(2), "follower", end(t, 0, -1, 0))
	}
}
