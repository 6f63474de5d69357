package pipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/client/inspect"
)

const (
	// Kafka's default max.message.bytes, for a topic whose settings the client may not read.
	usualBatchBytes = 1048588
	// Batches must be at least this to kgo, and must fit in the default socket.request.max.bytes.
	leastBatchBytes, mostBatchBytes = 512, 96 << 20
	bufferedBytes                   = 32 << 20
	batchOverhead                   = 68 // a batch's header, and the least that frames a record
)

// Counts may be read while the work goes on.
type Counts struct{ Records, Bytes atomic.Int64 }

func (c *Counts) add(r *kgo.Record) {
	c.Records.Add(1)
	c.Bytes.Add(int64(len(r.Key) + len(r.Value)))
}

// Producer writes a stream to a topic, in order within each partition, once, and with acks=all.
type Producer struct {
	Input
	Topic         string
	Partition     *int32 // nil leaves it to the key, as Java's client does
	KeepPartition bool   // each line of JSON names its partition
	Key           []byte // for records that have none
	Headers       []kgo.RecordHeader
	Compression   kgo.CompressionCodec
	Timeout       time.Duration // for connecting, and for each record's acknowledgement
	Acknowledged  Counts
}

// Run returns nil only if it read the whole stream and every record was acknowledged. It stops at
// the first failure. When ctx ends it stops reading, and waits for the records already sent.
func (p *Producer) Run(ctx context.Context, target *client.Target, in io.Reader) error {
	s := &sending{Producer: p, failed: make(chan struct{})}
	if err := s.connect(ctx, target); err != nil {
		return err
	}
	// A read cannot be interrupted, so this goroutine may outlive the call. It then sends nothing.
	read := make(chan error, 1)
	go func() { read <- s.sendAll(in) }()
	err := s.await(ctx, read)
	s.cl.Close()
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w\n%s", err, s.account())
}

// sending is one run of a Producer.
type sending struct {
	*Producer
	cl         *kgo.Client
	batchBytes int
	partitions int
	failed     chan struct{} // closed when failure is set

	mu             sync.Mutex
	failure        error
	stopped        bool
	sent, answered int64
	lastNumber     int64 // of the last record sent
	// Of the records up to watchedNumber, which were all sent by watchedSince, watched are unanswered.
	watched, watchedNumber int64
	watchedSince           time.Time
}

