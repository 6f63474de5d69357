package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// started is the origin of the stamps that time records from end to end.
var started = time.Now()

// consumer tails one broker's partitions through a fetch session, with the Java client's limits.
type consumer struct {
	*wire
	topic     *topic
	positions map[int32]*position
	checker   checker
	consumed  atomic.Int64
	request   *kmsg.FetchRequest
	response  kmsg.FetchResponse
	moved     []kmsg.FetchRequestTopicPartition // all that an incremental fetch names
}

// position is what must come next on a partition.
type position struct {
	offset    int64
	sequences map[int64]int32 // by producer ID
}

// checker proves that batches are the ones that were sent, each once and in order.
type checker struct {
	payload []byte // the records of every batch
	stamped bool
	// latencies gains an entry for each stamped batch, before consumed counts it.
	latencies []time.Duration
}

func newConsumer(addr string, t *topic, offsets map[int32]int64, check checker) (*consumer, error) {
	w, err := dial(addr)
	if err != nil {
		return nil, err
	}
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MaxWaitMillis, request.MinBytes, request.MaxBytes, request.SessionEpoch = 17, 500, 1, 50<<20, 0
	c := &consumer{wire: w, topic: t, positions: map[int32]*position{}, checker: check, request: request}
	for partition, offset := range offsets {
		c.positions[partition] = &position{offset: offset, sequences: map[int64]int32{}}
		c.moved = append(c.moved, fetchFrom(partition, offset))
	}
	return c, nil
}

// run fetches until an error, such as the closing of its connection.
func (c *consumer) run() error {
	for {
		if err := c.fetch(); err != nil {
			return err
		}
	}
}

// fetch makes one request, and checks and counts what it brings.
func (c *consumer) fetch() error {
	request, response := c.request, &c.response
	if request.Topics = request.Topics[:0]; len(c.moved) > 0 {
		request.Topics = append(request.Topics, kmsg.FetchRequestTopic{TopicID: c.topic.id, Partitions: c.moved})
	}
	if err := c.call(request, response); err != nil {
		return err
	}
	if response.ErrorCode != 0 || response.SessionID == 0 {
		return errors.Join(errors.New("the broker keeps no fetch session"), kerr.ErrorForCode(response.ErrorCode))
	}
	request.SessionID, request.SessionEpoch, c.moved = response.SessionID, request.SessionEpoch+1, c.moved[:0]
	var records int64
	for _, t := range response.Topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			at := c.positions[p.Partition]
			before := at.offset
			if err := errors.Join(kerr.ErrorForCode(p.ErrorCode), c.checker.check(p.RecordBatches, at)); err != nil {
				return fmt.Errorf("consuming partition %d at offset %d: %w", p.Partition, at.offset, err)
			}
			if at.offset > before {
				c.moved, records = append(c.moved, fetchFrom(p.Partition, at.offset)), records+at.offset-before
			}
		}
	}
	c.consumed.Add(records)
	return nil
}

func fetchFrom(partition int32, offset int64) kmsg.FetchRequestTopicPartition {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, 1<<20
	return p
}

// check moves at past the whole batches in data.
func (c *checker) check(data []byte, at *position) error {
	for len(data) >= recordsAt {
		size := lengthEnd + int(binary.BigEndian.Uint32(data[lengthAt:]))
		if size > len(data) {
			break // A fetch may end inside a batch.
		}
		if size != recordsAt+len(c.payload) {
			return fmt.Errorf("a batch has %d bytes, and %d were sent", size, recordsAt+len(c.payload))
		}
		batch, compared := data[:size], len(c.payload)
		if c.stamped {
			compared -= stampFromEnd
			c.latencies = append(c.latencies, time.Since(started)-time.Duration(binary.BigEndian.Uint64(batch[size-stampFromEnd:])))
		}
		producerID := int64(binary.BigEndian.Uint64(batch[producerIDAt:]))
		offset, sequence := int64(binary.BigEndian.Uint64(batch)), int32(binary.BigEndian.Uint32(batch[sequenceAt:]))
		switch {
		case crc32.Checksum(batch[crcEnd:], castagnoli) != binary.BigEndian.Uint32(batch[crcAt:]):
			return errors.New("a batch does not match its checksum")
		case !bytes.Equal(batch[recordsAt:][:compared], c.payload[:compared]):
			return errors.New("a batch's records are not the ones that were sent")
		case offset != at.offset:
			return fmt.Errorf("the next batch is at offset %d", offset)
		case producerID >= 0 && sequence != at.sequences[producerID]:
			return fmt.Errorf("producer %d has sequence %d where %d is due", producerID, sequence, at.sequences[producerID])
		}
		count := int32(binary.BigEndian.Uint32(batch[countAt:]))
		at.offset, at.sequences[producerID], data = offset+int64(count), (sequence+count)&math.MaxInt32, data[size:]
	}
	return nil
}
