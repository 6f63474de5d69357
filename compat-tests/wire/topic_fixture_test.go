package wire

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// The versions used where a test is not about versions: the newest that name topics in full.
const produceVersion, fetchVersion, listOffsetsVersion = 11, 12, 8

// Special timestamps of ListOffsets.
const latest, earliest, maxTimestamp = -1, -2, -3

// topic is a new topic whose partitions share a leader, and a connection to that leader.
type topic struct {
	t       *testing.T
	cluster *h.Cluster
	name    string
	id      [16]byte
	addr    string
	conn    *h.Conn
}

func newTopic(t *testing.T, c *h.Cluster, partitions int32, settings ...string) *topic {
	t.Helper()
	tp := &topic{t: t, cluster: c, name: h.Name(t)}
	tp.create(partitions, settings...)
	return tp
}

func (tp *topic) create(partitions int32, settings ...string) {
	tp.t.Helper()
	request := h.NewTopic(tp.name, -1, -1, settings...)
	broker := tp.cluster.Metadata(tp.t).Brokers[0].NodeID
	for partition := range partitions {
		request.ReplicaAssignment = append(request.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: partition, Replicas: []int32{broker}})
	}
	created := createTopics(tp.t, tp.cluster, 7, request)[tp.name]
	h.RequireCode(tp.t, nil, created.ErrorCode)
	tp.id = created.TopicID
	for partition := range partitions {
		_, tp.addr = tp.cluster.Leader(tp.t, tp.name, partition)
	}
	tp.reconnect()
}

func (tp *topic) reconnect() { tp.conn = h.Connect(tp.t, tp.addr) }

// restart stops the only node in the given way, starts it and waits until it leads again.
func (tp *topic) restart(stop func(*h.Process) error) {
	tp.t.Helper()
	require.NoError(tp.t, stop(tp.cluster.Nodes[0].Process))
	require.NoError(tp.t, tp.cluster.Start())
	tp.cluster.Leader(tp.t, tp.name, 0)
	tp.reconnect()
}

func (tp *topic) produceRequest(partition int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: tp.name, TopicID: tp.id,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}},
	}}}
}

func (tp *topic) produce(partition int32, records []byte) kmsg.ProduceResponseTopicPartition {
	tp.t.Helper()
	return h.Do(tp.t, tp.conn, produceVersion, tp.produceRequest(partition, records)).Topics[0].Partitions[0]
}

// append writes a batch that must be accepted, and returns its base offset.
func (tp *topic) append(partition int32, batch h.Batch) int64 {
	tp.t.Helper()
	reply := tp.produce(partition, batch.Bytes())
	h.RequireCode(tp.t, nil, reply.ErrorCode)
	return reply.BaseOffset
}

// refuses checks that writing to partition 0 fails and appends nothing.
func (tp *topic) refuses(want *kerr.Error, records []byte, context ...any) kmsg.ProduceResponseTopicPartition {
	tp.t.Helper()
	end := tp.offsetAt(latest).Offset
	reply := tp.produce(0, records)
	h.RequireCode(tp.t, want, reply.ErrorCode, context...)
	require.EqualValues(tp.t, -1, reply.BaseOffset, context...)
	require.Equal(tp.t, end, tp.offsetAt(latest).Offset, context...)
	return reply
}

// fetchRequest asks, without waiting, for partition i from offsets[i].
func (tp *topic) fetchRequest(offsets ...int64) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.MaxBytes = 8 << 20
	if len(offsets) > 0 {
		request.Topics = []kmsg.FetchRequestTopic{{Topic: tp.name, TopicID: tp.id}}
	}
	for i, offset := range offsets {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, fetchPartition(int32(i), offset))
	}
	return request
}

func fetchPartition(partition int32, offset int64) kmsg.FetchRequestTopicPartition {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, 4<<20
	return p
}

func (tp *topic) fetch(offset int64) kmsg.FetchResponseTopicPartition {
	tp.t.Helper()
	return h.Do(tp.t, tp.conn, fetchVersion, tp.fetchRequest(offset)).Topics[0].Partitions[0]
}

// batchesFrom returns what one fetch of partition 0 gives.
func (tp *topic) batchesFrom(offset int64) []h.Batch {
	tp.t.Helper()
	reply := tp.fetch(offset)
	h.RequireCode(tp.t, nil, reply.ErrorCode)
	return h.SplitBatches(tp.t, reply.RecordBatches)
}

func (tp *topic) listOffsetsRequest(partition int32, timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{ReplicaID: -1, TimeoutMillis: 30_000, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic:      tp.name,
		Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: timestamp}},
	}}}
}

func (tp *topic) offsetAt(timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	tp.t.Helper()
	reply := h.Do(tp.t, tp.conn, listOffsetsVersion, tp.listOffsetsRequest(0, timestamp)).Topics[0].Partitions[0]
	h.RequireCode(tp.t, nil, reply.ErrorCode)
	return reply
}

func (tp *topic) deleteBefore(offset int64) {
	tp.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(tp.name, 0, offset, -1)
	deleted, err := tp.cluster.Admin(tp.t).DeleteRecords(h.Context(tp.t), offsets)
	require.NoError(tp.t, err)
	require.NoError(tp.t, deleted.Error())
}

// values returns the values in fetched data.
func values(t *testing.T, data []byte) []string {
	t.Helper()
	var found []string
	for _, batch := range h.SplitBatches(t, data) {
		records, err := batch.Decode()
		require.NoError(t, err)
		for _, record := range records {
			found = append(found, string(record.Value))
		}
	}
	return found
}

// stamped builds a batch with one record at each timestamp.
func stamped(timestamps ...int64) h.Batch {
	records := make([]kmsg.Record, len(timestamps))
	for i, timestamp := range timestamps {
		records[i] = kmsg.Record{TimestampDelta64: timestamp - timestamps[0], Value: []byte("v")}
	}
	return h.NewBatch(timestamps[0], records...)
}
