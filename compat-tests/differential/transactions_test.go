package differential

import (
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// producer is a value: a copy is the same producer, frozen in time.
type producer struct {
	name  string
	id    int64
	epoch int16
}

var noProducer = producer{id: -1, epoch: -1}

// strangerID is a producer ID that no broker has issued.
const strangerID = 1 << 40

func (p producer) at(epoch int16) producer    { return producer{p.name, p.id, epoch} }
func (p producer) named(name string) producer { return producer{name, p.id, p.epoch} }

func initProducerID(name *string, current producer) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{TransactionalID: name, TransactionTimeoutMillis: 600_000, ProducerID: current.id, ProducerEpoch: current.epoch}
}

func (r *run) idempotentProducer() producer {
	reply := ask(r, "init", initProducerID(nil, noProducer))
	return producer{"", reply.ProducerID, reply.ProducerEpoch}
}

func (r *run) transactionalProducer(short string) producer {
	name := r.name(short)
	reply := ask(r, "init "+short, initProducerID(&name, noProducer))
	return producer{name, reply.ProducerID, reply.ProducerEpoch}
}

func (p producer) produce(t topic, partition, sequence int32) *kmsg.ProduceRequest {
	req := produce(t, partition, records(1).From(p.id, p.epoch, sequence).Transactional())
	req.TransactionID = &p.name
	return req
}

func (p producer) add(t topic, partitions ...int32) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: t.name, Partitions: partitions}},
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: t.name, Partitions: partitions}},
		}},
	}
}

func (p producer) addOffsets(group string) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}
}

func (p producer) commitOffset(m member, t topic, partition int32, offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
		Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{
			Partition: partition, Offset: offset, Metadata: new("in a transaction"),
		}}}},
	}
}

// end returns the producer as it is afterwards.
func (r *run) end(label string, p producer, commit bool) producer {
	reply := ask(r, label, &kmsg.EndTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit})
	if reply.Version >= 5 && reply.ErrorCode == 0 {
		return producer{p.name, reply.ProducerID, reply.ProducerEpoch}
	}
	return p
}

func describeTransactions(names ...string) *kmsg.DescribeTransactionsRequest {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: names}
}

func describeProducers(t topic, partitions ...int32) *kmsg.DescribeProducersRequest {
	return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: t.name, Partitions: partitions}}}
}

// eachImpostor calls try with every way of getting p's identity wrong.
func (r *run) eachImpostor(p producer, try func(label string, impostor producer)) {
	try("unknown ID", p.named(r.name("unknown")))
	try("empty ID", p.named(""))
	try("wrong producer", producer{p.name, strangerID, p.epoch})
	try("epoch ahead", p.at(p.epoch+1))
	try("epoch far behind", p.at(p.epoch-2))
}

// seasonedProducer has had earlier epochs.
func (r *run) seasonedProducer(short string) producer {
	r.transactionalProducer(short)
	r.transactionalProducer(short)
	return r.transactionalProducer(short)
}

func initProducerIDCase(r *run, version int16) {
	t := r.topic("t", 1)
	plain := r.idempotentProducer()
	ask(r, "idempotent again", initProducerID(nil, plain))
	ask(r, "empty ID", initProducerID(new(""), noProducer))
	for _, timeout := range []int32{-1, 0, 900_000, 900_001} {
		ask(r, fmt.Sprint("timeout ", timeout), with(initProducerID(new(r.name("timed")), noProducer), func(q *kmsg.InitProducerIDRequest) { q.TransactionTimeoutMillis = timeout }))
	}
	p := r.seasonedProducer("p")
	ask(r, "write", p.produce(t, 0, 0))
	p = r.transactionalProducer("p")
	ask(r, "the open transaction is aborted", fetchCommitted(t, 0, 0))
	if version < 3 {
		return
	}
	ask(r, "ID without an epoch", initProducerID(&p.name, p.at(-1)))
	ask(r, "epoch without an ID", initProducerID(&p.name, producer{id: -1}))
	r.eachImpostor(p, func(label string, p producer) { ask(r, label, initProducerID(&p.name, p)) })
	ask(r, "bump", initProducerID(&p.name, p))
	ask(r, "bump retried", initProducerID(&p.name, p))
	p.epoch++
	ask(r, "write", p.produce(t, 0, 0))
	bumped := ask(r, "bump in a transaction", initProducerID(&p.name, p))
	ask(r, "state", describeTransactions(p.name))
	ask(r, "write", p.at(bumped.ProducerEpoch).produce(t, 0, 0))
	ask(r, "a fenced producer returns", initProducerID(&p.name, p.at(0)))
	ask(r, "its successor's transaction", describeTransactions(p.name))
}

