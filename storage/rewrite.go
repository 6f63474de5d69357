package storage

import (
	"cmp"
	"errors"
)

// rewrite is a change to a log that destroys checkpointed bytes. Recovery finishes one that a crash
// interrupts, because the new state is durable before any file is touched.
type rewrite struct {
	removed []*segment
	cut     *segment // its file is longer than it is
	swapped *segment // its file still has its swap name
}

// ErrChanged means that the log changed while an operation was being prepared, and that it did nothing.
var ErrChanged = errors.New("the log changed meanwhile")

// rewrite calls change under the log's lock, with no flush in progress and every earlier batch in
// the files. Unless change refuses, it then saves the log and brings the files into line.
func (l *Log) rewrite(change func() (rewrite, error)) error {
	d := l.home()
	var refusal error
	err := d.exclusively(func() error {
		if l.home() != d {
			refusal = ErrChanged
			return nil
		}
		if err := d.reap(d.journal.takeBacklog(false).doomed); err != nil {
			return err
		}
		if err := d.flush([]*Log{l}, nil); err != nil {
			return err
		}
		l.files.Lock()
		defer l.files.Unlock()
		var r rewrite
		var s saving
		l.mu.Lock()
		if refusal = l.offline; l.removal == nil {
			r, refusal = change()
		}
		if refusal != nil {
			l.mu.Unlock()
			return nil
		}
		plan := l.planFlush()
		s.capture(l)
		l.mu.Unlock()
		return d.finishRewrite(r, plan, &s)
	})
	return cmp.Or(err, refusal)
}

func (d *dir) finishRewrite(r rewrite, plan flushPlan, s *saving) error {
	l := plan.log
	if err := d.write(plan); err != nil {
		return err
	}
	l.mu.Lock()
	plan.finish()
	l.mu.Unlock()
	if err := d.syncFiles(s.logs); err != nil {
		return err
	}
	if r.cut != nil {
		if err := l.guard(&s.frame, r.cut); err != nil {
			return err
		}
	}
	if err := d.checkpoints.append(&s.frame); err != nil {
		return err
	}
	if err := d.removeSegments(l, r.removed); err != nil {
		return err
	}
	if r.swapped != nil {
		if err := errors.Join(l.finishSwap(r.swapped), l.spillSealedIndex(r.swapped)); err != nil {
			return err
		}
	}
	if r.cut != nil {
		if err := l.trim(r.cut); err != nil {
			return err
		}
	}
	return d.removeSegments(l, s.logs[0].obsolete)
}

func (l *Log) finishSwap(s *segment) error {
	return l.store.fs.Rename(l.path(s.swapName()), l.path(s.fileName(logFile)))
}

// spillSealedIndex moves a replaced segment's index out of memory and out of the next checkpoint.
func (l *Log) spillSealedIndex(s *segment) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(s.entries) < l.store.limits.IndexEntries || s == l.active() || l.removal != nil {
		return nil
	}
	if err := l.spillIndex(s, s.entries); err != nil {
		return err
	}
	s.dropInline(len(s.entries))
	l.home().journal.touch(l)
	return nil
}

// trim cuts a segment's file to its size. Its last block must be guarded, since this rewrites it.
func (l *Log) trim(s *segment) error {
	f, err := l.open(s, logFile, 0)
	if err != nil {
		return err
	}
	defer f.Release()
	s.checkpointed = rewrittenTail
	l.home().journal.touch(l)
	return f.Truncate(s.written)
}
