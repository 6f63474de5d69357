package storage

import (
	"bytes"
	"reflect"
	"slices"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
)

// version is a log as it was after one operation.
type version struct {
	number                    int
	exists                    bool
	batches                   []protocol.Batch // with those before start
	start, highWatermark, end int64
	lossy                     bool // batches have left the log, so producer state may not be derivable
	appended                  bool // the operation was an append
}

// model is a log and every version that a crash may leave it in: from the last acknowledged, on.
type model struct {
	log      *Log
	id       protocol.PartitionID
	topic    string
	config   *config.Topic
	versions []version
	epoch    int32
}

func (m *model) now() version { return m.versions[len(m.versions)-1] }

func (m *model) change(edit func(*version)) {
	v := m.now()
	v.number, v.batches, v.appended = v.number+1, slices.Clip(v.batches), false
	edit(&v)
	m.versions = append(m.versions, v)
}

// from returns the batches whose last offset is at least offset.
func (v version) from(offset int64) []protocol.Batch { return v.batches[v.before(offset):] }

func (v version) before(offset int64) (n int) {
	for n < len(v.batches) && v.batches[n].LastOffset() < offset {
		n++
	}
	return n
}

func (v version) matches(l *Log, batches []protocol.Batch) bool {
	if l == nil || !v.exists {
		return l == nil && !v.exists
	}
	o := l.Offsets()
	return o.Start == v.start && o.HighWatermark == v.highWatermark && o.End == v.end && sameBatches(batches, v.from(v.start))
}

// verify checks every way of reading a log against its model.
func (m *machine) verify(l *Log, v version) {
	m.t.Helper()
	batches, err := scanAll(l)
	m.ok(err)
	if !v.matches(l, batches) {
		m.t.Fatalf("%s has %+v and %d batches, want start %d, watermark %d, end %d and %d batches",
			l.Name(), l.Offsets(), len(batches), v.start, v.highWatermark, v.end, len(v.from(v.start)))
	}
	for _, b := range batches {
		if got := l.EpochAt(b.LastOffset()); got != b.LeaderEpoch() {
			m.t.Fatalf("offset %d has epoch %d, want %d", b.LastOffset(), got, b.LeaderEpoch())
		}
	}
	for range 3 {
		m.verifyRead(l, v)
	}
	m.verifyTimes(l, v)
	if !v.lossy {
		m.verifyProducers(l, v)
	}
}

func (m *machine) offsetIn(v version) int64 { return v.start + m.random.Int64N(v.end-v.start+1) }

func (m *machine) verifyRead(l *Log, v version) {
	m.t.Helper()
	from, upto, maxBytes, atLeastOne := m.offsetIn(v), m.offsetIn(v), m.random.IntN(1<<m.random.IntN(20)), m.random.IntN(2) == 0
	from, upto = min(from, upto), max(from, upto)
	var want []byte
	rest, after := v.from(from), from
	for ; len(rest) > 0 && rest[0].LastOffset() < upto && (len(want)+len(rest[0]) <= maxBytes || atLeastOne && want == nil); rest = rest[1:] {
		want, after = append(want, rest[0]...), rest[0].NextOffset()
	}
	spans, next, err := l.Read(from, upto, maxBytes, atLeastOne, nil)
	m.ok(err)
	if got := drain(spans); !bytes.Equal(got, want) || next < after || next > upto || len(v.from(next)) != len(rest) {
		m.t.Fatalf("Read(%d, %d, %d, %v) gave %d bytes and next %d, want %d bytes and next %d", from, upto, maxBytes, atLeastOne, len(got), next, len(want), after)
	}
}

func (m *machine) verifyTimes(l *Log, v version) {
	m.t.Helper()
	upto, ms := m.offsetIn(v), m.now.UnixMilli()-m.random.Int64N(3_600_000)
	var first, newest Found
	for _, b := range v.batches {
		m.ok(b.EachRecord(func(r protocol.Record) error {
			if found := (Found{r.Offset, r.Timestamp, b.LeaderEpoch()}); r.Offset >= v.start && r.Offset < upto {
				if first.Timestamp == 0 && r.Timestamp >= ms {
					first = found
				}
				if r.Timestamp > newest.Timestamp {
					newest = found
				}
			}
			return nil
		}))
	}
	if got, ok, err := l.OffsetForTime(ms, upto); err != nil || got != first || ok != (first != Found{}) {
		m.t.Fatalf("OffsetForTime(%d, %d) = %+v, %v, %v, want %+v", ms, upto, got, ok, err, first)
	}
	if got, ok, err := l.MaxTimestamp(upto); err != nil || got != newest || ok != (newest != Found{}) {
		m.t.Fatalf("MaxTimestamp(%d) = %+v, %v, %v, want %+v", upto, got, ok, err, newest)
	}
}

func (m *machine) verifyProducers(l *Log, v version) {
	m.t.Helper()
	var state producers.State
	var aborted []producers.Aborted
	from, upto := m.offsetIn(v), m.offsetIn(v)
	from, upto = min(from, upto), max(from, upto)
	for _, b := range v.batches {
		if a, ok := state.Apply(b); ok && a.LastOffset >= from && a.FirstOffset < upto {
			aborted = append(aborted, a)
		}
	}
	if got := l.Producers(); !reflect.DeepEqual(got, state.Active()) {
		m.t.Fatalf("the producers are %+v, want %+v", got, state.Active())
	}
	if got := l.AbortedIn(from, upto); !slices.Equal(got, aborted) {
		m.t.Fatalf("AbortedIn(%d, %d) = %+v, want %+v", from, upto, got, aborted)
	}
	stable := v.highWatermark
	if first, ok := state.FirstUnstable(v.highWatermark); ok {
		stable = min(stable, first)
	}
	if got := l.Offsets().LastStable; got != stable {
		m.t.Fatalf("the last stable offset is %d, want %d", got, stable)
	}
}