func addPartitionsToTxnCase(r *run, version int16) {
	t, p := r.topic("t", 3), r.seasonedProducer("p")
	r.pin(kmsg.EndTxn, 4)
	verify := func(label string, p producer, partitions ...int32) {
		if version >= 4 {
			ask(r, "verify "+label, with(p.add(t, partitions...), func(q *kmsg.AddPartitionsToTxnRequest) { q.Transactions[0].VerifyOnly = true }))
		}
	}
	verify("before any", p, 0)
	ask(r, "unknown topic", p.add(r.unknownTopic(), 0))
	ask(r, "one unknown partition", p.add(t, 0, 9))
	ask(r, "nothing was added", describeTransactions(p.name))
	ask(r, "add", p.add(t, 0))
	ask(r, "add again", p.add(t, 0, 1, 1))
	ask(r, "add none", p.add(t))
	verify("added", p, 0, 1)
	verify("partly added", p, 0, 2)
	r.eachImpostor(p, func(label string, p producer) {
		ask(r, label, p.add(t, 2))
		verify(label, p, 0)
	})
	ask(r, "state", describeTransactions(p.name))
	r.end("commit", p, true)
	verify("after the commit", p, 0)
}

func addOffsetsToTxnCase(r *run, _ int16) {
	p := r.seasonedProducer("p")
	r.eachImpostor(p, func(label string, p producer) { ask(r, label, p.addOffsets(r.name("g"))) })
	ask(r, "add", p.addOffsets(r.name("g")))
	ask(r, "add again", p.addOffsets(r.name("g")))
	ask(r, "empty group", p.addOffsets(""))
	ask(r, "state", describeTransactions(p.name))
	r.end("abort", p, false)
}

func endTxnCase(r *run, version int16) {
	t := r.topic("t", 1)
	if version < 5 {
		r.pin(kmsg.Produce, 11)
	}
	for _, commit := range []bool{true, false} {
		stage := map[bool]string{true: "commit", false: "abort"}[commit]
		p := r.seasonedProducer(stage)
		p = r.end(stage+" nothing", p, commit)
		ask(r, "state after nothing", describeTransactions(p.name))
		ask(r, "add", p.add(t, 0))
		ask(r, "write", p.produce(t, 0, 0))
		r.eachImpostor(p, func(label string, p producer) { r.end(stage+" with "+label, p, commit) })
		r.end(stage+" with the previous epoch", p.at(p.epoch-1), commit)
		next := r.end(stage, p, commit)
		r.end(stage+" again", p, commit)
		r.end(stage+" reversed", p, !commit)
		ask(r, "state after "+stage, describeTransactions(p.name))
		r.end(stage+", then commit nothing", next, true)
		r.end(stage+", then abort nothing", next, false)
		ask(r, "last state after "+stage, describeTransactions(p.name))
	}
	ask(r, "markers", fetchCommitted(t, 0, 0))

	p := r.seasonedProducer("mixed")
	ask(r, "add", p.add(t, 0))
	r.end("commit", p, true)
	other := int16(5)
	if version >= 5 {
		other = 4
	}
	r.pin(kmsg.EndTxn, other)
	r.end("commit again in the other protocol", p, true)
}

func txnOffsetCommitCase(r *run, version int16) {
	t, p, alone := r.topic("t", 2), r.seasonedProducer("p"), r.outsider("g")
	if version < 5 {
		r.pin(kmsg.EndTxn, 4)
		ask(r, "before the group is added", p.commitOffset(alone, t, 0, 1))
		ask(r, "add", p.addOffsets(alone.group))
	}
	ask(r, "commit", p.commitOffset(alone, t, 0, 2))
	ask(r, "pending", offsetFetch(alone.group, t))
	ask(r, "pending and stable", stable(offsetFetch(alone.group, t)))
	ask(r, "all pending and stable", stable(offsetFetch(alone.group)))
	ask(r, "unknown topic", p.commitOffset(alone, r.unknownTopic(), 0, 3))
	ask(r, "unknown partition", p.commitOffset(alone, t, 9, 3))
	ask(r, "large metadata", with(p.commitOffset(alone, t, 1, 3), func(q *kmsg.TxnOffsetCommitRequest) { q.Topics[0].Partitions[0].Metadata = oversized }))
	ask(r, "generation of an unknown group", p.commitOffset(r.outsider("none").at(3), t, 0, 3))
	ask(r, "generation of an empty group", p.commitOffset(alone.at(3), t, 0, 2))
	r.eachImpostor(p, func(label string, p producer) { ask(r, label, p.commitOffset(alone, t, 1, 4)) })
	classic, modern := r.stableGroup("classic", new("instance"), t), r.consumerGroup("modern", t)
	for _, m := range []member{classic, modern} {
		kind := m.group[len(r.prefix):]
		ask(r, kind+" member", p.commitOffset(m, t, 0, 5))
		ask(r, kind+" outsider", p.commitOffset(r.outsider(kind), t, 1, 6))
		m.eachImpostor(func(label string, m member) { ask(r, kind+" "+label, p.commitOffset(m, t, 0, 7)) })
	}
	before := p
	r.end("end", p, true)
	ask(r, "after the end", before.commitOffset(alone, t, 0, 8))
	for _, m := range []member{alone, classic, modern} {
		ask(r, "committed", stable(offsetFetch(m.group, t)))
	}
}

