package storage

import (
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

const (
	scrubStepBytes = 1 << 20
	// scrubLeastBytes is what opening a file counts as.
	scrubLeastBytes = 64 << 10
	// firstScrubDelay leaves a node that has just started to catch up, unless passes are to be more frequent.
	firstScrubDelay = 10 * time.Minute
)

// scrub is a directory's progress through one pass over its committed batches.
type scrub struct {
	logs []*Log // those still to check; the first is under way if upto is set
	upto int64  // its high watermark when its turn came, so that new writes cannot prolong that

	segment         *segment
	rewrites        int64
	position, least int64
	direct          directReader
}

// Scrub checks every committed batch in the segments now, at full speed. Run does so slowly.
func (s *Store) Scrub() {
	for _, d := range s.dirs {
		for pass := d.newScrub(); len(pass.logs) > 0; {
			pass.step()
		}
	}
}

// newScrub starts at a log that the clock picks, so that a node which restarts often still reaches them all.
func (d *dir) newScrub() *scrub {
	logs := d.sortedLogs()
	first := int(d.store.nowMs() % int64(max(len(logs), 1)))
	return &scrub{logs: append(logs[first:len(logs):len(logs)], logs[:first]...)}
}

func (d *dir) runScrubs(ctx context.Context) {
	interval := d.store.config.Load().LogScrubInterval
	for due := time.Now().Add(min(interval, firstScrubDelay)); async.Sleep(ctx, time.Until(due)); {
		due = time.Now().Add(interval)
		for pass := d.newScrub(); len(pass.logs) > 0; {
			seconds := float64(pass.step()) / float64(d.store.config.Load().LogScrubBytesPerSecond)
			if seconds > 0 && !async.Sleep(ctx, time.Duration(seconds*float64(time.Second))) {
				return
			}
		}
	}
}

// step checks a little more, and returns how many bytes that counts as.
func (s *scrub) step() int64 {
	l := s.logs[0]
	w, err := s.resume(l)
	if w == nil {
		_ = l.checkRead(err) // The log reports its own failure, and the next pass tries anything else again.
		s.logs, s.upto, s.segment, s.least = s.logs[1:], 0, nil, 0
		return 0
	}
	defer w.close()
	from := w.position
	if err := s.check(w); err != nil {
		_ = l.checkRead(err)
		s.upto = -1
	}
	if s.position, s.least = w.position, w.least; w.done() {
		s.segment, s.least = nil, w.v.end
	}
	return max(w.position-from, scrubLeastBytes)
}

// resume returns a walker at the next batch to check, or nil if the log has none.
func (s *scrub) resume(l *Log) (*walker, error) {
	l.files.RLock()
	defer l.files.RUnlock()
	l.mu.Lock()
	if s.upto == 0 {
		s.upto = l.highWatermark
	}
	i := l.segmentAt(max(s.least, l.start))
	for i+1 < len(l.segments) && l.segments[i].written == 0 {
		i++
	}
	v, offline := l.view(i), l.err() != nil
	l.mu.Unlock()
	if offline || v.written == 0 || max(s.least, v.base) >= min(s.upto, v.end) {
		return nil, nil
	}
	w, err := v.walk()
	if err != nil {
		return nil, err
	}
	if s.segment == v.origin && s.rewrites == v.rewrites {
		w.position, w.least = s.position, s.least
	} else if s.segment != nil && s.segment != v.origin && v.base <= s.segment.base {
		w.position = v.written // Whatever replaced the segment has just checked it.
	}
	s.segment, s.rewrites = v.origin, v.rewrites
	if s.direct.file, err = l.store.fs.Open(l.path(v.fileName(logFile)), vfs.Direct); err != nil {
		w.close()
		return nil, err
	}
	w.source = &s.direct
	return w, nil
}

// check looks afresh at known damage too, and drops it if it has gone.
func (s *scrub) check(w *walker) error {
	v, known := w.v, w.v.bad
	v.bad = nil
	err := w.each(w.position+scrubStepBytes, func(b protocol.Batch) error {
		if len(known) > 0 {
			v.log.mu.Lock()
			v.origin.forgetBad(w.position-int64(len(b)), w.position)
			v.log.mu.Unlock()
		}
		return nil
	}, func(bad *BadRange) error {
		if bad.From < s.upto {
			v.noteBad(bad)
		}
		return nil
	})
	return errors.Join(err, s.direct.file.Close())
}

// directReader reads what the disk holds, where the page cache might hide it, and evicts nothing.
type directReader struct {
	file   vfs.File
	blocks []byte
}

func (r *directReader) ReadAt(dst []byte, position int64) (done int, err error) {
	for most := int64(2 * walkWindow); done < len(dst) && err == nil; {
		start := alignDown(position)
		size := min(alignUp(position+int64(len(dst)-done))-start, most)
		if int64(len(r.blocks)) < size {
			r.blocks = vfs.Aligned(int(size))
		}
		var got int
		got, err = r.file.ReadAt(r.blocks[:size], start)
		n := copy(dst[done:], r.blocks[min(position-start, int64(got)):got])
		done, position = done+n, position+int64(n)
		if int64(got)%blockSize != 0 {
			err = io.EOF // Some systems refuse the unaligned read that would have said so.
		} else if size > blockSize && errors.Is(err, syscall.EIO) {
			most, err = blockSize, nil // A direct read fails whole for one bad block.
		}
	}
	if done == len(dst) {
		return done, nil
	}
	return done, err
}
