package cleaner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
)

// model is every committed record that was ever written.
type model struct {
	committed map[int64]string
	open      map[int64]map[int64]string // by producer
}

// readCommitted reads the log as a consumer does.
func (r *rig) readCommitted() (offsets []int64, records map[int64]string) {
	records = map[int64]string{}
	upto := r.log.Offsets().LastStable
	aborted, skipping := r.log.AbortedIn(0, upto), map[int64]bool{}
	r.must(r.log.Scan(0, upto, func(b protocol.Batch) error {
		aborted = slices.DeleteFunc(aborted, func(a producers.Aborted) bool {
			if a.FirstOffset <= b.LastOffset() {
				skipping[a.ProducerID] = true
			}
			return a.FirstOffset <= b.LastOffset()
		})
		if b.IsControl() {
			commit, _, err := b.Marker()
			skipping[b.ProducerID()] = skipping[b.ProducerID()] && commit
			return err
		}
		if b.IsTransactional() && skipping[b.ProducerID()] {
			return nil
		}
		return b.EachRecord(func(record protocol.Record) error {
			offsets, records[record.Offset] = append(offsets, record.Offset), text(record)
			return nil
		})
	}))
	return offsets, records
}

// check returns how many records a consumer reads.
func (m *model) check(r *rig) int {
	r.t.Helper()
	offsets, records := r.readCommitted()
	got, want := map[string]string{}, map[string]string{}
	apply := func(table map[string]string, record string) {
		if key, _, hasValue := strings.Cut(record, "="); hasValue {
			table[key] = record
		} else {
			delete(table, key)
		}
	}
	for i, offset := range offsets {
		if records[offset] != m.committed[offset] || i > 0 && offset <= offsets[i-1] {
			r.t.Fatalf("offset %d holds %q, want %q, in order", offset, records[offset], m.committed[offset])
		}
		apply(got, records[offset])
	}
	for offset := range r.log.Offsets().LastStable {
		if record, ok := m.committed[offset]; ok {
			apply(want, record)
		}
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.t.Fatalf("the log gives\n%v\nwant\n%v", got, want)
	}
	return len(offsets)
}

func (m *model) write(r *rig, random *rand.Rand) {
	header := protocol.BatchHeader{ProducerID: random.Int64N(5) - 1}
	header.Transactional = header.ProducerID > 0
	records := make([]string, 1+random.IntN(12))
	for i := range records {
		if records[i] = fmt.Sprint("k", random.IntN(60)); random.IntN(5) > 0 {
			records[i] += fmt.Sprint("=", random.IntN(1000))
		}
	}
	b, err := r.batch(header, records...).Recompress(protocol.Codec(random.IntN(5)))
	r.must(err)
	base, into := r.commit(b, producers.FromClient), m.committed
	if header.Transactional {
		if m.open[header.ProducerID] == nil {
			m.open[header.ProducerID] = map[int64]string{}
		}
		into = m.open[header.ProducerID]
	}
	for i, record := range records {
		into[base+int64(i)] = record
	}
}

func (m *model) end(r *rig, producer int64, commit bool) {
	if m.open[producer] == nil {
		return
	}
	r.end(producer, commit)
	for offset, record := range m.open[producer] {
		if commit {
			m.committed[offset] = record
		}
	}
	delete(m.open, producer)
}

func TestCompactionMatchesAModelThroughPowerCuts(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			r := newRig(t, seed, map[string]string{"internal.segment.bytes": "1500"})
			m := &model{committed: map[int64]string{}, open: map[int64]map[int64]string{}}
			for range 200 {
				switch choice := random.IntN(20); {
				case choice < 10:
					m.write(r, random)
				case choice < 17:
					m.end(r, 1+random.Int64N(3), random.IntN(3) > 0)
				case choice < 19:
					r.elsewhere = random.IntN(4) > 0
					r.after(time.Duration(random.IntN(900)) * time.Millisecond)
					m.check(r)
				default:
					r.disk.StopAt(1 + random.IntN(60))
					r.after(time.Second)
					r.powerCut()
					m.check(r)
				}
			}
			for producer := range int64(4) {
				m.end(r, producer, true)
			}
			r.elsewhere = true
			r.seal()
			r.after(0)
			if read := m.check(r); read > 60 {
				t.Fatalf("%d records are left of 60 keys", read)
			}
		})
	}
}
