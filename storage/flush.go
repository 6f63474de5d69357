package storage

import (
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/protocol/varint"
	"github.com/weirmq/weir/storage/vfs"
)

// flushPlan is the part of a log that one flush moves from the tail to its files.
type flushPlan struct {
	log    *Log
	refs   []batchRef
	writes []segmentWrite
	create vfs.Flag // for a segment that should have a file already
}

// segmentWrite extends a segment's file to size, and its index file by entries.
type segmentWrite struct {
	segment *segment
	size    int64
	entries []indexEntry
}

// planFlush claims the batches that are only in the tail. The caller holds l.mu and dir.io, and
// keeps dir.io until finish.
func (l *Log) planFlush() flushPlan {
	p := flushPlan{log: l, refs: l.recent[l.flushed:]}
	if len(p.refs) == 0 {
		return p
	}
	if l.damage != "" {
		p.create = vfs.Create
	}
	l.claimed = len(l.recent)
	for _, s := range l.segments[l.segmentAt(p.refs[0].lastOffset):] {
		if s.written == s.size {
			continue
		}
		w := segmentWrite{segment: s, size: s.size}
		if len(s.entries) >= l.store.limits.IndexEntries || s != l.active() && s.indexed > 0 {
			w.entries, s.spilling = s.entries, len(s.entries)
		}
		p.writes = append(p.writes, w)
	}
	return p
}

// finish records that the plan has been written. The caller holds l.mu.
func (p *flushPlan) finish() {
	l := p.log
	l.flushed = l.claimed
	for _, w := range p.writes {
		w.segment.written = w.size
		w.segment.dropInline(len(w.entries))
	}
	if d := l.home(); !l.listed && len(l.recent) > 0 {
		l.listed, d.cached = true, append(d.cached, l)
	}
}

// dropInline notes that the first n inline entries are now in the index file.
func (s *segment) dropInline(n int) {
	if n > 0 {
		s.indexed, s.entries, s.spilling = s.indexed+int64(n), append([]indexEntry(nil), s.entries[n:]...), 0
	}
}

// flush writes to their segments what the logs have only in the tail, and syncs none of it. If
// planned is not nil, it sees each log as it is when its batches are claimed.
func (d *dir) flush(logs []*Log, planned func(*Log)) error {
	const logsAtOnce = 2048 // bounds the guards in one frame
	plans := make([]flushPlan, 0, min(len(logs), logsAtOnce))
	for some := range slices.Chunk(logs, logsAtOnce) {
		plans = plans[:0]
		for _, l := range some {
			l.mu.Lock()
			if p := l.planFlush(); len(p.writes) > 0 {
				plans = append(plans, p)
			}
			if planned != nil {
				planned(l)
			}
			l.mu.Unlock()
		}
		if err := d.write(plans...); err != nil {
			return err
		}
		for _, p := range plans {
			p.log.mu.Lock()
			p.finish()
			p.log.mu.Unlock()
		}
	}
	return nil
}

func (d *dir) write(plans ...flushPlan) error {
	for _, p := range plans {
		for _, w := range p.writes {
			if s := w.segment; s.written == s.checkpointed {
				if err := p.log.guard(&d.guards, s); err != nil {
					return err
				}
			}
		}
	}
	if err := d.checkpoints.append(&d.guards); err != nil {
		return err
	}
	if d.writers == nil {
		d.writers = make([]segmentWriter, d.store.limits.Writers)
	}
	return d.store.overlap(len(plans), len(d.writers), func(worker, i int) error {
		p, writer := &plans[i], &d.writers[worker]
		writer.source = batchSource{tail: d.journal.tail, refs: p.refs}
		defer func() { writer.source = batchSource{} }()
		for _, w := range p.writes {
			d.progress()
			if err := d.writeSegment(p.log, w, writer, p.create); err != nil {
				return err
			}
		}
		return nil
	})
}

