package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"slices"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
	"github.com/weirmq/weir/storage/vfs"
)

// Inspection is what a reading of a whole log found.
type Inspection struct {
	Batches, Records int64 // the sound ones
	BadRanges        []*BadRange
}

// Inspect checks every batch, also of a log that is offline. The store must not be running.
func (l *Log) Inspect() (found Inspection, err error) {
	err = l.walkAll(func(b protocol.Batch) error {
		found.Batches, found.Records = found.Batches+1, found.Records+int64(b.RecordCount())
		return nil
	}, func(bad *BadRange) error {
		found.BadRanges = append(found.BadRanges, bad)
		return nil
	})
	return found, err
}

func (l *Log) walkAll(sound func(protocol.Batch) error, damaged func(*BadRange) error) error {
	if err := l.flushAll(); err != nil {
		return err
	}
	for i := range l.segments {
		if err := l.walkSegment(i, sound, damaged); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) walkSegment(i int, sound func(protocol.Batch) error, damaged func(*BadRange) error) error {
	v := l.view(i)
	w, err := v.walk()
	if errors.Is(err, fs.ErrNotExist) {
		return damaged(v.newBadRange(0, v.written, v.base, v.end, errors.New("the file is missing")))
	} else if err != nil {
		return err
	}
	defer w.close()
	return w.each(v.written, sound, damaged)
}

// Salvage gives up the damaged records and brings the log back into use. Every other record keeps its
// offset, and every transaction its outcome. The damaged bytes are kept in files that end in
// ".damaged". It returns what was given up. The store must not be running.
func (l *Log) Salvage() ([]*BadRange, error) {
	if l.leaving && l.offline != nil {
		return nil, l.offline
	}
	plan := &salvagePlan{log: l, open: map[int64]*openTransaction{}, markers: map[int64]marker{}, ongoing: map[int64]int64{}}
	for _, producer := range l.Producers() {
		if producer.TxnFirstOffset >= 0 {
			plan.ongoing[producer.ID] = producer.TxnFirstOffset
		}
	}
	if err := l.walkAll(plan.sound, plan.damaged); err != nil {
		return nil, err
	}
	plan.finish()
	l.offline, l.damage = nil, ""
	l.home().journal.touch(l)
	if err := l.home().check(vfs.MkdirAll(l.store.fs, l.path(""))); err != nil {
		return nil, err
	}
	for _, bad := range plan.lost {
		if err := l.keepDamagedBytes(bad); err != nil {
			return nil, err
		}
	}
	done := int64(-1)
	for _, bad := range plan.lost {
		l.SealIf(bad.Upto, math.MinInt64)
		if i := l.segmentAt(bad.From); l.segments[i].base > done {
			done = l.segments[i].base
			err := l.replace(done, l.segmentEnd(i), func(write func(protocol.Batch) error) error {
				return l.walkSegment(i, write, func(bad *BadRange) error { return plan.bridge(bad, write) })
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return plan.lost, nil
}

func (l *Log) keepDamagedBytes(bad *BadRange) error {
	from, err := l.store.fs.Open(bad.File, 0)
	if err != nil {
		return vfs.IgnoreMissing(err)
	}
	name := fmt.Sprintf("%020d-%020d.damaged", bad.From, bad.Upto-1)
	err = vfs.ReplaceFile(l.store.fs, l.path(name), func(to vfs.File) error {
		_, err := io.Copy(io.NewOffsetWriter(to, 0), readableOnly{io.NewSectionReader(from, bad.Position, bad.Length)})
		return err
	})
	return errors.Join(err, from.Close())
}

// readableOnly ends where the disk cannot read on.
type readableOnly struct{ io.Reader }

func (r readableOnly) Read(dst []byte) (int, error) {
	n, err := r.Reader.Read(dst)
	if isDamage(err) {
		err = io.EOF
	}
	return n, err
}

// salvagePlan works out which markers were lost. Without them a consumer would take a producer's later
// records for aborted, and a replica that copies the log would give a transaction the next one's outcome.
type salvagePlan struct {
	log     *Log
	lost    []*BadRange
	open    map[int64]*openTransaction // by producer
	markers map[int64]marker           // by offset
	ongoing map[int64]int64            // where each producer's unfinished transaction began
}

// openTransaction is one whose marker the walk has not met.
type openTransaction struct {
	epoch      int16
	lastOffset int64
	committed  bool
}

type marker struct {
	producerID int64
	epoch      int16
	commit     bool
}

func (p *salvagePlan) damaged(bad *BadRange) error {
	p.lost = append(p.lost, bad)
	aborts := slices.DeleteFunc(p.log.AbortedIn(bad.From, bad.Upto), func(a producers.Aborted) bool { return a.LastOffset >= bad.Upto })
	for _, a := range aborts {
		lost := marker{producerID: a.ProducerID}
		if t := p.open[a.ProducerID]; t != nil {
			lost.epoch = t.epoch
		}
		p.markers[a.LastOffset] = lost
	}
	// An abort whose records were all lost must not end the transaction before it.
	for _, a := range aborts {
		p.endCommitted(a.ProducerID)
		delete(p.open, a.ProducerID)
	}
	return nil
}

func (p *salvagePlan) sound(b protocol.Batch) error {
	if !b.IsTransactional() {
		return nil
	}
	id, committed := b.ProducerID(), p.isCommitted(b)
	if !committed {
		p.endCommitted(id)
	}
	if delete(p.open, id); !b.IsControl() {
		p.open[id] = &openTransaction{b.ProducerEpoch(), b.LastOffset(), committed}
	}
	return nil
}

func (p *salvagePlan) finish() {
	for _, id := range slices.Sorted(maps.Keys(p.open)) {
		p.endCommitted(id)
	}
}

// endCommitted gives a committed transaction whose marker never came the first free offset that was lost after it.
func (p *salvagePlan) endCommitted(id int64) {
	t := p.open[id]
	if t == nil || !t.committed {
		return
	}
	for _, bad := range p.lost {
		for offset := max(bad.From, t.lastOffset+1); offset < bad.Upto; offset++ {
			if _, taken := p.markers[offset]; !taken {
				p.markers[offset] = marker{id, t.epoch, true}
				return
			}
		}
	}
}

// bridge writes what stands in for a bad range: its markers, and a batch at its last offset, which
// lets readers and replicas reach the end of a log that ends there.
func (p *salvagePlan) bridge(bad *BadRange, write func(protocol.Batch) error) error {
	l, last := p.log, bad.Upto-1
	timeMs := max(l.segments[l.segmentAt(bad.From)].firstTimestamp, 0)
	at := func(offset int64, b protocol.Batch) error {
		b.SetBaseOffset(offset)
		b.SetLeaderEpoch(l.EpochAt(offset))
		return write(b)
	}
	for _, offset := range slices.Sorted(maps.Keys(p.markers)) {
		if m := p.markers[offset]; bad.From <= offset && offset <= last {
			if err := at(offset, protocol.MarkerBatch(m.producerID, m.epoch, m.commit, 0, timeMs)); err != nil || offset == last {
				return err
			}
		}
	}
	return at(last, protocol.EmptyBatch(timeMs))
}

// isCommitted reports whether b belongs to a transaction that has ended, and not by an abort.
func (p *salvagePlan) isCommitted(b protocol.Batch) bool {
	if commit, _, err := b.Marker(); err == nil {
		return commit
	}
	first, ongoing := p.ongoing[b.ProducerID()]
	return !p.log.IsAborted(b) && (!ongoing || b.LastOffset() < first)
}
