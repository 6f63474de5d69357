package storage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/async"
)

// maxBadRanges bounds what one segment remembers. Further damage is found again by each read that meets it.
const maxBadRanges = 256

// BadRange is a run of bytes in a segment that are not what was written. The rest of the log stays in use.
type BadRange struct {
	File             string
	Position, Length int64
	From, Upto       int64 // the offsets that it held are in [From, Upto)
	Cause            error
}

func (r *BadRange) Error() string {
	return fmt.Sprintf("offsets %d to %d, the %d bytes at byte %d of %s, are damaged: %v", r.From, r.Upto-1, r.Length, r.Position, r.File, r.Cause)
}

// Unwrap gives clients an error that they retry, since a repair may be under way.
func (r *BadRange) Unwrap() error { return kerr.KafkaStorageError }

func (v *segmentView) newBadRange(position, end, from, upto int64, cause error) *BadRange {
	return &BadRange{v.log.path(v.fileName(logFile)), position, end - position, from, upto, cause}
}

func (s *segment) badRangeAt(position int64) *BadRange {
	for _, bad := range s.bad {
		if bad.Position <= position && position < bad.Position+bad.Length {
			return bad
		}
	}
	return nil
}

// noteBad remembers what a walk found. Other replicas need not have what is above the high watermark,
// and could never fetch past it, so damage there takes the log offline for one of them to lead.
func (v *segmentView) noteBad(bad *BadRange) {
	l, s := v.log, v.origin
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case !v.current() || l.err() != nil:
	case bad.Upto > l.highWatermark:
		l.takeOffline(bad)
	case s.badRangeAt(bad.Position) == nil && len(s.bad) < maxBadRanges:
		s.bad = append(slices.Clip(s.bad), bad) // views share the old array
		l.store.logger.Error("found damaged records", zap.Stringer("partition", l.name), zap.Int64("first_offset", bad.From),
			zap.Int64("last_offset", bad.Upto-1), zap.String("file", bad.File), zap.Int64("position", bad.Position),
			zap.Int64("bytes", bad.Length), zap.NamedError("cause", bad.Cause))
		l.store.damaged.add(l)
	}
}

// forgetBad drops the bad ranges that begin in [position, end).
func (s *segment) forgetBad(position, end int64) {
	if len(s.bad) > 0 {
		s.bad = slices.DeleteFunc(slices.Clone(s.bad), func(bad *BadRange) bool { return position <= bad.Position && bad.Position < end })
	}
}

// BadRanges returns the damage that has been found in the log's records and not yet repaired, in order.
func (l *Log) BadRanges() (ranges []*BadRange) {
	if !l.store.damaged.has(l) {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments {
		ranges = append(ranges, s.bad...)
	}
	if len(ranges) == 0 || l.err() != nil {
		l.store.damaged.remove(l)
		return nil
	}
	slices.SortFunc(ranges, func(a, b *BadRange) int { return cmp.Compare(a.From, b.From) })
	return ranges
}

// WithBadRanges returns the logs that have any, by ID.
func (s *Store) WithBadRanges() []*Log {
	return slices.DeleteFunc(s.damaged.list(), func(l *Log) bool { return len(l.BadRanges()) == 0 })
}

// BadRangeFound is signalled after each new one.
func (s *Store) BadRangeFound() <-chan struct{} { return s.damaged.found }

// damagedLogs holds every log that has a bad range, and some that had one. Its lock is taken last.
type damagedLogs struct {
	found chan struct{}
	mu    sync.Mutex
	logs  map[*Log]bool
}

func (d *damagedLogs) add(l *Log) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.logs[l] = true
	async.Wake(d.found)
}

func (d *damagedLogs) remove(l *Log) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.logs, l)
}

func (d *damagedLogs) has(l *Log) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.logs[l]
}

func (d *damagedLogs) list() []*Log {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.SortedFunc(maps.Keys(d.logs), compareLogs)
}
