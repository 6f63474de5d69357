package storage

import (
	"context"
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
	"github.com/weirmq/weir/storage/vfs"
)

// shape is a kind of traffic: each writer keeps five requests in flight, and a reader tails every log.
type shape struct {
	name                                    string
	partitions, writers, batches, batchSize int
}

var shapes = []shape{{"tiny", 12, 32, 1, 270}, {"wide", 1000, 8, 100, 500}, {"bulk", 12, 4, 1, 100_000}}

// BenchmarkAppend reports the cost of one batch, from Append to its acknowledgement and its read.
func BenchmarkAppend(b *testing.B) {
	for _, s := range shapes {
		b.Run(s.name, func(b *testing.B) { s.run(b, vfs.OS{}) })
		b.Run(s.name+"-slow-sync", func(b *testing.B) { s.run(b, &slowDisk{FS: vfs.OS{}, sync: 2 * time.Millisecond}) })
		b.Run(s.name+"-slow-disk", func(b *testing.B) { s.run(b, &slowDisk{FS: vfs.OS{}, sync: time.Millisecond, perByte: 8}) })
	}
}

// slowDisk is a cloud volume: syncs take a while, and all writes share its bandwidth.
type slowDisk struct {
	vfs.FS
	sync, perByte time.Duration
	mu            sync.Mutex
	busyUntil     time.Time
}

type slowFile struct {
	vfs.File
	disk *slowDisk
}

func (d *slowDisk) Open(path string, flags vfs.Flag) (vfs.File, error) {
	f, err := d.FS.Open(path, flags)
	if err != nil {
		return nil, err
	}
	return slowFile{f, d}, nil
}

// queue adds bytes to what the disk has to write, and returns how long all of that will take.
func (d *slowDisk) queue(bytes int) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	wait := max(time.Until(d.busyUntil), 0) + time.Duration(bytes)*d.perByte
	d.busyUntil = time.Now().Add(wait)
	return wait
}

func (f slowFile) WriteAt(p []byte, offset int64) (int, error) {
	if wait := f.disk.queue(len(p)); wait > 2*time.Millisecond { // shorter sleeps overshoot
		time.Sleep(wait - time.Millisecond)
	}
	return f.File.WriteAt(p, offset)
}

func (f slowFile) Sync() error {
	time.Sleep(f.disk.queue(0) + f.disk.sync)
	return f.File.Sync()
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// runningStore opens a store on the real disk and runs it until stop is called.
func runningStore(t testing.TB, o Options, synced func([]*Log)) (s *Store, stop func()) {
	o.Config = must(config.FromMap(nil))
	s = must(Open(o))
	s.Notify(synced, func(_ []*Log, err error) { t.Error(err) })
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { s.Run(ctx) })
	return s, func() {
		cancel()
		running.Wait()
	}
}

func createLogs(s *Store, n int) []*Log {
	logs, topic := make([]*Log, n), s.config.Load().Topic(nil, 1)
	for i := range logs {
		logs[i] = must(s.Create(protocol.PartitionID{Index: int32(i)}, "t", topic))
	}
	return logs
}

func (s shape) run(b *testing.B, disk vfs.FS) {
	var spans []protocol.Span
	store, stop := runningStore(b, Options{FS: disk, Dirs: []string{b.TempDir()}}, func(logs []*Log) {
		for _, l := range logs {
			o := l.Offsets()
			l.SetHighWatermark(o.Synced)
			spans, _, _ = l.Read(o.HighWatermark, o.Synced, 1<<30, true, spans[:0])
			protocol.ReleaseSpans(spans)
		}
	})
	logs := createLogs(store, s.partitions)
	b.SetBytes(int64(s.batchSize))
	b.ReportAllocs()
	b.ResetTimer()
	before := cpuTime()
	var writers sync.WaitGroup
	for w := range s.writers {
		writers.Go(func() { s.write(b, store, logs, w) })
	}
	writers.Wait()
	b.ReportMetric(float64(cpuTime()-before)/float64(b.N), "cpu-ns/op")
	b.StopTimer()
	stop()
	if err := store.Close(); err != nil {
		b.Fatal(err)
	}
}

func (s shape) write(b *testing.B, store *Store, logs []*Log, writer int) {
	m := machine{random: rand.New(rand.NewPCG(1, uint64(writer)))}
	batch := m.batch(noProducer, s.batchSize-70, time.Now().UnixMilli())
	inFlight := make(chan error, 5)
	for range cap(inFlight) {
		inFlight <- nil
	}
	done, next := func(err error) { inFlight <- err }, writer*s.batches
	for range b.N / s.writers / s.batches {
		err := <-inFlight
		if err == nil {
			err = store.Throttle(context.Background())
		}
		for i := 0; i < s.batches && err == nil; i++ {
			next++
			_, err = logs[next%len(logs)].Append(batch, 0, producers.FromClient, 0)
		}
		if err != nil {
			b.Error(err)
			return
		}
		logs[0].Flush(done)
	}
}

// BenchmarkManyPartitions creates 5,000 partitions, writes to each, and recovers them from the journal.
func BenchmarkManyPartitions(b *testing.B) {
	m := machine{t: b, random: rand.New(rand.NewPCG(1, 1)), now: time.Now()}
	var writing, recovering time.Duration
	for b.Loop() {
		options := Options{Config: must(config.FromMap(nil)), Dirs: []string{b.TempDir()}}
		start := time.Now()
		store := must(Open(options))
		for _, l := range createLogs(store, 5000) {
			m.add(l, 200)
		}
		store.Commit()
		writing += time.Since(start)
		m.ok(store.release())
		start = time.Now()
		store = must(Open(options))
		recovering += time.Since(start)
		m.ok(store.Close())
	}
	b.ReportMetric(writing.Seconds()/float64(b.N), "write-s")
	b.ReportMetric(recovering.Seconds()/float64(b.N), "recover-s")
}