func (s *sending) connect(ctx context.Context, target *client.Target) (err error) {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	// The producer is made with the topic's limit, so another client asks for that.
	scout, err := target.Connect(ctx)
	if err != nil {
		return err
	}
	defer scout.Close()
	leaders, err := inspect.Leaders(ctx, scout, s.Topic)
	if s.partitions = len(leaders); err == nil && s.Partition != nil {
		err = inspect.CheckPartition(s.Topic, *s.Partition, s.partitions)
	}
	if err != nil {
		return err
	}
	limits, err := inspect.NumericSetting(ctx, scout, "max.message.bytes", s.Topic)
	if err != nil {
		return err
	}
	s.batchBytes = min(max(cmp.Or(limits[s.Topic], usualBatchBytes), leastBatchBytes), mostBatchBytes)
	options := []kgo.Opt{
		kgo.DefaultProduceTopic(s.Topic), kgo.ProducerBatchCompression(s.Compression), kgo.StopProducerOnDataLossDetected(),
		kgo.ProducerBatchMaxBytes(int32(s.batchBytes)), kgo.MaxBufferedBytes(max(bufferedBytes, s.batchBytes)),
	}
	if s.Partition != nil || s.KeepPartition {
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	s.cl, err = kgo.NewClient(target.Options(options...)...)
	return err
}

func (s *sending) sendAll(in io.Reader) error {
	decoder, answer := newDecoder(s.Input, in, s.batchBytes), s.answer
	p := newParcel()
	for number := int64(1); ; number++ {
		if p.full() {
			p.release()
			p = newParcel()
		}
		n := &p.records[p.used]
		n.Context, n.number, n.parcel, n.record = context.Background(), number, p, kgo.Record{Context: n, Partition: inspect.Unknown}
		err := decoder.next(&n.record, p)
		if err == nil {
			err = s.complete(&n.record)
		}
		switch {
		case err == nil:
		case errors.Is(err, errBlank):
			continue
		case err == io.EOF: //nolint:errorlint // a wrapped one is a line of JSON that ends early
			return nil
		default:
			return s.about(number, err)
		}
		if !s.admit(number) {
			return nil
		}
		p.send()
		s.cl.Produce(context.Background(), &n.record, answer)
	}
}

func (s *sending) complete(r *kgo.Record) error {
	if r.Key == nil {
		r.Key = s.Key
	}
	if r.Headers == nil {
		r.Headers = s.Headers
	} else {
		r.Headers = append(r.Headers, s.Headers...)
	}
	// kgo would refuse it too, but only after later records had been sent.
	if size := len(r.Key) + len(r.Value); size > s.batchBytes-batchOverhead {
		return tooLarge(s.batchBytes)
	}
	switch {
	case s.Partition != nil:
		r.Partition = *s.Partition
	case s.KeepPartition && r.Partition == inspect.Unknown:
		return errors.New(`it has no "partition"`)
	case s.KeepPartition:
		return inspect.CheckPartition(s.Topic, r.Partition, s.partitions)
	}
	return nil
}

func (s *sending) admit(number int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped || s.failure != nil {
		return false
	}
	s.sent, s.lastNumber = s.sent+1, number
	return true
}

func (s *sending) answer(r *kgo.Record, err error) {
	n := r.Context.(*numbered)
	number := n.number
	if err == nil {
		s.Acknowledged.add(r)
		n.parcel.release()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.answered++; number <= s.watchedNumber {
		s.watched--
	}
	if err != nil && s.failure == nil {
		if errors.Is(err, kerr.MessageTooLarge) {
			err = tooLarge(s.batchBytes)
		} else if errors.Is(err, kerr.PolicyViolation) { // kgo drops the broker's message, and weir has no other reason.
			err = fmt.Errorf("%w A mirror is read-only until `weir migrate promote %s` makes it writable", err, s.Topic)
		}
		s.failure = s.about(number, err)
		close(s.failed)
	}
}

func (s *sending) about(number int64, err error) error {
	unit := "line"
	if s.Delimiter != nil || s.Whole {
		unit = "record"
	}
	return fmt.Errorf("%s %d was not written: %w", unit, number, err)
}

// await returns once reading has ended and every record that was sent has its answer, or one is overdue.
func (s *sending) await(ctx context.Context, read <-chan error) (cause error) {
	watch := time.NewTicker(min(s.Timeout, time.Second)/4 + time.Millisecond)
	defer watch.Stop()
	interrupted, failed := ctx.Done(), s.failed
	var flushed chan error
	for {
		select {
		case cause = <-read:
		case <-interrupted:
			cause = context.Cause(ctx)
		case <-failed:
		case err := <-flushed:
			if done, failure := s.outcome(); done || err != nil {
				return errors.Join(failure, cause, err)
			}
		case now := <-watch.C:
			if s.overdue(now) {
				_, failure := s.outcome()
				return errors.Join(failure, cause,
					fmt.Errorf("a record was not acknowledged within %s; `weir cluster explain %s` shows missing replicas, and the leader's log a full disk",
						s.Timeout, s.Topic))
			}
			continue
		}
		s.mu.Lock()
		s.stopped = true
		s.mu.Unlock()
		read, interrupted, failed, flushed = nil, nil, nil, make(chan error, 1)
		go func(done chan<- error) { done <- s.cl.Flush(context.Background()) }(flushed)
	}
}

func (s *sending) outcome() (done bool, failure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.answered == s.sent, s.failure
}

// overdue stands in for kgo's delivery timeout, which counts from a record's own, perhaps old, timestamp.
func (s *sending) overdue(now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watched == 0 {
		s.watched, s.watchedNumber, s.watchedSince = s.sent-s.answered, s.lastNumber, now
	}
	return now.Sub(s.watchedSince) > s.Timeout
}

func (s *sending) account() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	acknowledged := s.Acknowledged.Records.Load()
	if acknowledged == s.sent {
		return fmt.Sprintf("records written: %d, all that were sent", acknowledged)
	}
	return fmt.Sprintf("records sent: %d; acknowledged: %d; the others may or may not have been written", s.sent, acknowledged)
}
