package storage

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
	"github.com/weirmq/weir/storage/vfs"
)

func (m *machine) writeFile(path, text string) {
	m.t.Helper()
	m.ok(vfs.MkdirAll(m.disk, filepath.Dir(path)))
	m.ok(vfs.ReplaceFile(m.disk, path, func(f vfs.File) error { return vfs.Write(f, []byte(text), 0) }))
}

func TestIdentityFollowsTheDirectory(t *testing.T) {
	m := newMachine(t, 1)
	first := m.store.Identity()
	m.ok(m.store.Stamp("one"))
	m.restart()
	clean := m.store.Identity()
	m.powerCut()
	unclean := m.store.Identity()
	if first.ClusterID != "" || first.CleanShutdown || clean.ClusterID == "" || !clean.CleanShutdown || unclean.CleanShutdown || unclean.LostUnsynced ||
		unclean.ClusterID != "one" || !slices.Equal(first.DirIDs, unclean.DirIDs) {
		t.Fatalf("the identity went from %+v to %+v to %+v", first, clean, unclean)
	}
	if err := m.store.Stamp("two"); err == nil {
		t.Fatal("a second cluster took the directory")
	}
}

func TestSomeoneElsesDirectoryIsRefusedUntouched(t *testing.T) {
	for want, prepare := range map[string]func(*machine){
		"belongs to Apache Kafka":    func(m *machine) { m.writeFile("/other/meta.properties", "version=1") },
		"holds data but no":          func(m *machine) { m.writeFile("/other/t-0/00000000000000000000.log", "") },
		"has format 2":               func(m *machine) { m.writeFile("/other/weir.json", `{"format": 2, "node_id": "new"}`) },
		"node.id is 77":              func(m *machine) { m.broker.NodeID = 77 },
		"belongs to cluster one, no": func(m *machine) { m.broker.ClusterID = "two" },
		"or a copy of it": func(m *machine) {
			m.writeFile("/other/weir.json", string(must(vfs.ReadFile(m.disk, "/data/weir.json"))))
		},
	} {
		m := newMachine(t, 1)
		m.ok(m.store.Stamp("one"))
		m.ok(m.store.Close())
		prepare(m)
		m.dirs = []string{"/data", "/other"}
		before := m.disk.Changes()
		m.expectRefusal(want)
		if m.disk.Changes() != before {
			t.Errorf("%s: the disk was changed", want)
		}
	}
}

func TestALockedDirectoryIsRefused(t *testing.T) {
	options := Options{Config: must(config.FromMap(nil)), Dirs: []string{filepath.Join(t.TempDir(), "new", "data")}}
	first := must(Open(options))
	if _, err := Open(options); !errors.Is(err, vfs.ErrLocked) {
		t.Fatalf("a second Open gave %v", err)
	}
	if err := errors.Join(first.Close(), must(Open(options)).Close()); err != nil {
		t.Fatal(err)
	}
}

func TestAFirstStartSurvivesAPowerCutAnywhere(t *testing.T) {
	atEachChange(t, func(m *machine) (action, check func()) {
		m.dirs = []string{"/new/data"}
		return func() {
				if err := m.open(); !m.disk.Stopped() {
					m.ok(err)
				}
			}, func() {
				m.ack(m.create("t", m.topic(1000)), 10)
			}
	})
}

func TestAnUnreadableDirectoryIsOfflineAtOpen(t *testing.T) {
	m := newMachine(t, 1, "/a", "/b")
	lost, kept := m.create("t", m.topic(1000)), m.create("u", m.topic(1000))
	m.ok(m.store.Close())
	m.disk.SetFault(func(_ vfs.Op, path string) error {
		if strings.HasPrefix(path, "/a") {
			return syscall.EIO
		}
		return nil
	})
	m.ok(m.open())
	m.ack(m.find(kept), 10)
	if dirs := m.store.Dirs(); dirs[0].Err == nil || dirs[1].Err != nil || m.store.Log(lost.ID()) != nil {
		t.Fatalf("the directories are %+v", dirs)
	}
}

