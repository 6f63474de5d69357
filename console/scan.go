package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/client/inspect"
)

const (
	// scanTime is how long a search runs before it hands back what it has, and where to go on.
	scanTime = 2 * time.Second

	readersPerFetch = 64
	fetchBytes      = 4 << 20
	partitionBytes  = 256 << 10
	inflatedBytes   = 16 << 20 // after which one partition's answer is decompressed no further

	// A window grows while it holds few bytes, so that a filter or a compacted gap is crossed quickly.
	firstWindow, maxWindow = 32, 256 << 10
	smallWindowBytes       = 1 << 20
)

// scan finds one page of records, merged by time across partitions.
//
// A log can be read only forwards, so each partition is taken a window of offsets at a time, in either
// direction. Only a page of records is kept. A partition is dropped, and its cursor set, as soon as its
// next record cannot be on the page.
type scan struct {
	query
	client            *kgo.Client
	topicID           [16]byte
	matches           func(*kgo.Record) bool
	limit, fieldBytes int

	readers map[int32]*reader
	queue   []*reader
	page    page
}

// reader is a scan's place in one partition.
type reader struct {
	partition, leader int32
	span              inspect.Span
	cursor            int64 // parts what has been looked at from what has not
	rank              int64 // of the last record kept
	dropped           bool

	// The window under way, which is read from next up to end.
	width, start, next, end int64
	bytes                   int
	found                   []*record
}

func (s *scan) addReader(partition, leader int32, span inspect.Span, cursor int64) {
	if s.readers == nil {
		s.readers = map[int32]*reader{}
	}
	r := &reader{partition: partition, leader: leader, span: span, cursor: cursor, rank: math.MinInt64, width: firstWindow}
	if s.readers[partition] = r; s.hasMore(r) {
		s.openWindow(r)
	}
}

func (s *scan) hasMore(r *reader) bool {
	if s.Backward {
		return r.cursor > r.span.Start
	}
	return r.cursor < r.span.End
}

func (s *scan) openWindow(r *reader) {
	if r.start, r.end = r.cursor, r.span.Clamp(r.cursor+r.width); s.Backward {
		r.start, r.end = r.span.Clamp(r.cursor-r.width), r.cursor
	}
	r.next, r.bytes, r.found = r.start, 0, nil
	s.queue = append(s.queue, r)
}

func (s *scan) run(ctx context.Context) error {
	deadline, advanced := time.Now().Add(scanTime), false
	for len(s.queue) > 0 {
		if s.page.OutOfTime = advanced && time.Now().After(deadline); s.page.OutOfTime {
			break
		}
		turn := slices.Clone(s.queue[:min(len(s.queue), readersPerFetch)])
		if err := s.fetch(ctx, turn); err != nil {
			return err
		}
		var unfinished, finished []*reader
		for _, r := range turn {
			if r.next < r.end {
				unfinished = append(unfinished, r)
			} else {
				finished = append(finished, r)
			}
		}
		// Unfinished windows stay in front, so only one fetch's worth of them holds records.
		s.queue = s.queue[len(finished):]
		copy(s.queue, unfinished)
		for _, r := range finished {
			s.closeWindow(r)
			advanced = true
		}
		s.trim()
	}
	for _, r := range s.readers {
		if s.hasMore(r) {
			s.page.Cursors[r.partition] = r.cursor
		}
	}
	return nil
}

// closeWindow offers a window's records to the page, and opens the next.
func (s *scan) closeWindow(r *reader) {
	if r.cursor = r.end; s.Backward {
		r.cursor = r.start
		slices.Reverse(r.found)
	}
	for _, found := range r.found {
		if found.rank = found.Time; s.Backward {
			found.rank = ^found.Time // negates without overflow
		}
		found.rank = max(found.rank, r.rank)
		r.rank = found.rank
	}
	s.page.Records = append(s.page.Records, r.found...)
	if r.bytes < smallWindowBytes {
		r.width = min(4*r.width, maxWindow)
	}
	if r.found = nil; s.hasMore(r) {
		s.openWindow(r)
	}
}

