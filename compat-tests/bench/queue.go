package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/compat-tests/harness"
)

// queued is what a queue's producer writes: batches of the Java producer's default size, 16 KiB.
var queued = shape{name: "queue", partitions: 1, connections: 1, batches: 1, records: 75, valueSize: 200}

// queueBacklog is how many records one run settles.
const queueBacklog = 2_250_000

// queue measures a share group that works off one partition's backlog.
func (b *bench) queue() error {
	contenders, err := b.contenders(1, b.rivals()...)
	if err != nil {
		return err
	}
	topics := map[side]*topic{}
	for _, on := range sidesOf(contenders, asShipped) {
		if topics[on], err = b.fillQueue(on); err != nil {
			return on.failure("filling the queue", err)
		}
	}
	groups := 0
	for _, consumers := range []int{1, 10, 100} {
		title := fmt.Sprintf("%d consumers", consumers)
		if consumers == 1 {
			title = "1 consumer"
		}
		r, err := b.warmThenAlternate(title, sidesOf(contenders, asShipped), perCPUSecond, func(on side) (sample, error) {
			groups++
			return b.workQueue(topics[on], groupName(topics[on], groups), consumers)
		})
		if err != nil {
			return err
		}
		b.report(r.row(title, asShipped, perCPUSecond, times(usualTarget)))
		b.report(r.row(title, asShipped, perSecond, target{}))
	}
	return nil
}

func (b *bench) fillQueue(on side) (*topic, error) {
	t, err := on.createTopic(queued.partitions, nil)
	if err != nil {
		return nil, err
	}
	return t, errors.Join(t.awaitCoordinators(), b.withLoad(t, queued, func(l *load) (err error) {
		for err == nil && l.produced() < queueBacklog {
			err = l.produce(20 * time.Millisecond)
		}
		return err
	}))
}

// backlog is what the consumers of one run have been given.
type backlog struct {
	*topic
	group string
	until time.Time

	mu       sync.Mutex
	acquired []kmsg.ShareFetchResponseTopicPartitionAcquiredRecord
	accepted atomic.Int64
}

// workQueue has a new group settle records until the backlog or the time is up.
func (b *bench) workQueue(t *topic, group string, consumers int) (got sample, err error) {
	q := &backlog{topic: t, group: group}
	workers := make([]*wire, consumers)
	for i := range workers {
		if workers[i], err = dial(t.on.Nodes[0].Addr); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, workers[i].Close()) }()
	}
	if err := q.found(workers); err != nil {
		return nil, err
	}
	if _, err := t.on.settle(); err != nil {
		return nil, err
	}
	spent, err := t.on.meter(func() error {
		q.until = time.Now().Add(b.duration)
		return harness.InParallel(consumers, func(i int) error { return q.consume(workers[i], fmt.Sprint("member", i)) })
	})
	if err != nil {
		return nil, err
	}
	records := float64(q.accepted.Load())
	return sample{perCPUSecond: records / spent.cpu.Seconds(), perSecond: records / spent.elapsed.Seconds()}, q.check()
}

// found starts the group at offset 0 and has every worker join it.
func (q *backlog) found(workers []*wire) error {
	err := harness.Poll(harness.Patience, func() error {
		var altered kmsg.AlterShareGroupOffsetsResponse
		err := workers[0].call(&kmsg.AlterShareGroupOffsetsRequest{GroupID: q.group, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{{
			Topic: q.name, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{}},
		}}}, &altered)
		if err != nil || altered.ErrorCode != 0 {
			return errors.Join(err, kerr.ErrorForCode(altered.ErrorCode))
		}
		return kerr.ErrorForCode(altered.Topics[0].Partitions[0].ErrorCode)
	})
	if err != nil {
		return fmt.Errorf("creating the share group: %w", err)
	}
	return harness.InParallel(len(workers), func(i int) error {
		var joined kmsg.ShareGroupHeartbeatResponse
		err := workers[i].call(&kmsg.ShareGroupHeartbeatRequest{Version: 1, GroupID: q.group, MemberID: fmt.Sprint("member", i), SubscribedTopicNames: []string{q.name}}, &joined)
		return errors.Join(err, kerr.ErrorForCode(joined.ErrorCode))
	})
}

// consume sends what the Java consumer does by default: each fetch accepts the records of the one before.
func (q *backlog) consume(w *wire, member string) error {
	request := &kmsg.ShareFetchRequest{
		Version: 2, GroupID: &q.group, MemberID: &member, MaxWaitMillis: 500, MinBytes: 1, MaxBytes: 50 << 20, MaxRecords: 500, BatchSize: 500,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: q.id, Partitions: make([]kmsg.ShareFetchRequestTopicPartition, 1)}},
	}
	acks, held, acceptAll := &request.Topics[0].Partitions[0].AcknowledgementBatches, int64(0), []int8{1}
	for ; request.ShareSessionEpoch >= 0; request.ShareSessionEpoch++ {
		// Stopping short of the backlog's end keeps the last fetches from waiting for records.
		if request.ShareSessionEpoch > 0 && (time.Now().After(q.until) || q.accepted.Load() > queueBacklog-100_000) {
			request.ShareSessionEpoch = -1
		}
		var response kmsg.ShareFetchResponse
		if err := errors.Join(w.call(request, &response), kerr.ErrorForCode(response.ErrorCode)); err != nil {
			return err
		}
		q.accepted.Add(held)
		*acks, held = (*acks)[:0], 0
		for _, topic := range response.Topics {
			p := &topic.Partitions[0]
			if err := errors.Join(kerr.ErrorForCode(p.ErrorCode), kerr.ErrorForCode(p.AcknowledgeErrorCode), q.take(p)); err != nil {
				return err
			}
			for _, a := range p.AcquiredRecords {
				*acks = append(*acks, kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{FirstOffset: a.FirstOffset, LastOffset: a.LastOffset, AcknowledgeTypes: acceptAll})
				held += a.LastOffset + 1 - a.FirstOffset
			}
		}
		if request.ShareSessionEpoch < 0 {
			break
		}
	}
	return nil
}

func (q *backlog) take(p *kmsg.ShareFetchResponseTopicPartition) error {
	if n := len(p.AcquiredRecords); n > 0 && int64(len(p.Records)) < (p.AcquiredRecords[n-1].LastOffset+1-p.AcquiredRecords[0].FirstOffset)*int64(queued.valueSize) {
		return fmt.Errorf("%d bytes cannot hold the records %+v", len(p.Records), p.AcquiredRecords)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.acquired = append(q.acquired, p.AcquiredRecords...)
	return nil
}

// check holds that each record up to the last was delivered once and accepted.
func (q *backlog) check() error {
	slices.SortFunc(q.acquired, func(a, b kmsg.ShareFetchResponseTopicPartitionAcquiredRecord) int {
		return int(a.FirstOffset - b.FirstOffset)
	})
	var next int64
	for _, a := range q.acquired {
		if a.FirstOffset != next || a.DeliveryCount != 1 {
			return fmt.Errorf("after offset %d came %+v", next-1, a)
		}
		next = a.LastOffset + 1
	}
	if next != q.accepted.Load() || next == 0 {
		return fmt.Errorf("%d records were delivered and %d accepted", next, q.accepted.Load())
	}
	return nil
}
