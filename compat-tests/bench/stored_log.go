package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

// Positions in an encoded batch.
const firstTimestampAt, maxTimestampAt = 27, 35

// storedLog is a topic of bulk's batches whose partitions are equally long, and in which a record's
// timestamp is a fixed time plus its offset. So the answer to any read or lookup is known.
type storedLog struct {
	*topic
	batch  harness.Batch
	length int64 // of each partition, in records
}

func newStoredLog(on side) (*storedLog, error) {
	records := make([]kmsg.Record, bulk.records)
	for i := range records {
		records[i] = kmsg.Record{Value: randomBytes(bulk.valueSize), TimestampDelta64: int64(i)}
	}
	t, err := on.createTopic(bulk.partitions, nil)
	return &storedLog{topic: t, batch: harness.NewBatch(time.Now().Add(-24*time.Hour).UnixMilli(), records...)}, err
}

func (s *storedLog) records() int64 { return s.length * int64(s.partitions) }
func (s *storedLog) bytes() int64   { return s.records() * int64(bulk.valueSize) }

// extend adds about so many bytes.
func (s *storedLog) extend(bytes int64) error {
	leaders, err := s.ends()
	if err != nil {
		return err
	}
	batches := max(int(bytes/int64(s.partitions*bulk.records*bulk.valueSize)), 1)
	err = harness.InParallel(s.partitions, func(partition int) error {
		for addr, led := range leaders {
			if _, leads := led[int32(partition)]; leads {
				return s.extendPartition(addr, int32(partition), batches)
			}
		}
		return fmt.Errorf("partition %d has no leader", partition)
	})
	s.length += int64(batches * bulk.records)
	return err
}

func (s *storedLog) extendPartition(addr string, partition int32, batches int) (err error) {
	p, err := allAcks.newProducer(addr, s.topic, []int32{partition}, s.batch, 1)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	for acked := 0; acked < batches && err == nil; acked++ {
		for err = p.SetDeadline(time.Now().Add(harness.Patience)); p.sent < min(acked+inFlight, batches) && err == nil; {
			batch, offset := p.frames[p.sent%inFlight].batches[0], s.length+p.recordsSent()
			binary.BigEndian.PutUint64(batch[firstTimestampAt:], uint64(s.batch.FirstTimestamp+offset))
			binary.BigEndian.PutUint64(batch[maxTimestampAt:], uint64(s.batch.MaxTimestamp+offset))
			_, err = p.Write(p.next(0))
		}
		if err == nil {
			err = p.awaitAck()
		}
	}
	return err
}

// newReader returns a consumer of every partition from its start. The topic is on one node.
func (s *storedLog) newReader() (*consumer, error) {
	starts := map[int32]int64{}
	for partition := range int32(s.partitions) {
		starts[partition] = 0
	}
	return newConsumer(s.on.Nodes[0].Addr, s.topic, starts, checker{payload: s.batch.Records})
}

// readAll checks every record.
func (s *storedLog) readAll() error {
	c, err := s.newReader()
	if err != nil {
		return err
	}
	for c.consumed.Load() < s.records() && err == nil {
		err = s.readOn(c)
	}
	return errors.Join(err, c.Close())
}

// readOn makes one fetch, for a reader that has not reached the end.
func (s *storedLog) readOn(c *consumer) error {
	before := c.consumed.Load()
	if err := c.fetch(); err != nil || c.consumed.Load() > before {
		return err
	}
	return fmt.Errorf("a fetch was empty after %d of %d records", before, s.records())
}

// lookUp asks for a random time in each partition, as a client's offsetsForTimes does.
func (s *storedLog) lookUp(w *wire) error {
	asked := kmsg.ListOffsetsRequestTopic{Topic: s.name}
	for partition := range int32(s.partitions) {
		asked.Partitions = append(asked.Partitions,
			kmsg.ListOffsetsRequestTopicPartition{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: s.batch.FirstTimestamp + rand.Int64N(s.length)})
	}
	var response kmsg.ListOffsetsResponse
	if err := w.call(&kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{asked}}, &response); err != nil {
		return err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != s.partitions {
		return fmt.Errorf("a ListOffsets reply does not match its request: %+v", response)
	}
	for _, p := range response.Topics[0].Partitions {
		timestamp := asked.Partitions[p.Partition].Timestamp
		if want := timestamp - s.batch.FirstTimestamp; p.ErrorCode != 0 || p.Offset != want || p.Timestamp != timestamp {
			return errors.Join(fmt.Errorf("a lookup in partition %d gave offset %d for %d", p.Partition, p.Offset, want), kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return nil
}
