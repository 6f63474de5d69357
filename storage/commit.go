package storage

import (
	"time"

	"github.com/weirmq/weir/metrics"
	"github.com/weirmq/weir/storage/vfs"
)

// committer is the state of a directory's group commit. It belongs to one goroutine: Run's, or in its place the caller of Commit.
type committer struct {
	ring     ring
	lanes    []vfs.File // further descriptors of the ring's file, for a pipeline
	pace     pace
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
	if g, ok := d.closeGroup(u); ok {
		d.commitGroup(g)
	} else {
		d.reportFailures()
	}
}

func (d *dir) closeGroup(u urgency) (g group, ok bool) {
	c := &d.committer
	if g, ok = d.journal.closeGroup(u, c.spare); ok {
		c.spare = nil
	}
	return g, ok
}

// commitGroup commits a group whose predecessors are all concluded.
func (d *dir) commitGroup(g group) {
	began := d.store.now()
	d.committer.watch(began, g.end-g.start)
	d.conclude(g, began, d.persist(g))
}

// watch starts the measures by which a disk is found slow or hung.
func (c *committer) watch(began time.Time, bytes int64) {
	c.busy.start(began)
	c.slowness.begin(began, bytes)
}

// conclude tells those who wait for the oldest closed group how its commit ended.
func (d *dir) conclude(g group, began time.Time, err error) {
	c := &d.committer
	err = d.check(err)
	c.busy.stop()
	ended := d.store.now()
	c.slowness.end(ended)
	c.latency.Observe(ended.Sub(began))
	for _, p := range g.logs {
		if err == nil && p.log.advanceSynced(p) {
			c.moved = append(c.moved, p.log)
		}
	}
	if len(c.moved) > 0 && d.lost.Load() {
		d.lost.Store(false)
	}
	clear(g.logs)
	c.spare = g.logs
	d.committed.Store(alignUp(g.end))
	d.updatePressure()

	if len(c.moved) > 0 {
		d.store.onSynced(c.moved)
	}
	clear(c.moved)
	c.moved = c.moved[:0]
	for _, done := range g.waiters {
		done(err)
	}
	d.reportFailures()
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
	header, began := d.headerOf(g), d.store.now()
	if g.end > g.start {
		if err := c.ring.writeFrame(d.journal.tail, header, g.summed); err != nil {
			return err
		}
	}
	// The first frame that could go unsynced is synced, so that recovery knows later ones may be lost.
	if g.urgency == written && c.relaxed || c.durable == end {
		return nil
	}
	if err := c.ring.file.Sync(); err != nil {
		return err
	}
	c.noteSynced(header, d.store.now().Sub(began), false)
	return nil
}

func (d *dir) headerOf(g group) frameHeader {
	return frameHeader{relaxed: g.relaxed, length: g.end - g.start, generation: d.generation, position: g.start, durable: d.committer.durable}
}

// noteSynced records that a frame, which may be empty, and all before it are durable.
func (c *committer) noteSynced(h frameHeader, took time.Duration, behindAnother bool) {
	c.durable, c.relaxed = alignUp(h.position+h.length), c.relaxed || h.relaxed && h.length > 0
	c.speed.observe(h.length, took)
	c.pace.observe(took, behindAnother)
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