func writeTxnMarkersCase(r *run, version int16) {
	t, p := r.topic("t", 2), r.seasonedProducer("p")
	mark := func(label string, t topic, p producer, coordinatorEpoch int32, partitions ...int32) {
		ask(r.at(1), label, &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: p.id, ProducerEpoch: p.epoch, CoordinatorEpoch: coordinatorEpoch, TransactionVersion: int8(version),
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: t.name, Partitions: partitions}},
		}}})
	}
	ask(r, "write", p.produce(t, 0, 0))
	mark("old epoch", t, p.at(0), 5, 0)
	mark("same epoch", t, p, 5, 0)
	mark("next epoch", t, p.at(p.epoch+1), 5, 0, 1)
	mark("again", t, p.at(p.epoch+1), 5, 0)
	mark("old coordinator", t, p.at(p.epoch+2), 4, 0)
	mark("unknown topic", r.unknownTopic(), p, 5, 0)
	mark("unknown partition", t, p, 5, 9)
	ask(r, "markers", fetchCommitted(t, 0, 0, 1))
	ask(r, "producers", describeProducers(t, 0, 1))
}

func describeProducersCase(r *run, _ int16) {
	t := sampleLog(r)
	ask(r, "write", produce(t, 1, records(1, 2).From(r.idempotentProducer().id, 0, 0)))
	ask(r, "open, idempotent and none", describeProducers(t, 0, 1, 2))
	ask(r, "unknown topic", describeProducers(r.unknownTopic(), 0))
	ask(r, "invalid name", describeProducers(topic{name: "a b"}, 0))
	ask(r, "unknown partition", describeProducers(t, 9, -1))
	r.transactionalProducer("p")
	ask(r, "aborted", describeProducers(t, 0))
	if nodes() > 1 {
		ask(r.at(2), "follower", describeProducers(t, 2))
	}
}

// transactionsInEachState leaves one transaction in each state that lasts.
func transactionsInEachState(r *run) (producers []producer) {
	t := r.topic("t", 2)
	producers = append(producers, r.transactionalProducer("empty"))
	for _, short := range []string{"open", "committed", "aborted"} {
		p := r.transactionalProducer(short)
		ask(r, "add", p.add(t, 0, 1))
		if short != "open" {
			p = r.end("end", p, short == "committed")
		}
		producers = append(producers, p)
	}
	return producers
}

func describeTransactionsCase(r *run, _ int16) {
	for _, p := range transactionsInEachState(r) {
		ask(r, "describe", describeTransactions(p.name))
	}
	ask(r, "unknown, empty and twice", describeTransactions(r.name("unknown"), "", r.name("open"), r.name("open")))
	ask(r, "none", describeTransactions())
}

func listTransactionsCase(r *run, _ int16) {
	producers := transactionsInEachState(r)
	type request = kmsg.ListTransactionsRequest
	list := func(label string, change func(*request)) {
		ask(r.own(), label, with(&request{DurationFilterMillis: -1}, change))
	}
	list("all", func(*request) {})
	list("by state", func(q *request) { q.StateFilters = []string{"Ongoing", "Empty", "Dead"} })
	list("unknown states", func(q *request) { q.StateFilters = []string{"ongoing", "Nonsense"} })
	list("by producer", func(q *request) { q.ProducerIDFilters = []int64{producers[1].id, strangerID} })
	list("older than a day", func(q *request) { q.DurationFilterMillis = 86_400_000 })
	list("older than all", func(q *request) { q.DurationFilterMillis = math.MaxInt64 })
	for _, pattern := range []string{".*ted", "open", "", "("} {
		list("pattern "+pattern, func(q *request) { q.TransactionalIDPattern = &pattern })
	}
}
