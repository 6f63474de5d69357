package storage

import (
	"fmt"
	"math"
	"slices"

	"github.com/weirmq/weir/protocol"
)

// Source calls each with another replica's batches that have an offset in [from, upto), in order, or
// fails. It is called with no lock held.
type Source func(from, upto int64, each func(protocol.Batch) error) error

// Restore rewrites the segment that holds bad, taking from source whatever is damaged in it. Nothing
// changes unless all of that is to be had. ErrChanged means that it may work later.
func (l *Log) Restore(bad *BadRange, source Source) error {
	l.SealIf(bad.Upto, math.MinInt64)
	w, end, err := l.walkSealed(bad.From)
	if err != nil {
		return err
	}
	defer w.close()
	r := restoration{walker: w, source: source, write: func(protocol.Batch) error { return nil }}
	// A trial of the known damage saves copying the rest of the segment for nothing.
	for _, known := range w.v.bad {
		w.position, w.least = known.Position, known.From
		if err := r.copy(known.Position + known.Length); err != nil {
			return err
		}
	}
	w.v.reopenForCleaning()
	return l.replace(w.v.base, end, func(write func(protocol.Batch) error) error {
		l.mu.Lock()
		current := w.v.current()
		l.mu.Unlock()
		if !current {
			return ErrChanged
		}
		w.position, w.least, r.write, r.goneMarkers = 0, w.v.base, write, nil
		if err := r.copy(w.v.written); err != nil {
			return err
		}
		l.ForgetAborted(r.goneMarkers)
		return nil
	})
}

// walkSealed walks the segment that covers offset, if it is sealed, and returns its end. The damage is committed,
// but the rest need not be: it may be waiting for a follower that cannot fetch past the damage.
func (l *Log) walkSealed(offset int64) (w *walker, end int64, err error) {
	if err := l.flushAll(); err != nil {
		return nil, 0, err
	}
	l.files.RLock()
	defer l.files.RUnlock()
	l.mu.Lock()
	i := l.segmentAt(offset)
	v, end, err := l.view(i), l.segmentEnd(i), l.err()
	settled := i+1 < len(l.segments) && v.written == v.size
	l.mu.Unlock()
	switch {
	case err != nil:
		return nil, 0, err
	case !settled || len(v.bad) == 0:
		return nil, 0, ErrChanged
	}
	w, err = v.walk()
	return w, end, l.checkRead(err)
}

// flushAll brings the log's files up to its end.
func (l *Log) flushAll() error {
	d := l.home()
	return d.exclusively(d.flushAll)
}

// reopenForCleaning has compaction start again from the segment, and voids a pass in progress. A source
// that has compacted less brings back records, and their tombstones must not go before they do.
func (v *segmentView) reopenForCleaning() {
	l := v.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if v.current() && (l.cleaned.Offset > v.base || l.config != nil && l.config.Compact) {
		l.cleaned.Offset = min(l.cleaned.Offset, v.base)
		l.rewrites++
		v.rewrites++
	}
}

type restoration struct {
	*walker
	source Source
	write  func(protocol.Batch) error
	// goneMarkers are the abort markers that the source has compacted away.
	goneMarkers []int64
}

func (r *restoration) copy(end int64) error {
	return r.each(end, r.write, func(bad *BadRange) error {
		r.v.noteBad(bad)
		return r.fill(bad)
	})
}

func (r *restoration) fill(bad *BadRange) error {
	l, least := r.v.log, bad.From
	from := max(bad.From, l.Offsets().Start)
	if from >= bad.Upto {
		return nil
	}
	var markers []int64
	err := r.source(from, bad.Upto, func(b protocol.Batch) error {
		if r.v.epochs.inGap(b.BaseOffset()) {
			return nil // It had been compacted away before this replica was copied.
		}
		if !b.ChecksumOK() || b.BaseOffset() < least || b.NextOffset() > bad.Upto || b.LeaderEpoch() != r.v.epochs.at(b.BaseOffset()) {
			return fmt.Errorf("its batch of offsets %d to %d in epoch %d does not belong in this log", b.BaseOffset(), b.LastOffset(), b.LeaderEpoch())
		}
		if least = b.NextOffset(); b.IsControl() {
			markers = append(markers, b.LastOffset())
		}
		return r.write(b)
	})
	for _, aborted := range l.AbortedIn(from, bad.Upto) {
		if _, kept := slices.BinarySearch(markers, aborted.LastOffset); !kept && aborted.LastOffset < bad.Upto {
			r.goneMarkers = append(r.goneMarkers, aborted.LastOffset)
		}
	}
	return err
}
