package storage

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

// recovery rebuilds a directory's logs from its checkpoint and the journal after it. A crash at any
// point of it leaves what the next recovery needs.
type recovery struct {
	*dir
	found   mark
	live    map[int64]*Log // by incarnation
	graves  map[int64]*grave
	created []*Log // by the journal
	reached int64  // the greatest journal position that anything on disk mentions
}

// recover fills d.logs, and returns how the last run ended.
func (d *dir) recover() (mark, error) {
	// After a kill, what can be read need not be durable yet. Each file is synced before it is acted on.
	if err := d.fs.SyncDir(d.path); err != nil {
		return mark{}, err
	}
	contents, err := d.checkpoints.open()
	if err != nil {
		return mark{}, err
	}
	r := &recovery{dir: d, found: contents.mark, live: map[int64]*Log{}, graves: contents.graves, reached: contents.mark.replayFrom}
	if err := r.load(contents); err != nil {
		return mark{}, err
	}
	if err := r.replay(); err != nil {
		return mark{}, err
	}
	d.lost.Store(r.found.lost || r.found.relaxed && !r.found.clean)
	if !r.found.clean {
		d.store.logger.Info("recovered after an unclean stop", zap.String("dir", d.path), zap.Int("partitions", len(r.live)),
			zap.Int64("replayed_bytes", r.reached-r.found.replayFrom))
	}
	return r.found, r.finish()
}

func (r *recovery) load(contents *checkpointContents) error {
	var unburied []*grave
	for _, incarnation := range slices.Sorted(maps.Keys(r.graves)) {
		g := r.graves[incarnation]
		if r.reached = max(r.reached, g.position); !g.buried {
			unburied = append(unburied, g)
		}
	}
	if err := r.bury(unburied); err != nil {
		return err
	}
	for _, incarnation := range slices.Sorted(maps.Keys(contents.states)) {
		records := contents.states[incarnation]
		l, err := decodeLog(r.dir, records[0])
		if err != nil {
			return fmt.Errorf("%s: %w", r.checkpoints.path, err)
		}
		r.live[incarnation], r.reached = l, max(r.reached, l.position)
		if err := l.reconcile(records[1:]); err != nil {
			return err
		}
	}
	return nil
}

func (r *recovery) replay() (err error) {
	flags := vfs.Direct
	if r.found.clean {
		flags |= vfs.Create
	}
	journal := &r.committer.ring
	if journal.file, err = r.fs.Open(r.file(journalName), flags); err != nil || r.found.clean {
		return err
	}
	if err := journal.file.Sync(); err != nil {
		return err
	}
	switch size, err := r.fs.Size(r.file(journalName)); {
	case err != nil:
		return err
	case size == 0:
		// Emptying the file is how an operator gives up a damaged journal.
		r.store.logger.Warn("the journal is empty: writes since the last checkpoint are lost", zap.String("dir", r.path))
		r.found.lost = true
	case size < r.found.journalBytes:
		return fmt.Errorf("%s should have %d bytes, and has %d", r.file(journalName), r.found.journalBytes, size)
	}
	from := r.found.replayFrom
	r.flushed.Store(from)
	source := ring{journal.file, r.found.journalBytes}
	reader := frameReader{path: r.file(journalName), source: source, generation: r.found.generation, limit: from + source.size, readAhead: r.store.limits.ScanBytes}
	end, err := reader.each(from, r.replayFrame)
	if err == nil && reader.tornBytes > 0 {
		r.store.logger.Warn("dropped the journal's last frame, which is not intact: the stop interrupted its write, or the disk has damaged it since",
			zap.String("file", reader.path), zap.Int64("position", end), zap.Int64("bytes", reader.tornBytes))
	}
	r.reached = max(r.reached, end)
	return err
}

func (r *recovery) replayFrame(h frameHeader, frame []byte) error {
	r.found.relaxed = r.found.relaxed || h.relaxed
	r.journal.tail.write(frame, h.position)
	err := eachRecord(frame, func(change record, end int) error { return r.apply(change, h.position+int64(end)) })
	if err != nil {
		return err
	}
	end := h.position + alignUp(h.length)
	r.journal.continueAt(end)
	r.committed.Store(end)
	if r.flushDue(end) {
		return r.flushAll()
	}
	return nil
}

