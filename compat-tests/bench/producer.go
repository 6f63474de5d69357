package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

const (
	produceVersion = 13
	inFlight       = 5
	// unansweredRun is how many requests an acks=0 producer sends before it lets the broker catch up.
	// Socket buffers alone would hold seconds of work.
	unansweredRun = 100
)

// Positions in an encoded batch.
const (
	lengthAt, lengthEnd = 8, 12
	crcAt, crcEnd       = 17, 21
	producerIDAt        = 43
	sequenceAt          = 53
	countAt             = 57
	recordsAt           = 61
	// A stamp overwrites the end of the last value, which only the header count follows.
	stampFromEnd = 9
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// producer is one connection's writer. Its requests are encoded once; sending one patches only the
// correlation ID and each batch's partition, sequence number and checksum.
type producer struct {
	*wire
	partitions []int32 // written in turn
	sequences  []int32 // the next for each of partitions
	turn       int
	frames     [inFlight]frame
	sent       int
	records    int32 // in one batch
	acks       acks
	response   kmsg.ProduceResponse
}

type frame struct {
	bytes   []byte
	indexes [][]byte // each batch's partition field
	batches [][]byte
}

// newProducer connects to addr, which leads partitions, and prepares requests of so many batches.
func (a acks) newProducer(addr string, t *topic, partitions []int32, batch harness.Batch, batches int) (p *producer, err error) {
	p = &producer{partitions: partitions, sequences: make([]int32, len(partitions)), records: batch.NumRecords, acks: a}
	p.response.Version = produceVersion
	if a == allAcks {
		if batch, err = withNewProducerID(addr, batch); err != nil {
			return nil, err
		}
	}
	if p.wire, err = dial(addr); err != nil {
		return nil, err
	}
	encoded := batch.Bytes()
	request := &kmsg.ProduceRequest{Version: produceVersion, Acks: a.onWire(), TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{TopicID: t.id}}}
	for range min(batches, len(partitions)) {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Records: encoded})
	}
	indexBefore := 4 + len(binary.AppendUvarint(nil, uint64(len(encoded)+1)))
	for i := range p.frames {
		f := &p.frames[i]
		f.bytes, _ = p.Frame(request)
		rest := f.bytes
		for range request.Topics[0].Partitions {
			at := bytes.Index(rest, encoded)
			f.indexes, f.batches = append(f.indexes, rest[at-indexBefore:]), append(f.batches, rest[at:at+len(encoded)])
			rest = rest[at+len(encoded):]
		}
	}
	return p, nil
}

func withNewProducerID(addr string, batch harness.Batch) (harness.Batch, error) {
	var identity kmsg.InitProducerIDResponse
	err := harness.Poll(harness.Patience, func() error {
		if err := ask(addr, &kmsg.InitProducerIDRequest{Version: 4, ProducerID: -1, ProducerEpoch: -1}, &identity); err != nil {
			return err
		}
		return kerr.ErrorForCode(identity.ErrorCode)
	})
	if err != nil {
		return batch, fmt.Errorf("getting a producer ID: %w", err)
	}
	return batch.From(identity.ProducerID, identity.ProducerEpoch, 0), nil
}

// next returns the next request, valid until inFlight more are made. Unless stamp is 0, it is
// written into each batch for the consumer to find.
func (p *producer) next(stamp time.Duration) []byte {
	f := &p.frames[p.sent%inFlight]
	p.sent++
	binary.BigEndian.PutUint32(f.bytes[8:], uint32(p.sent))
	for i, batch := range f.batches {
		binary.BigEndian.PutUint32(f.indexes[i], uint32(p.partitions[p.turn]))
		if p.acks == allAcks {
			binary.BigEndian.PutUint32(batch[sequenceAt:], uint32(p.sequences[p.turn]))
		}
		if stamp != 0 {
			binary.BigEndian.PutUint64(batch[len(batch)-stampFromEnd:], uint64(stamp))
		}
		binary.BigEndian.PutUint32(batch[crcAt:], crc32.Checksum(batch[crcEnd:], castagnoli))
		p.sequences[p.turn] = (p.sequences[p.turn] + p.records) & math.MaxInt32
		p.turn = (p.turn + 1) % len(p.partitions)
	}
	return f.bytes
}

// awaitAck reads one reply, which must accept every batch of its request.
func (p *producer) awaitAck() error {
	if err := p.receive(&p.response); err != nil {
		return err
	}
	if len(p.response.Topics) != 1 || len(p.response.Topics[0].Partitions) != len(p.frames[0].batches) {
		return fmt.Errorf("a Produce reply does not match its request: %+v", p.response)
	}
	for i := range p.response.Topics[0].Partitions {
		if partition := &p.response.Topics[0].Partitions[i]; partition.ErrorCode != 0 {
			return fmt.Errorf("producing to partition %d: %w", partition.Partition, kerr.ErrorForCode(partition.ErrorCode))
		}
	}
	return nil
}

// recordsSent counts the records of every request so far.
func (p *producer) recordsSent() int64 {
	return int64(p.sent) * int64(len(p.frames[0].batches)) * int64(p.records)
}

// saturate keeps the window full until the given time, and until every partition has had a batch,
// then waits for the last replies. With coalesce, requests that fall due together share a write.
func (p *producer) saturate(until time.Time, coalesce bool) error {
	if err := p.SetDeadline(until.Add(harness.Patience)); err != nil {
		return err
	}
	var due [inFlight][]byte
	for waiting := 0; ; {
		requests := net.Buffers(due[:0])
		for ; waiting < inFlight && (time.Until(until) > 0 || p.sent*len(p.frames[0].batches) < len(p.partitions)); waiting++ {
			if requests = append(requests, p.next(0)); !coalesce {
				if _, err := requests.WriteTo(p.Conn.Conn); err != nil {
					return err
				}
			}
		}
		if _, err := requests.WriteTo(p.Conn.Conn); err != nil || waiting == 0 {
			return err
		}
		var err error
		if waiting, err = p.makeRoom(waiting); err != nil {
			return err
		}
	}
}

// makeRoom waits until another request may be sent, and returns how many are still unanswered.
func (p *producer) makeRoom(waiting int) (int, error) {
	if p.acks == noAck {
		if p.sent%unansweredRun >= waiting {
			return 0, nil
		}
		return 0, p.call(&kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{}}, new(kmsg.MetadataResponse))
	}
	for more := true; more; more = waiting > 0 && p.in.Buffered() > 0 {
		if err := p.awaitAck(); err != nil {
			return 0, err
		}
		waiting--
	}
	return waiting, nil
}
