package differential

import (
	"bytes"
	"fmt"
	"reflect"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// expect keeps a script from passing because both clusters refused it.
func expect(want *kerr.Error, code int16) {
	if got := kerr.TypedErrorForCode(code); h.CodeName(got) != h.CodeName(want) {
		panic(fmt.Sprintf("got %s, want %s", h.CodeName(got), h.CodeName(want)))
	}
}

// applications holds the request sequences that programs built on Kafka rely on.
var applications = map[string]func(*run){
	"Flink commits a saved transaction from a new connection": flinkRecovers,
	"MirrorMaker copies every topic setting":                  mirrorMakerCopiesSettings,
	"Debezium finds a record just before the end offset":      debeziumReadsItsHistory,
	"Burrow decodes the offsets topic":                        burrowReadsOffsets,
	"AKHQ decodes the transactions topic":                     akhqReadsTransactions,
}

func flinkRecovers(r *run) {
	t := r.topic("t", 1)
	tooLong := with(initProducerID(new(r.name("hour")), noProducer), func(q *kmsg.InitProducerIDRequest) { q.TransactionTimeoutMillis = 3_600_000 })
	expect(kerr.InvalidTransactionTimeout, ask(r, "Flink's default timeout", tooLong).ErrorCode)
	for _, version := range []int16{3, 5} {
		r.pin(kmsg.EndTxn, version)
		r.pin(kmsg.Produce, map[int16]int16{3: 9, 5: 12}[version])
		p := r.transactionalProducer(fmt.Sprint("checkpoint-", version))
		if p.epoch != 0 {
			panic("Flink stops probing for old transactions only at epoch 0")
		}
		ask(r, "add", p.add(t, 0))
		ask(r, "write", p.produce(t, 0, 0))
		commit := &kmsg.EndTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: true}
		for range 2 {
			expect(nil, start(r, "commit", commit)().ErrorCode)
			r.awaitMarkers(p.name)
		}
	}
	ask(r, "committed once each", fetchCommitted(t, 0, 0))
}

func mirrorMakerCopiesSettings(r *run) {
	var settings []string
	for _, setting := range peek(r, describeConfigs(topicResource, r.topic("source", 1).name)).Resources[0].Configs {
		if setting.Value != nil && setting.Name != "min.insync.replicas" { // whose default differs
			settings = append(settings, setting.Name+"="+*setting.Value)
		}
	}
	ask(r, "the copy", describeConfigs(topicResource, r.topic("copy", 1, append(settings, "min.insync.replicas=1")...).name))
}

func debeziumReadsItsHistory(r *run) {
	t := r.topic("history", 1, "retention.bytes=-1", "retention.ms=9223372036854775807")
	ask(r, "write", produce(t, 0, records(1, 2).From(r.idempotentProducer().id, 0, 0)))
	end := ask(r, "end", listOffsets(t, -1, 0)).Topics[0].Partitions[0].Offset
	if len(ask(r, "last record", fetch(t, end-1, 0)).Topics[0].Partitions[0].RecordBatches) == 0 {
		panic("there is no record just before the end offset")
	}
}

func burrowReadsOffsets(r *run) {
	t := r.topic("t", 1)
	latest := r.follow("__consumer_offsets", r.side.groupCoordinator)
	m := r.stableGroup("g", new("instance"), t)
	ask(r, "commit", m.commit(t, 0, 5))
	r.noteRecord("offset", latest(&kmsg.OffsetCommitKey{Version: 1, Group: m.group, Topic: t.name}), new(kmsg.OffsetCommitValue))
	group := &kmsg.GroupMetadataKey{Version: 2, Group: m.group}
	r.noteRecord("stable group", latest(group), new(kmsg.GroupMetadataValue))
	ask(r, "leave", m.leave())
	// Kafka may answer a leave before its record is written, and a commit is written after it.
	ask(r, "commit", r.outsider("g").commit(t, 0, 6))
	r.noteRecord("empty group", latest(group), new(kmsg.GroupMetadataValue))
	ask(r, "delete", &kmsg.DeleteGroupsRequest{Groups: []string{m.group}})
	r.transcript.note("deleted group", fmt.Sprint("tombstone: ", latest(group) == nil))
}

func akhqReadsTransactions(r *run) {
	t := r.topic("t", 1)
	latest := r.follow("__transaction_state", r.side.txnCoordinator)
	p := r.transactionalProducer("p")
	key := &kmsg.TxnMetadataKey{TransactionalID: p.name}
	r.noteRecord("empty", latest(key), new(kmsg.TxnMetadataValue))
	ask(r, "write", p.produce(t, 0, 0))
	r.noteRecord("open", latest(key), new(kmsg.TxnMetadataValue))
	r.end("commit", p, true)
	r.noteRecord("committed", latest(key), new(kmsg.TxnMetadataValue))
}

type encodable interface{ AppendTo([]byte) []byte }

// follow reads an internal topic from its present end. The result gives a key's newest value.
func (r *run) follow(name string, leader int32) func(key encodable) []byte {
	described := peek(r, metadata(name)).Topics[0]
	t, r := topic{name, described.TopicID}, r.at(leader)
	end := func() int64 { return peek(r, listOffsets(t, -1, 0)).Topics[0].Partitions[0].Offset }
	next, values := end(), map[string][]byte{}
	return func(key encodable) []byte {
		for upto := end(); next < upto; {
			fetched := peek(r, fetch(t, next, 0)).Topics[0].Partitions[0]
			expect(nil, fetched.ErrorCode)
			for _, b := range decodeBatches(fetched.RecordBatches) {
				for _, record := range b.Records {
					values[string(record.Key)] = bytes.Clone(record.Value)
				}
				next = b.FirstOffset + int64(b.LastOffsetDelta) + 1
			}
		}
		value, found := values[string(key.AppendTo(nil))]
		if !found {
			panic(fmt.Sprint(name, " has no record with the key ", key))
		}
		return value
	}
}

func (r *run) noteRecord(label string, value []byte, into interface{ ReadFrom([]byte) error }) {
	must(into.ReadFrom(value))
	r.transcript.note(label, r.transcript.describe("", "", reflect.ValueOf(into)))
}