func TestALogSetAsideKeepsItsBatches(t *testing.T) {
	atEachChange(t, func(m *machine) (action, check func()) {
		kept := m.ack(m.create("t", m.topic(1<<20)), 100, 5000)
		successor := m.create("t", m.topic(1<<20))
		want := m.ack(successor, 10)
		return m.checkpointIgnoringStop, func() {
			m.expect(m.find(successor), want)
			names := must(m.disk.List("/data"))
			stray := names[slices.IndexFunc(names, func(name string) bool { return strings.HasSuffix(name, "-stray") })]
			if got := must(vfs.ReadFile(m.disk, "/data/"+stray+"/00000000000000000000.log")); !bytes.Equal(got, slices.Concat(kept...)) {
				t.Fatalf("%s holds %d bytes, which are not the old log", stray, len(got))
			}
		}
	})
}

// ownFiles are the descriptors that a directory always holds: its checkpoint file's, its journal's and its lanes.
const ownFiles = 2 + maxFlights

func TestIdleLogsHoldNoFileOrCache(t *testing.T) {
	m := newMachine(t, 1)
	logs := createLogs(m.store, 300)
	if m.pass(checkpointAfterPause); len(must(m.disk.List("/data"))) != 3 {
		t.Fatal("an empty log has a directory")
	}
	for _, l := range logs {
		m.ack(l, 100)
		m.store.Maintain()
		if n := m.disk.OpenFiles(); n > ownFiles+m.limits.OpenFiles {
			t.Fatalf("%d files are open", n)
		}
	}
	for range 3 {
		m.pass(releaseAfterPause)
	}
	before := m.disk.Changes()
	m.pass(time.Hour)
	chunks := len(m.store.dirs[0].journal.tail.held.Load().chunks)
	if m.disk.OpenFiles() != ownFiles || chunks > 1 || m.disk.Changes() != before || slices.ContainsFunc(logs, func(l *Log) bool { return l.recent != nil }) {
		t.Fatalf("an idle store has %d files and %d chunks, and made %d changes", m.disk.OpenFiles(), chunks, m.disk.Changes()-before)
	}
}

func TestUnsentSpansCannotExhaustDescriptors(t *testing.T) {
	m := newMachine(t, 1)
	logs := createLogs(m.store, 40)
	var want []byte
	for _, l := range logs {
		want = append(want, m.ack(l, sendfileBytes)[0]...)
	}
	m.restart()
	var spans []protocol.Span
	for _, l := range logs {
		var err error
		spans, _, err = m.find(l).Read(0, 1, 0, true, spans)
		m.ok(err)
	}
	if open := m.disk.OpenFiles(); open > ownFiles+2*m.limits.OpenFiles || !bytes.Equal(drain(spans), want) {
		t.Fatalf("%d files are open, or the spans are wrong", open)
	}
}

func TestDeletedFilesGoEvenAfterACrash(t *testing.T) {
	atEachChange(t, func(m *machine) (action, check func()) {
		l := m.create("t", m.topic(1000))
		m.ack(l, 900, 900)
		m.ok(m.store.Checkpoint())
		m.ok(m.store.Delete(l))
		m.store.Commit()
		return m.store.Maintain, func() {
			m.store.Maintain()
			if names := must(m.disk.List("/data")); !slices.Equal(names, []string{checkpointName, journalName, identityName}) {
				t.Fatalf("the directory holds %v", names)
			}
		}
	})
}

func TestOneSyncServesEveryLog(t *testing.T) {
	m := newMachine(t, 1)
	var calls, moved int
	m.store.Notify(func(logs []*Log) { calls, moved = calls+1, moved+len(logs) }, nil)
	before := m.disk.Changes()
	for _, l := range createLogs(m.store, 50) {
		m.add(l, 10, 10)
	}
	m.store.Commit()
	if changes := m.disk.Changes() - before; changes != 2 || calls != 1 || moved != 50 {
		t.Fatalf("the commit took %d operations and %d callbacks for %d logs", changes, calls, moved)
	}
}