// guard copies a segment's last block into frame, if that block is partly full. The journal no
// longer has those bytes, and a power cut while the block is written again could garble them.
func (l *Log) guard(frame *frameBuilder, s *segment) error {
	at := alignDown(s.written)
	if at == s.written {
		return nil
	}
	buffer := protocol.GetBuffer(int(s.written - at))
	defer buffer.Release()
	f, err := l.open(s, logFile, 0)
	if err == nil {
		_, err = f.ReadAt(buffer.B, at)
		f.Release()
	}
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		return nil // there is nothing left to guard, and reads report the loss
	}
	frame.add(recordGuard, l.incarnation, func(dst []byte) []byte {
		return varint.AppendBytes(varint.Append(dst, s.base, at), buffer.B)
	})
	return err
}

func (d *dir) writeSegment(l *Log, w segmentWrite, writer *segmentWriter, flags vfs.Flag) error {
	s := w.segment
	if s.written == 0 {
		flags = vfs.Create | vfs.Empty
	}
	if flags != 0 {
		if err := d.fs.Mkdir(l.path("")); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	f, err := l.open(s, logFile, flags)
	if err != nil {
		return err
	}
	defer f.Release()
	// A long run bypasses the page cache, all but its ragged ends.
	from := s.written
	if start, end := alignUp(from), alignDown(w.size); end-start >= d.store.limits.DirectBytes {
		err := vfs.With(d.fs, f.path, vfs.Direct, func(direct vfs.File) error {
			if err := writer.copyOut(f, from, start); err != nil {
				return err
			}
			return writer.copyOut(direct, start, end)
		})
		if err != nil {
			return err
		}
		from = end
	}
	if err := writer.copyOut(f, from, w.size); err != nil {
		return err
	}
	return l.spillIndex(s, w.entries)
}

func (l *Log) spillIndex(s *segment, entries []indexEntry) error {
	if len(entries) == 0 {
		return nil
	}
	f, err := l.open(s, indexFile, vfs.Create)
	if err != nil {
		return err
	}
	defer f.Release()
	return s.writeIndex(f, s.indexed, entries)
}

// flushBacklog brings the segment files up to the journal, and makes room in the tail.
func (d *dir) flushBacklog(b backlog, planned func(*Log)) error {
	// A new log may be waiting for the name of a removed one.
	if err := d.reap(b.doomed); err != nil {
		return err
	}
	if err := d.flush(b.changed, planned); err != nil {
		return err
	}
	d.flushed.Store(b.position)
	d.evict(d.store.limits.retainedBytes())
	d.updatePressure()
	return nil
}

// evict drops from the tail what is safely elsewhere, but for the latest keep bytes.
func (d *dir) evict(keep int64) {
	j := d.journal
	_, position := j.positions()
	before := min(position-keep, d.flushed.Load(), d.committed.Load())
	d.cached = slices.DeleteFunc(d.cached, func(l *Log) bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.evict(before)
		l.listed = l.flushed > 0
		return !l.listed
	})
	j.mu.Lock()
	defer j.mu.Unlock()
	j.tail.releaseBefore(before)
}

func (l *Log) evict(before int64) {
	n, _ := slices.BinarySearchFunc(l.recent[:l.flushed], before, func(ref batchRef, position int64) int { return int(ref.position - position) })
	if n > 0 {
		l.forgetRecent(n, l.recent[n-1].lastOffset+1)
	}
}

// forgetRecent drops the first n references, which are flushed and hold the offsets before next.
func (l *Log) forgetRecent(n int, next int64) {
	l.recentFrom, l.flushed, l.claimed = max(l.recentFrom, next), l.flushed-n, l.claimed-n
	if kept := l.recent[n:]; len(kept) < cap(l.recent)/4 || len(kept) == 0 {
		l.recent = append([]batchRef(nil), kept...)
	} else {
		l.recent = l.recent[:copy(l.recent, kept)]
	}
}
