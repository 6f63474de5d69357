package storage

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
	"github.com/weirmq/weir/storage/vfs"
)

// machine is a store on a simulated disk, driven by hand.
type machine struct {
	t      testing.TB
	disk   *vfs.Mem
	store  *Store
	broker *config.Broker
	dirs   []string
	limits Limits
	now    time.Time
	random *rand.Rand
	ids    byte
}

func newMachine(t testing.TB, seed uint64, dirs ...string) *machine {
	t.Helper()
	if len(dirs) == 0 {
		dirs = []string{"/data"}
	}
	m := &machine{
		t: t, disk: vfs.NewMem(seed), broker: must(config.FromMap(nil)), dirs: dirs, limits: SmallLimits(),
		now: time.UnixMilli(1_700_000_000_000), random: rand.New(rand.NewPCG(seed, 1)),
	}
	m.ok(m.open())
	return m
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (m *machine) ok(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) open() (err error) {
	var seed [32]byte
	le.PutUint64(seed[:], m.random.Uint64())
	m.store, err = Open(Options{
		Config: m.broker, FS: m.disk, Dirs: m.dirs, Limits: m.limits, Random: rand.NewChaCha8(seed),
		Now: func() time.Time { return m.now },
	})
	return err
}

func (m *machine) powerCut() {
	m.t.Helper()
	m.disk = m.disk.PowerCut()
	m.ok(m.open())
}

func (m *machine) restart() {
	m.t.Helper()
	m.ok(m.store.Close())
	m.powerCut()
}

// topic returns the default settings with segments of the given size.
func (m *machine) topic(segmentBytes int64) *config.Topic {
	c := *m.broker.Topic(nil, 1)
	c.SegmentBytes = segmentBytes
	return &c
}

func (m *machine) create(name string, c *config.Topic) *Log {
	m.t.Helper()
	m.ids++
	l, err := m.store.Create(protocol.PartitionID{Topic: protocol.TopicID{m.ids, byte(m.random.Uint32())}}, name, c)
	m.ok(err)
	return l
}

// find returns the recovered log that stands for l.
func (m *machine) find(l *Log) *Log {
	m.t.Helper()
	found := m.store.Log(l.ID())
	if found == nil {
		m.t.Fatalf("%s is gone", l.Name())
	}
	return found
}

func (m *machine) value(size int) []byte {
	value := make([]byte, size+8)
	for i := 0; i < size; i += 8 {
		le.PutUint64(value[i:], m.random.Uint64())
	}
	return value[:size]
}

// batch holds one record of about size bytes for each timestamp.
func (m *machine) batch(header protocol.BatchHeader, size int, timestamps ...int64) protocol.Batch {
	var w protocol.BatchBuilder
	w.Reset(header)
	for _, timestamp := range timestamps {
		w.Add(timestamp, nil, m.value(size))
	}
	return slices.Clone(w.Finish())
}

var noProducer = protocol.BatchHeader{ProducerID: -1, ProducerEpoch: -1, BaseSequence: -1}

// add appends a batch of one record for each size, and returns the batches.
func (m *machine) add(l *Log, sizes ...int) (added []protocol.Batch) {
	m.t.Helper()
	for _, size := range sizes {
		b := m.batch(noProducer, size, m.now.UnixMilli())
		_, err := l.Append(b, max(l.LastEpoch(), 0), producers.FromClient, 0)
		m.ok(err)
		added = append(added, b)
	}
	return added
}

// ack is add, followed by the commit and high watermark that acknowledge it.
func (m *machine) ack(l *Log, sizes ...int) []protocol.Batch {
	m.t.Helper()
	added := m.add(l, sizes...)
	m.store.Commit()
	if o := l.Offsets(); o.Synced != o.End {
		m.t.Fatalf("after a commit the offsets are %+v (%v)", o, l.Err())
	}
	l.SetHighWatermark(l.Offsets().End)
	return added
}

// pass moves the clock on and runs what is then due.
func (m *machine) pass(d time.Duration) {
	m.store.Maintain()
	m.now = m.now.Add(d)
	m.store.Maintain()
	m.store.Commit()
}

func scanAll(l *Log) (batches []protocol.Batch, err error) {
	err = l.Scan(0, 1<<62, func(b protocol.Batch) error {
		batches = append(batches, slices.Clone(b))
		return nil
	})
	return batches, err
}

func sameBatches(a, b []protocol.Batch) bool {
	return slices.EqualFunc(a, b, func(a, b protocol.Batch) bool { return bytes.Equal(a, b) })
}

func (m *machine) expect(l *Log, want []protocol.Batch) {
	m.t.Helper()
	got, err := scanAll(l)
	m.ok(err)
	if !sameBatches(got, want) {
		m.t.Fatalf("%s holds %d batches (%+v), which are not the %d expected", l.Name(), len(got), l.Offsets(), len(want))
	}
}

// drain returns the spans' bytes and releases them.
func drain(spans []protocol.Span) (data []byte) {
	for _, s := range spans {
		if data = append(data, s.Bytes...); s.File != nil {
			data = append(data, make([]byte, s.Length)...)
			must(s.File.ReadAt(data[len(data)-s.Length:], s.Offset))
		}
	}
	protocol.ReleaseSpans(spans)
	return data
}

// flip damages one byte of a file.
func (m *machine) flip(path string, at int64) {
	m.t.Helper()
	m.ok(vfs.With(m.disk, path, 0, func(f vfs.File) error {
		b := make([]byte, 1)
		must(f.ReadAt(b, at))
		must(f.WriteAt([]byte{^b[0]}, at))
		return f.Sync()
	}))
}

// eachSeed runs a scenario under enough different power cuts to meet the unlucky ones.
func eachSeed(t *testing.T, scenario func(m *machine)) {
	t.Helper()
	for seed := range uint64(40) {
		scenario(newMachine(t, seed))
	}
}
