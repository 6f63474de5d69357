package console

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirmq/weir/client"
	"github.com/weirmq/weir/client/inspect"
)

const (
	pageSize = 100
	// A list carries the start of each record. One that is opened is asked for again, with wholeBytes.
	previewBytes = 2 << 10
	wholeBytes   = 1 << 20
	maxHeaders   = 1000
)

// query asks for a page of records.
type query struct {
	Topic       string  `json:"topic"`
	Partitions  []int32 `json:"partitions"` // all if empty
	From        string  `json:"from"`       // one of inspect.PositionForms
	Backward    bool    `json:"backward"`
	Filter      string  `json:"filter"`
	Uncommitted bool    `json:"uncommitted"`
	// Cursors, from an earlier page, replaces From.
	Cursors map[int32]int64 `json:"cursors"`
	// After, the Ends of an earlier page, leaves out what was there then.
	After map[int32]int64 `json:"after"`
	// Whole asks for one record at full length.
	Whole bool `json:"whole"`
}

type page struct {
	Records     []*record       `json:"records"`
	Cursors     map[int32]int64 `json:"cursors"` // of the partitions that have more
	Ends        map[int32]int64 `json:"ends"`
	Scanned     int             `json:"scanned"`
	OutOfTime   bool            `json:"outOfTime"`   // so a later page may hold records that belong among these
	Unavailable []int32         `json:"unavailable"` // partitions without a leader
}

type record struct {
	Partition int32    `json:"partition"`
	Offset    int64    `json:"offset"`
	Time      int64    `json:"time"`
	Key       *field   `json:"key"`
	Value     *field   `json:"value"`
	Headers   []header `json:"headers"`
	// HeaderCount exceeds the length of Headers if some were cut.
	HeaderCount int `json:"headerCount"`

	rank int64 // orders records across partitions: their time, made monotonic within each
}

// field is some bytes, or the start of them. They travel as Base64, and the page decodes them as text.
type field struct {
	Bytes []byte `json:"bytes"`
	Size  int    `json:"size"`
}

type header struct {
	Key   *field `json:"key"`
	Value *field `json:"value"`
}

// newRecord copies up to limit bytes each of r's key, value and headers.
func newRecord(r *kgo.Record, limit int) *record {
	shown := &record{
		Partition: r.Partition, Offset: r.Offset, Time: r.Timestamp.UnixMilli(),
		Key: newField(r.Key, limit), Value: newField(r.Value, limit), Headers: []header{}, HeaderCount: len(r.Headers),
	}
	for _, h := range r.Headers[:min(len(r.Headers), maxHeaders)] {
		if limit <= 0 {
			break
		}
		const overhead = 100
		shown.Headers = append(shown.Headers, header{newField([]byte(h.Key), limit), newField(h.Value, limit)})
		limit -= len(h.Key) + len(h.Value) + overhead
	}
	return shown
}

func newField(data []byte, limit int) *field {
	if data == nil {
		return nil
	}
	return &field{Bytes: bytes.Clone(data[:min(len(data), limit)]), Size: len(data)}
}

// matcher finds a text in a record's key, value or headers, in any case.
func matcher(filter string) func(*kgo.Record) bool {
	needle := []byte(strings.ToLower(filter))
	holds := func(data []byte) bool { return bytes.Contains(bytes.ToLower(data), needle) }
	return func(r *kgo.Record) bool {
		return filter == "" || holds(r.Key) || holds(r.Value) ||
			slices.ContainsFunc(r.Headers, func(h kgo.RecordHeader) bool { return holds([]byte(h.Key)) || holds(h.Value) })
	}
}

func browse(ctx context.Context, cl *kgo.Client, r *http.Request) (any, error) {
	var q query
	if err := readBody(r, maxBodyBytes, &q); err != nil {
		return nil, err
	}
	from, err := inspect.ParsePosition(q.From, time.Now())
	if err != nil {
		return nil, statusError{http.StatusBadRequest, err}
	}
	s := &scan{query: q, client: cl, matches: matcher(q.Filter), limit: pageSize, fieldBytes: previewBytes}
	if q.Whole {
		s.limit, s.fieldBytes = 1, wholeBytes
	}
	if err = s.plan(ctx, from); err == nil {
		err = s.run(ctx)
	}
	return s.page, client.TopicError(q.Topic, err)
}

// plan puts a reader on each partition that has records to look at.
func (s *scan) plan(ctx context.Context, from inspect.Position) error {
	described, err := kadm.NewClient(s.client).ListTopicsWithInternal(ctx, s.Topic)
	topic, known := described[s.Topic]
	if err = cmp.Or(err, topic.Err); err != nil || !known {
		return cmp.Or(err, errors.New("the broker did not describe it"))
	}
	s.topicID, s.page = topic.ID, page{Records: []*record{}, Cursors: map[int32]int64{}, Ends: map[int32]int64{}, Unavailable: []int32{}}
	wanted := s.Partitions
	if len(wanted) == 0 {
		wanted = topic.Partitions.Numbers()
	}
	var led []int32
	for _, p := range slices.Compact(slices.Sorted(slices.Values(wanted))) {
		if err := inspect.CheckPartition(s.Topic, p, len(topic.Partitions)); err != nil {
			return statusError{http.StatusNotFound, err}
		}
		if topic.Partitions[p].Leader >= 0 {
			led = append(led, p)
			continue
		}
		// It keeps its place until it is back.
		s.page.Unavailable = append(s.page.Unavailable, p)
		if end, ok := s.After[p]; ok {
			s.page.Ends[p] = end
		}
		if cursor, ok := s.Cursors[p]; ok {
			s.page.Cursors[p] = cursor
		}
	}
	if len(led) == 0 {
		return nil
	}
	logs, err := inspect.Measure(ctx, s.client, s.Topic, led, !s.Uncommitted)
	if err != nil {
		return err
	}
	starts := s.Cursors
	if starts == nil {
		if starts, err = logs.Resolve(ctx, s.client, from); err != nil {
			return err
		}
	}
	for _, p := range led {
		span := logs.Spans[p]
		s.page.Ends[p], span.Start = span.End, span.Clamp(s.After[p])
		if start, ok := starts[p]; ok {
			s.addReader(p, topic.Partitions[p].Leader, span, span.Clamp(start))
		}
	}
	return nil
}