func endedContext(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func TestWritersWaitForTheDisk(t *testing.T) {
	m := newMachine(t, 1)
	m.add(m.create("t", m.topic(1<<30)), int(m.limits.backlogBytes()+m.limits.ChunkBytes))
	ended := endedContext(t)
	if m.store.Throttle(ended) == nil {
		t.Fatal("a writer got past a full backlog")
	}
	m.store.Commit()
	m.store.Maintain()
	m.ok(m.store.Throttle(ended))
}

func TestAHungSyncShowsAsAStall(t *testing.T) {
	m := newMachine(t, 1)
	var stalled time.Duration
	m.disk.SetFault(func(op vfs.Op, _ string) error {
		if op == vfs.OpSync {
			m.now = m.now.Add(time.Minute)
			stalled = m.store.StalledFor()
		}
		return nil
	})
	m.ack(m.create("t", m.topic(1000)), 10)
	if stalled != time.Minute || m.store.StalledFor() != 0 {
		t.Fatalf("the stall was %v, and is now %v", stalled, m.store.StalledFor())
	}
}

// TestEverythingAtOnceOnTheRealDisk is for the race detector as much as for its checks.
func TestEverythingAtOnceOnTheRealDisk(t *testing.T) {
	options := Options{Dirs: []string{t.TempDir(), t.TempDir()}, Limits: SmallLimits()}
	store, stop := runningStore(t, options, func(logs []*Log) {
		for _, l := range logs {
			l.SetHighWatermark(l.Offsets().Synced)
		}
	})
	logs := createLogs(store, 3)
	written := make([][]protocol.Batch, len(logs))
	ctx, writersDone := context.WithCancel(t.Context())
	var writers, others sync.WaitGroup
	for i, l := range logs {
		c := *store.config.Load().Topic(nil, 1)
		c.SegmentBytes = 200_000
		l.SetConfig(&c)
		writers.Go(func() { written[i] = writeAndTruncate(t, l, uint64(i)) })
		others.Go(func() {
			for round := 0; ctx.Err() == nil; round++ {
				if err := errors.Join(rewriteLastSealed(l), moveNow(store, l, options.Dirs[round/4%2])); err != nil {
					t.Error(err)
					return
				}
				awaitCommit(t, l)
			}
		})
	}
	writers.Wait()
	writersDone()
	others.Wait()
	stop()
	m := machine{t: t}
	m.ok(store.release())
	options.Config = store.config.Load()
	m.store = must(Open(options))
	for i, l := range logs {
		m.expect(m.find(l), written[i])
	}
	m.ok(m.store.Close())
}

func awaitCommit(t *testing.T, l *Log) {
	done := make(chan error, 1)
	l.Flush(func(err error) { done <- err })
	if err := <-done; err != nil {
		t.Error(err)
	}
}

func writeAndTruncate(t *testing.T, l *Log, seed uint64) (written []protocol.Batch) {
	m := machine{random: rand.New(rand.NewPCG(seed, 0))}
	for range 400 {
		b := m.batch(noProducer, m.random.IntN(20_000), time.Now().UnixMilli())
		err := l.store.Throttle(t.Context())
		if err == nil {
			_, err = l.Append(b, 0, producers.FromClient, 0)
		}
		if written = append(written, b); err == nil && m.random.IntN(20) == 0 {
			written = written[:max(0, len(written)-m.random.IntN(12))]
			err = l.Truncate(int64(len(written)))
		}
		from := m.random.IntN(len(written) + 1)
		spans, next, readErr := l.Read(int64(from), 1<<62, 50_000, true, nil)
		if err := errors.Join(err, readErr); err != nil || !bytes.Equal(drain(spans), slices.Concat(written[from:next]...)) {
			t.Errorf("offsets %d to %d of %s are wrong: %v", from, next, l.Name(), err)
			break
		}
	}
	awaitCommit(t, l)
	return written
}

func rewriteLastSealed(l *Log) error {
	sealed := l.Sealed()
	if len(sealed) == 0 {
		return nil
	}
	last := sealed[len(sealed)-1]
	err := l.Replace(last.Base, last.End, func(write func(protocol.Batch) error) error { return l.Scan(last.Base, last.End, write) })
	if errors.Is(err, ErrChanged) {
		return nil
	}
	return err
}
