package storage

import (
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/vfs"
)

// twoFlights starts a commit for each of two new batches, behind an acknowledged one.
func (m *machine) twoFlights() (p *pipeline, l *Log, batches []protocol.Batch) {
	p, l = &pipeline{dir: m.store.dirs[0]}, m.create("t", m.topic(1<<20))
	batches = m.ack(l, 100)
	for range 2 {
		if batches = append(batches, m.add(l, 100)...); p.start() == nil {
			m.t.Fatal("a small commit did not overlap")
		}
	}
	return p, l, batches
}

func TestFlightsAreAcknowledgedInTheJournalsOrder(t *testing.T) {
	eachSeed(t, func(m *machine) {
		p, l, want := m.twoFlights()
		if p.flights[0].ring.file == p.flights[1].ring.file {
			t.Fatal("two flights share a descriptor")
		}
		p.fly(p.flights[1])
		for synced := int64(1); synced <= 3; synced++ {
			if got := l.Offsets().Synced; got != synced {
				t.Fatalf("synced is %d, want %d", got, synced)
			}
			if synced < 3 {
				p.concludeOldest()
			}
		}
		m.powerCut()
		m.expect(m.find(l), want)
	})
}

func TestAFrameThatOvertookALostOneIsNeitherDamageNorReplayed(t *testing.T) {
	eachSeed(t, func(m *machine) {
		p, l, batches := m.twoFlights()
		p.fly(p.flights[1])
		m.powerCut()
		m.expect(m.find(l), batches[:1])
	})
}

func TestAFailedFlightFailsThoseBehindIt(t *testing.T) {
	m := newMachine(t, 1)
	p, l, _ := m.twoFlights()
	var flushErr error
	l.Flush(func(err error) { flushErr = err })
	p.fly(p.start())
	p.fly(p.flights[1])
	m.disk.SetFault(func(vfs.Op, string) error { return syscall.EIO })
	p.drain()
	if synced := l.Offsets().Synced; synced != 1 || !errors.Is(flushErr, kerr.KafkaStorageError) {
		t.Fatalf("synced is %d, and a flush gave %v", synced, flushErr)
	}
}

func TestAHungFlightCountsFromItsOwnStart(t *testing.T) {
	m := newMachine(t, 1)
	p, _, _ := m.twoFlights()
	m.now = m.now.Add(time.Minute)
	if p.concludeOldest(); p.stalledFor() != time.Minute {
		t.Fatalf("the directory has stalled for %v", p.stalledFor())
	}
	if p.concludeOldest(); p.stalledFor() != 0 {
		t.Fatalf("an idle directory has stalled for %v", p.stalledFor())
	}
}

func TestLossOfAnUnsyncedWriteIsReportedThoughACheckpointPassedAWaitingGroup(t *testing.T) {
	eachSeed(t, func(m *machine) {
		m.limits = Limits{JournalBytes: 16 << 20, CacheBytes: 32 << 20}
		m.restart()
		relaxed := m.topic(1 << 30)
		relaxed.Sync = false
		p, l, unsynced := &pipeline{dir: m.store.dirs[0]}, m.create("t", m.topic(1<<30)), m.create("u", relaxed)
		m.add(l, 100)
		p.start()
		m.add(l, slices.Repeat([]int{1 << 20}, maxFlightBytes>>20+1)...)
		m.disk.SetFault(func(op vfs.Op, path string) error {
			if op == vfs.OpSync && path == journalFile {
				m.disk.SetFault(nil)
				m.ok(m.store.Checkpoint())
				m.add(unsynced, 100)
			}
			return nil
		})
		p.start()
		if m.store.Commit(); unsynced.Offsets().Synced != 1 {
			t.Fatal("the unsynced write was not acknowledged")
		}
		if m.powerCut(); m.find(unsynced).Offsets().End == 0 && !m.store.identity.LostUnsynced {
			t.Fatal("an acknowledged write is lost, and nobody is told")
		}
	})
}

func TestCommitsOverlapOnlyWhereThatHelps(t *testing.T) {
	const commits, sync = 100 * commitsAfterQueueing, 2 * time.Millisecond
	steady := func(took time.Duration) func(int, bool) time.Duration {
		return func(int, bool) time.Duration { return took }
	}
	for name, test := range map[string]struct {
		took              func(commit int, overlapped bool) time.Duration
		atLeast, lessThan int // percent of the commits
	}{
		"cloud volume": {steady(sync), 99, 100},
		"quick":        {steady(shortestFlight - 1), 0, 1},
		"nearly late":  {steady(longestFlight + 1), 0, 1},
		"sometimes quick": {func(commit int, _ bool) time.Duration {
			return flightSpacing + sync*time.Duration(min(commit%commitsInARow, 1))
		}, 0, 1},
		"quick but busy": {func(commit int, _ bool) time.Duration {
			return flightSpacing/5 + sync*time.Duration(min(commit, 1))
		}, 0, 1},
		"with stalls": {func(commit int, _ bool) time.Duration {
			return sync * time.Duration(1+9*bit(commit%100 >= 100-maxFlights))
		}, 99, 100},
		"one sync at a time": {func(_ int, overlapped bool) time.Duration {
			return sync * time.Duration(1+(maxFlights-1)*bit(overlapped))
		}, 0, 1},
	} {
		var c committer
		overlaps := 0
		for commit := range commits {
			overlapped := c.favoursOverlap()
			overlaps += int(bit(overlapped))
			c.noteSynced(frameHeader{}, test.took(commit, overlapped), overlapped)
		}
		if percent := 100 * overlaps / commits; percent < test.atLeast || percent >= test.lessThan {
			t.Errorf("%s: %d%% of the commits overlap", name, percent)
		}
	}
}

func TestASlowDisksCommitsOverlap(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("commits overlap only on Linux")
	}
	var clock atomic.Int64
	var holding atomic.Bool
	disk, held, release := vfs.NewMem(1), make(chan struct{}), make(chan struct{})
	options := Options{FS: disk, Dirs: []string{"/data"}, Now: func() time.Time { return time.UnixMilli(clock.Load()) }}
	store, stop := runningStore(t, options, func([]*Log) {})
	defer stop()
	m, l, flushed := newMachine(t, 1), createLogs(store, 1)[0], make(chan error, maxFlights)
	write := func() {
		m.add(l, 100)
		l.Flush(func(err error) { flushed <- err })
	}
	disk.SetFault(func(op vfs.Op, path string) error {
		if op == vfs.OpSync && path == journalFile {
			if clock.Add(2); holding.Load() {
				select {
				case held <- struct{}{}:
					<-release
				case <-release:
				}
			}
		}
		return nil
	})
	for range commitsInARow {
		write()
		m.ok(<-flushed)
	}
	holding.Store(true)
	acknowledged := l.Offsets().Synced
	for range maxFlights {
		m.add(l, 100)
		select {
		case <-held:
		case <-time.After(time.Minute):
			close(release)
			t.Fatal("a commit waits for the one before it")
		}
	}
	if synced := l.Offsets().Synced; synced != acknowledged {
		t.Errorf("synced moved from %d to %d before any sync ended", acknowledged, synced)
	}
	close(release)
	write()
	if m.ok(<-flushed); l.Offsets().Synced != l.Offsets().End {
		t.Fatalf("the offsets are %+v", l.Offsets())
	}
}