// trim keeps a page of records, and gives the others back to their partitions.
func (s *scan) trim() {
	records := s.page.Records
	slices.SortStableFunc(records, func(a, b *record) int { return cmp.Compare(a.rank, b.rank) })
	if len(records) <= s.limit {
		return
	}
	for _, extra := range slices.Backward(records[s.limit:]) {
		r := s.readers[extra.Partition]
		if r.cursor, r.dropped, r.found = extra.Offset, true, nil; s.Backward {
			r.cursor++
		}
	}
	s.page.Records = slices.Delete(records, s.limit, len(records))
	s.queue = slices.DeleteFunc(s.queue, func(r *reader) bool { return r.dropped })
}

// fetch moves the readers on through their windows. The first for each leader always advances.
func (s *scan) fetch(ctx context.Context, turn []*reader) error {
	byLeader := map[int32][]kmsg.FetchRequestTopicPartition{}
	for _, r := range turn {
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = r.partition, r.next, partitionBytes
		byLeader[r.leader] = append(byLeader[r.leader], asked)
	}
	for leader, asked := range byLeader {
		req := kmsg.NewPtrFetchRequest()
		req.MaxBytes, req.SessionEpoch = fetchBytes, -1
		req.Topics = []kmsg.FetchRequestTopic{{Topic: s.Topic, TopicID: s.topicID, Partitions: asked}}
		if !s.Uncommitted {
			req.IsolationLevel = 1
		}
		resp, err := req.RequestWith(ctx, s.client.Broker(int(leader)))
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if err != nil {
			return err
		}
		if err := s.takeAll(resp); err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) takeAll(resp *kmsg.FetchResponse) error {
	var replies []kmsg.FetchResponseTopicPartition
	for _, topic := range resp.Topics {
		replies = append(replies, topic.Partitions...)
	}
	// Had any had a batch, it would have come. Compaction has left none in their windows.
	exhausted := resp.ThrottleMillis == 0 && !slices.ContainsFunc(replies, func(p kmsg.FetchResponseTopicPartition) bool { return len(p.RecordBatches) > 0 })
	for i := range replies {
		switch reply, r := &replies[i], s.readers[replies[i].Partition]; {
		case r == nil:
		case reply.ErrorCode == kerr.OffsetOutOfRange.Code:
			return fmt.Errorf("records of partition %d were deleted while they were read; try again", r.partition)
		case reply.ErrorCode == 0 && exhausted:
			if reply.HighWatermark < r.end || !s.Uncommitted && reply.LastStableOffset < r.end {
				return fmt.Errorf("partition %d: %w", r.partition, kerr.OffsetNotAvailable)
			}
			r.next = r.end
		default:
			if err := s.take(r, reply); err != nil {
				return fmt.Errorf("partition %d: %w", r.partition, err)
			}
		}
	}
	return nil
}

func (s *scan) take(r *reader, reply *kmsg.FetchResponseTopicPartition) error {
	options := kgo.ProcessFetchPartitionOpts{Offset: r.next, Topic: s.Topic, Partition: r.partition, IsolationLevel: kgo.ReadCommitted()}
	if s.Uncommitted {
		options.IsolationLevel = kgo.ReadUncommitted()
	}
	inflater := &boundedInflater{}
	fetched, next := kgo.ProcessFetchPartition(options, reply, inflater, nil)
	if fetched.Err != nil && !inflater.refused {
		return fetched.Err
	}
	r.next = max(r.next, next)
	for _, found := range fetched.Records {
		if found.Offset >= r.end {
			break
		}
		s.page.Scanned++
		if r.bytes += len(found.Key) + len(found.Value); !s.matches(found) {
			continue
		}
		// One more than a page is enough: trim then sets the cursor.
		if r.found = append(r.found, newRecord(found, s.fieldBytes)); len(r.found) <= s.limit {
			continue
		}
		if !s.Backward {
			r.next, r.end = found.Offset+1, found.Offset+1
			break
		}
		r.found = r.found[len(r.found)-s.limit-1:]
	}
	return nil
}

// boundedInflater stops at the first batch past inflatedBytes, which the next fetch then starts with.
type boundedInflater struct {
	inflated int
	refused  bool
}

var decompressor = kgo.DefaultDecompressor()

func (b *boundedInflater) Decompress(compressed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if b.refused = b.inflated >= inflatedBytes; b.refused {
		return nil, errors.New("enough for one fetch")
	}
	data, err := decompressor.Decompress(compressed, codec)
	b.inflated += len(data)
	return data, err
}
