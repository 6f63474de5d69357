package share

import (
	"errors"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage"
)

const (
	buryRetryDelay = time.Second
	// maxLettersBytes bounds a batch of several letters, whatever the topic would take.
	maxLettersBytes = 1 << 20
)

// The texts of Kafka's __dlq.errors.message header.
var epitaphs = map[state]string{rejected: "Offset rejected by client.", exhausted: "Offset delivery count exceeded the threshold."}

var errBatchFull = errors.New("the batch is full")

// Letters are records that a group has given up on, bound for its dead-letter topic.
type Letters struct {
	Topic  string
	Source protocol.TopicPartition

	group   string
	copying bool
	log     *storage.Log
	now     time.Time
	runs    []run

	builder  protocol.BatchBuilder
	maxBytes int
	next     int64 // the batch covers the runs below this
}

// bury sends off the records whose rejection or exhaustion is stored. They stay in the window until the dead-letter
// topic has them, however long that takes, so none is lost; a change of leader may repeat some.
func (q *queue) bury(now time.Time) {
	if q.burying || q.ended != nil || !q.has(rejected) && !q.has(exhausted) {
		return
	}
	if now.Before(q.buryAt) {
		q.group.tickBy(q.buryAt)
		return
	}
	g, settings := q.group, q.group.settings()
	l := &Letters{
		Topic: settings.DeadLetterTopic, Source: q.partition.Log().Name(), group: g.id, copying: settings.DeadLetterCopyRecord,
		log: q.partition.Log(), now: now,
	}
	var behind bool
	if l.runs, behind = q.givenUp(q.stored, l.log.Offsets().HighWatermark); behind {
		g.tickBy(now)
	}
	switch {
	case len(l.runs) == 0:
	case l.Topic == "": // The setting has been removed.
		l.next = q.end
		q.buried(l)
	default:
		q.burying = true
		g.errands = append(g.errands, func() { g.manager.options.Outside.Bury(l, func(err error) { q.finishBurial(l, err) }) })
	}
}

// givenUp returns the records that are owed a letter as of a stored version, and whether the high watermark holds
// any back. A new or deposed leader may inherit a window that reaches past it, and must not take those records for gone.
func (w *window) givenUp(stored uint64, highWatermark int64) (runs []run, behind bool) {
	for _, r := range w.runs {
		if (r.state == rejected || r.state == exhausted) && r.version <= stored {
			behind = r.next > highWatermark
			if r.next = min(r.next, highWatermark); r.first < r.next {
				runs = append(runs, r)
			}
		}
	}
	return runs, behind
}

func (q *queue) finishBurial(l *Letters, err error) {
	g, now := q.group, q.group.manager.options.Now()
	g.mu.Lock()
	defer g.unlock()
	q.burying = false
	switch {
	case q.ended != nil:
	case err == nil:
		q.buried(l)
	default:
		if g.manager.failedBurials.Add(1); now.Sub(q.warnedAt) >= time.Minute {
			q.warnedAt = now
			g.manager.options.Logger.Warn("cannot write dead letters; the queue stops when it has share.partition.max.record.locks records after the first",
				zap.String("group", g.id), zap.Stringer("partition", l.Source), zap.String("topic", l.Topic), zap.Error(err))
		}
		q.buryAt = now.Add(buryRetryDelay)
		g.tickBy(q.buryAt)
		q.retireIfIdle()
	}
}

func (q *queue) buried(l *Letters) {
	var done []stretch
	for _, r := range l.runs {
		if r.first < l.next {
			done = append(done, stretch{r.first, min(r.next, l.next)})
		}
	}
	q.edit(done, func(s *status, _ int) { *s = status{state: settled} })
	q.changed()
	q.offer()
}

// Batch reads the source and returns the first letters that fit in maxBytes, or nil if none needs writing. A record
// too large to copy, or no longer in the log, gets a letter with only the headers.
func (l *Letters) Batch(maxBytes int) (protocol.Batch, error) {
	l.builder.Reset(protocol.BatchHeader{ProducerID: -1})
	l.maxBytes, l.next = maxBytes, 0
	// One pass, because a compressed batch may hold many runs.
	err := l.log.Scan(l.runs[0].first, l.log.Offsets().HighWatermark, func(b protocol.Batch) error {
		if err := l.addMissing(b.BaseOffset()); err != nil {
			return err
		}
		switch r := l.runFrom(l.next); {
		case r == nil:
			return errBatchFull
		case b.IsControl():
			l.next = b.NextOffset()
		case l.copying && r.first < b.NextOffset():
			return b.EachRecord(func(record protocol.Record) error {
				if err := l.addMissing(record.Offset); err != nil {
					return err
				}
				return l.add(record)
			})
		}
		return nil
	})
	if err == nil {
		err = l.addMissing(l.runs[len(l.runs)-1].next)
	}
	if err != nil && !errors.Is(err, errBatchFull) {
		return nil, err
	}
	if l.builder.Count() == 0 {
		return nil, nil
	}
	return l.builder.Finish(), nil
}

// runFrom returns the first run that ends after offset, or nil.
func (l *Letters) runFrom(offset int64) *run {
	if rest := (&window{runs: l.runs}).from(offset); len(rest) > 0 {
		return &rest[0]
	}
	return nil
}

// addMissing adds a letter without contents for each offset below upto that is still owed one.
func (l *Letters) addMissing(upto int64) error {
	for r := l.runFrom(l.next); r != nil && max(r.first, l.next) < upto; r = l.runFrom(l.next) {
		if err := l.add(protocol.Record{Offset: max(r.first, l.next)}); err != nil {
			return err
		}
	}
	return nil
}

// add passes over a record that is not owed a letter.
func (l *Letters) add(record protocol.Record) error {
	r := l.runFrom(record.Offset)
	if r == nil || record.Offset < r.first {
		return nil
	}
	headers := protocol.EncodeHeaders(
		"__dlq.errors.topic", l.Source.Topic,
		"__dlq.errors.partition", strconv.Itoa(int(l.Source.Index)),
		"__dlq.errors.offset", strconv.FormatInt(record.Offset, 10),
		"__dlq.errors.group", l.group,
		"__dlq.errors.delivery.count", strconv.Itoa(int(r.count)),
		"__dlq.errors.message", epitaphs[r.state],
	)
	const framingBytes = 32
	size := len(headers) + len(record.Key) + len(record.Value) + framingBytes
	if l.builder.Count() > 0 && l.builder.Len()+size > min(l.maxBytes, maxLettersBytes) {
		return errBatchFull
	}
	if l.builder.Len()+size > l.maxBytes {
		record.Key, record.Value = nil, nil
	}
	l.builder.AddWithHeaders(l.now.UnixMilli(), record.Key, record.Value, headers)
	l.next = record.Offset + 1
	return nil
}
