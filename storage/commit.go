package storage

import (
	"sync"

	"github.com/weirmq/weir/metrics"
)

// committer is the state of a directory's group commit.
type committer struct {
	mu       sync.Mutex
	ring     ring
	durable  int64 // the journal is synced up to here
	relaxed  bool  // a synced frame says so
	spare    []progress
	moved    []*Log
	busy     stopwatch
	speed    diskSpeed
	slowness slowness
	latency  metrics.Histogram
}

// commit makes the waiting group durable, if it is at least as urgent as u, and tells those who wait.
func (d *dir) commit(u urgency) {
	c := &d.committer
	c.mu.Lock()
	g, ok := d.journal.closeGroup(u, c.spare)
	var moved []*Log
	var err error
	if ok {
		began := d.store.now()
		c.busy.start(began)
		c.slowness.begin(began, g.end-g.start)
		err = d.check(d.persist(g))
		c.busy.stop()
		ended := d.store.now()
		c.slowness.end(ended)
		c.latency.Observe(ended.Sub(began))
		moved, c.moved = c.moved[:0], nil // lent out, since the callback runs unlocked
		for _, p := range g.logs {
			if err == nil && p.log.advanceSynced(p) {
				moved = append(moved, p.log)
			}
		}
		if len(moved) > 0 && d.lost.Load() {
			d.lost.Store(false)
		}
		clear(g.logs)
		c.spare = g.logs
		d.committed.Store(alignUp(g.end))
		d.updatePressure()
	}
	c.mu.Unlock()

	if len(moved) > 0 {
		d.store.onSynced(moved)
	}
	for _, done := range g.waiters {
		done(err)
	}
	d.reportFailures()
	if ok {
		clear(moved)
		c.mu.Lock()
		c.moved = moved
		c.mu.Unlock()
	}
}

func (d *dir) persist(g group) error {
	if err := d.err(); err != nil {
		return err
	}
	if done, err := d.bypassJournal(g); done {
		return err
	}
	c := &d.committer
	end := alignUp(g.end)
	if end-d.replayFrom.Load() > c.ring.size {
		if err := d.freeJournal(end - c.ring.size); err != nil || d.replayFrom.Load() >= end {
			return err // a checkpoint begun after the group closed has made it durable
		}
	}
	// The first frame that could go unsynced is synced, so that recovery knows later ones may be lost.
	relaxed := d.relaxed.Load()
	sync := g.urgency != written || !c.relaxed
	began := d.store.now()
	if g.end > g.start {
		header := frameHeader{relaxed: relaxed, length: g.end - g.start, generation: d.generation, position: g.start, durable: c.durable}
		if err := c.ring.writeFrame(d.journal.tail, header, g.summed); err != nil {
			return err
		}
	}
	if !sync || c.durable == end {
		return nil
	}
	if err := c.ring.file.Sync(); err != nil {
		return err
	}
	c.durable, c.relaxed = end, c.relaxed || relaxed && g.end > g.start
	c.speed.observe(g.end-g.start, d.store.now().Sub(began))
	return nil
}

func (l *Log) advanceSynced(p progress) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.cuts != l.cuts || p.end <= l.synced {
		return false
	}
	l.synced = p.end
	return true
}

// freeJournal returns once recovery needs nothing before position.
func (d *dir) freeJournal(position int64) error {
	return d.exclusively(func() error {
		if d.replayFrom.Load() >= position {
			return nil
		}
		return d.checkpoint(false)
	})
}