// apply makes the change whose record ends at position, unless the log's state includes it.
func (r *recovery) apply(change record, position int64) error {
	l := r.live[change.incarnation]
	switch {
	case r.graves[change.incarnation] != nil, change.kind == recordFiller, l != nil && position <= l.position:
		return nil
	case change.kind == recordCreate:
		d := decode(change.payload)
		l = newLog(r.dir, d.label())
		l.incarnation, l.position = change.incarnation, position
		r.live[l.incarnation], r.created = l, append(r.created, l)
		r.journal.touch(l)
		return d.err()
	case l == nil:
		return fmt.Errorf("a record names a log that %s lacks", r.checkpoints.path)
	}
	r.journal.touch(l)
	err := l.replay(change, position)
	if l.removal != nil {
		delete(r.live, l.incarnation)
	}
	if l.offline == nil || l.removal != nil {
		return err
	}
	if change.kind == recordAppend || change.kind == recordTruncate {
		l.damage = cmp.Or(l.damage, l.offline.Error())
	}
	return r.err()
}

func (l *Log) replay(change record, position int64) error {
	var offset int64
	if len(change.payload) == 8 {
		offset = int64(le.Uint64(change.payload))
	}
	if offset < 0 || offset > l.end && (change.kind == recordStart || change.kind == recordWatermark) {
		return errMalformed
	}
	// A rewrite saves the log, so its position must not move before the change itself is made.
	recorded := func(recordKind, int64) { l.position = position }
	switch change.kind {
	case recordTruncate:
		return l.replayTruncation(offset, recorded)
	case recordReset:
		return l.reset(offset, recorded)
	}
	l.position = position
	switch change.kind {
	case recordAppend:
		b, rest, err := protocol.NextBatch(change.payload)
		if err != nil || len(rest) > 0 || !l.accepts(b) {
			return errors.Join(fmt.Errorf("a batch does not follow offset %d of %s", l.end, l.name), err)
		}
		l.applyAppend(b, l.timeOf(b))
	case recordRoll:
		if l.active().size == 0 {
			return errMalformed
		}
		l.applyRoll()
	case recordStart:
		l.start = offset
	case recordWatermark:
		l.highWatermark = offset
	case recordDelete:
		l.applyRemoval(offset != 0)
	default:
		return errMalformed
	}
	return nil
}

// finish checkpoints all that was replayed and starts a new generation of the journal. Blocks of the
// old one may lie beyond the point where replay stopped, and must never be read again.
func (r *recovery) finish() error {
	position := alignUp(r.reached)
	r.generation = r.found.generation + 1
	r.journal.continueAt(position)
	r.committed.Store(position)
	r.committer.durable, r.committer.ring.size = position, r.journalBytes
	// The file grows before the mark that relies on its size, and shrinks after.
	journal := r.committer.ring.file
	if err := journal.Allocate(r.journalBytes); err != nil {
		return err
	}
	if err := errors.Join(journal.Sync(), r.fs.SyncDir(r.path), r.openLanes()); err != nil {
		return err
	}
	if err := r.checkpoint(false); err != nil {
		return err
	}
	// A checkpoint of nothing shows how long a small sync takes, which traffic that is all bulk never would.
	began := r.store.now()
	if err := r.checkpoint(false); err != nil {
		return err
	}
	r.committer.speed.observe(0, r.store.now().Sub(began))
	if r.found.journalBytes > r.journalBytes {
		if err := journal.Truncate(r.journalBytes); err != nil {
			return err
		}
	}
	r.evict(0)
	r.journal.tail.releaseBefore(position + r.store.limits.ChunkBytes)
	r.journal.tail.shrink()
	for _, l := range r.created {
		if l.removal == nil {
			if err := l.reconcile(nil); err != nil {
				return err
			}
		}
	}
	for _, l := range r.live {
		l.synced, r.logs[l] = l.end, struct{}{}
	}
	return r.sweep()
}
