package storage

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/async"
)

// Run commits and maintains the directories until ctx ends.
func (s *Store) Run(ctx context.Context) {
	s.running.Store(true)
	var workers sync.WaitGroup
	for _, d := range s.dirs {
		workers.Go(func() { d.runCommits(ctx) })
		workers.Go(func() { d.runMaintenance(ctx) })
		workers.Go(func() { d.runRemovals(ctx) })
		workers.Go(func() { d.runScrubs(ctx) })
	}
	workers.Wait()
}

// runCommits never holds a group back for more to join it: each is whatever gathered since the one before it began.
func (d *dir) runCommits(ctx context.Context) {
	defer context.AfterFunc(ctx, func() { async.Wake(d.journal.wake) })()
	for ctx.Err() == nil {
		<-d.journal.wake
		// Writers that are ready to run get into this group instead of paying for the next.
		runtime.Gosched()
		// Only Linux is known to report a failed write to every descriptor.
		if runtime.GOOS == "linux" && d.committer.favoursOverlap() {
			(&pipeline{dir: d}).run(ctx)
		} else {
			d.commit(written)
		}
	}
}

func (d *dir) runMaintenance(ctx context.Context) {
	ticker := time.NewTicker(max(min(time.Second, d.store.config.Load().LogRetentionCheckInterval), time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-d.work:
		}
		d.maintain()
	}
}

func (d *dir) runRemovals(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.trashed:
			d.emptyTrash(func() bool { return ctx.Err() == nil })
		}
	}
}

// Throttle blocks while any directory has too much that is not yet written. Call it before appending,
// with no lock held. A directory that has hung refuses appends instead, so that the others go on.
func (s *Store) Throttle(ctx context.Context) error {
	for _, d := range s.dirs {
		if err := d.throttle(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Throttle is Store.Throttle for a writer of this log alone, whom no other disk holds back.
func (l *Log) Throttle(ctx context.Context) error { return l.home().throttle(ctx) }

func (d *dir) throttle(ctx context.Context) error {
	// Those who wake first may fill the backlog again.
	for {
		if !d.congested.Load() && d.backlogFull(d.journal.tail.lastChunkStart()) {
			d.updatePressure() // a committer that is stuck in a sync cannot
		}
		if !d.congested.Load() || d.hung() {
			return nil
		}
		if err := d.awaitRelief(ctx); err != nil {
			return err
		}
	}
}

func (d *dir) awaitRelief(ctx context.Context) error {
	const recheck = time.Second
	d.mu.Lock()
	relieved := d.relieved
	d.mu.Unlock()
	for !d.hung() {
		select {
		case <-relieved:
			return nil
		case <-time.After(recheck):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// maxOverlap is the most calls that overlap makes at once.
const maxOverlap = 16

// overlap calls job for each of 0 to n-1. Under Run up to width workers make the calls, because a disk serves
// many in the time of one. A store driven by hand makes them in order, so that it replays.
func (s *Store) overlap(n, width int, job func(worker, i int) error) error {
	var next atomic.Int64
	var errs [maxOverlap]error
	work := func(worker int) {
		for i := next.Add(1) - 1; i < int64(n) && errs[worker] == nil; i = next.Add(1) - 1 {
			errs[worker] = job(worker, int(i))
		}
	}
	var workers sync.WaitGroup
	for worker := 1; worker < min(n, width) && s.running.Load(); worker++ {
		workers.Go(func() { work(worker) })
	}
	work(0)
	workers.Wait()
	return errors.Join(errs[:]...)
}
