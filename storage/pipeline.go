package storage

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/weirmq/weir/storage/vfs"
)

// On a disk whose syncs are slow, a write that misses one commit would wait for the rest of it and then
// for its own. So there the next commit starts while earlier ones are under way.
const (
	maxFlights = 4
	// flightSpacing keeps a pipeline within the operations a second that a small cloud volume allows.
	flightSpacing = 500 * time.Microsecond
	// maxFlightBytes is where a disk's bandwidth starts to matter more than its latency.
	maxFlightBytes = 4 << 20
)

// openLanes gives each flight a descriptor of its own. Syncs that shared one would share one report
// of a failed write, and the flight that made the write might not get it.
func (d *dir) openLanes() error {
	for range maxFlights {
		f, err := d.fs.Open(d.file(journalName), vfs.Direct)
		if err != nil {
			return err
		}
		d.committer.lanes = append(d.committer.lanes, f)
	}
	return nil
}

// pipeline is a directory's overlapping commits. They may reach the disk in any order, but are concluded
// in the journal's, so nothing is acknowledged that recovery could not reach.
type pipeline struct {
	*dir
	flights []*flight // oldest first
	started int
}

// flight is one of those commits. It writes and syncs its own frame.
type flight struct {
	group
	header frameHeader
	ring   ring
	began  time.Time
	behind bool  // another was under way when it began
	bytes  int64 // with those of the flights that were ahead of it
	flown  sync.Once
	landed chan struct{} // closed once took and err are set
	took   time.Duration
	err    error
}

// run commits the waiting group and those that follow it, until none is under way.
func (p *pipeline) run(ctx context.Context) {
	spacing := time.NewTimer(0)
	defer spacing.Stop()
	spaced := false
	launch := func() {
		if f := p.start(); f != nil {
			go p.fly(f)
			spacing.Reset(max(flightSpacing, p.committer.pace.alone/maxFlights))
			spaced = false
		}
	}
	for launch(); len(p.flights) > 0; {
		var wake <-chan struct{}
		if spaced && len(p.flights) < maxFlights && p.committer.favoursOverlap() && ctx.Err() == nil {
			wake = p.journal.wake
		}
		select {
		case <-p.flights[0].landed:
			p.concludeOldest()
		case <-spacing.C:
			spaced = true
		case <-wake:
			launch()
		}
	}
}

// start closes the waiting group and returns its flight, for the caller to fly. It returns nil if there
// is no group, or after committing one that could not overlap.
func (p *pipeline) start() *flight {
	g, ok := p.closeGroup(written)
	if !ok {
		p.reportFailures()
		return nil
	}
	if !p.admits(g) {
		p.drain()
		p.commitGroup(g)
		return nil
	}
	c := &p.committer
	f := &flight{
		group: g, header: p.headerOf(g), ring: ring{c.lanes[p.started%maxFlights], c.ring.size},
		began: p.store.now(), behind: len(p.flights) > 0, bytes: g.end - p.committed.Load(), landed: make(chan struct{}),
	}
	if p.flights, p.started = append(p.flights, f), p.started+1; len(p.flights) == 1 {
		c.watch(f.began, f.bytes)
	}
	return f
}

// admits reports whether all that g needs is a write and a sync, in space that no flight may still write to.
func (p *pipeline) admits(g group) bool {
	c, end := &p.committer, alignUp(g.end)
	return g.urgency == synced && p.err() == nil && (g.end > g.start || len(p.flights) > 0) && !c.speed.favoursBypass(g.end-g.start) &&
		end-p.replayFrom.Load() <= c.ring.size && end-p.committed.Load() <= min(c.ring.size, maxFlightBytes)
}

// fly returns once f has landed. Any goroutine may call it, and the first does the work.
func (d *dir) fly(f *flight) {
	f.flown.Do(func() {
		defer close(f.landed)
		if f.end == f.start {
			return // A group without records only waits for the flights ahead of it.
		}
		if f.err = f.ring.writeFrame(d.journal.tail, f.header, f.summed); f.err == nil {
			f.err = f.ring.file.Sync()
		}
		f.took = d.store.now().Sub(f.began)
	})
}

// concludeOldest waits for the oldest flight. It fails if one before it did, since replay would stop there.
func (p *pipeline) concludeOldest() {
	f, c := p.flights[0], &p.committer
	p.fly(f)
	err := cmp.Or(p.err(), f.err)
	if err == nil && f.end > f.start {
		c.noteSynced(f.header, f.took, f.behind)
	}
	p.flights = p.flights[1:]
	p.conclude(f.group, f.began, err)
	if len(p.flights) > 0 {
		c.watch(p.flights[0].began, p.flights[0].bytes)
	}
}

func (p *pipeline) drain() {
	for len(p.flights) > 0 {
		p.concludeOldest()
	}
}
