package storage

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
	"github.com/weirmq/weir/storage/vfs"
)

var (
	powerCutSeeds = flag.Uint64("powercut.seeds", 50, "how many seeds the power-cut test runs")
	powerCutFirst = flag.Uint64("powercut.first", 0, "the first of them")
)

// simulation runs random operations and crashes, and checks that each log recovers to a version no
// older than the last one acknowledged.
type simulation struct {
	*machine
	models []*model
	trace  []string
}

func simulate(t *testing.T, seed uint64) *simulation {
	s := &simulation{machine: newMachine(t, seed, []string{"/a", "/b"}[:1+seed%2]...)}
	s.broker.ProducerIDExpiration = 1 << 62
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.trace[max(0, len(s.trace)-60):])
		}
	})
	s.attach()
	for range 500 {
		s.step()
		if s.disk.Stopped() {
			s.crash()
		}
	}
	s.disk.StopAt(0)
	s.ok(s.store.Close())
	if n := s.disk.OpenFiles(); n != 0 {
		t.Fatalf("%d files are open after Close", n)
	}
	s.acknowledgeAll()
	s.crash()
	return s
}

func TestPowerCutsLoseNothingAcknowledged(t *testing.T) {
	for seed := *powerCutFirst; seed < *powerCutFirst+*powerCutSeeds; seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) { simulate(t, seed) })
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(2) {
		if first, second := simulate(t, seed), simulate(t, seed); !slices.Equal(first.trace, second.trace) {
			t.Fatalf("seed %d ran differently the second time", seed)
		}
	}
}

func (s *simulation) note(format string, args ...any) {
	s.trace = append(s.trace, fmt.Sprintf("\n%d: ", s.disk.Changes())+fmt.Sprintf(format, args...))
}

// check accepts an error only from a machine that has stopped.
func (s *simulation) check(err error) bool {
	s.t.Helper()
	if !s.disk.Stopped() {
		s.ok(err)
	}
	return err == nil
}

func (s *simulation) attach() {
	s.store.Notify(func(logs []*Log) {
		for _, l := range logs {
			m := l.Owner().(*model)
			last := len(m.versions) - 1
			for last > 0 && !m.versions[last].appended {
				last--
			}
			if v := m.versions[last]; v.appended && v.end == m.now().end && v.end == l.Offsets().Synced {
				m.versions = m.versions[last:]
			}
		}
	}, func(_ []*Log, err error) { s.check(err) })
}

func (s *simulation) acknowledgeAll() {
	for _, m := range s.models {
		m.versions = []version{m.now()}
	}
}

func (s *simulation) step() {
	switch n := s.random.IntN(100); {
	case n < 60:
		s.quickStep()
	case n < 63:
		s.overlapCommits()
	case n < 70:
		s.note("commit")
		s.during(s.store.Commit, s.checkpointIfFree)
	case n < 75:
		s.note("checkpoint")
		s.during(func() { s.check(s.store.Checkpoint()) }, s.writeMeanwhile)
	case n < 83:
		s.maintain()
	case n < 86:
		s.disk.StopAt(1 + s.random.IntN(30))
	case n < 87:
		s.crash()
	default:
		if m := s.pick(); m != nil {
			[]func(*model){s.truncate, s.truncate, s.truncate, s.truncate, s.replace, s.replace, s.move, s.reset, s.inspect, s.inspect}[s.random.IntN(10)](m)
		}
	}
}

// quickStep is an operation that never waits for the disk.
func (s *simulation) quickStep() {
	m := s.pick()
	switch n := s.random.IntN(100); {
	case m == nil || n < 3:
		s.create()
	case n < 5:
		s.remove(m)
	case n < 6:
		offset := min(s.offsetIn(m.now()), m.now().highWatermark)
		s.note("start %s at %d", m.topic, offset)
		if s.check(m.log.AdvanceStart(offset)) {
			m.change(func(v *version) { v.start, v.lossy = offset, true })
		}
	case n < 20:
		offset := max(s.offsetIn(m.now()), m.now().highWatermark)
		s.note("watermark %s at %d", m.topic, offset)
		m.log.SetHighWatermark(offset)
		m.change(func(v *version) { v.highWatermark = offset })
	case n < 23:
		s.note("flush %s", m.topic)
		want := m.now()
		m.log.Flush(func(err error) {
			if at := slices.IndexFunc(m.versions, func(v version) bool { return v.number == want.number }); s.check(err) && at >= 0 {
				m.versions = m.versions[at:]
			}
		})
	default:
		s.append(m)
	}
}

// during runs meanwhile at some of the disk operations of action, as another goroutine might.
func (s *simulation) during(action, meanwhile func()) {
	inside := false
	s.disk.SetFault(func(vfs.Op, string) error {
		if !inside && !s.disk.Stopped() && s.random.IntN(6) == 0 {
			inside = true
			meanwhile()
			inside = false
		}
		return nil
	})
	action()
	s.disk.SetFault(nil)
}

// overlapCommits has flights reach the disk in any order, also between another's write and its sync.
func (s *simulation) overlapCommits() {
	s.note("overlapping commits")
	p := &pipeline{dir: s.store.dirs[s.random.IntN(len(s.dirs))]}
	for range 12 {
		switch n := s.random.IntN(10); {
		case n < 6 && len(p.flights) < maxFlights:
			s.quickStep()
			p.start()
		case len(p.flights) == 0:
		case n < 8:
			order := s.random.Perm(len(p.flights))
			s.during(func() { p.fly(p.flights[order[0]]) }, func() {
				if s.checkpointIfFree(); len(order) > 1 {
					p.fly(p.flights[order[1]])
				}
			})
		case n < 9:
			s.checkpointIfFree()
		default:
			p.concludeOldest()
		}
	}
	s.disk.StopAt(s.random.IntN(4) / 3 * (1 + s.random.IntN(6)))
	p.drain()
}

func (s *simulation) writeMeanwhile() {
	s.quickStep()
	for _, d := range s.store.dirs {
		if _, position := d.journal.positions(); alignUp(position)-d.replayFrom.Load() <= d.journalBytes && s.random.IntN(2) == 0 {
			s.note("commit meanwhile")
			d.commit(written)
		}
	}
}

func (s *simulation) checkpointIfFree() {
	s.quickStep()
	for _, d := range s.store.dirs {
		if s.random.IntN(2) == 0 && d.io.TryLock() {
			s.note("checkpoint meanwhile")
			s.check(d.runAndUnlock(func() error { return d.checkpoint(false) }))
		}
	}
}

func (s *simulation) live() []*model {
	return slices.DeleteFunc(slices.Clone(s.models), func(m *model) bool { return !m.now().exists })
}

func (s *simulation) pick() *model {
	live := s.live()
	if len(live) == 0 {
		return nil
	}
	// Uneven traffic gives both long logs and idle ones.
	return live[min(s.random.IntN(len(live)), s.random.IntN(len(live)))]
}

func (s *simulation) create() {
	topic := "t" + strconv.Itoa(s.random.IntN(4))
	if slices.ContainsFunc(s.live(), func(m *model) bool { return m.topic == topic }) {
		return
	}
	s.note("create %s", topic)
	c := s.topic([]int64{70_000, 300_000, 1 << 30}[s.random.IntN(3)])
	c.RetentionMs, c.RetentionBytes = []int64{-1, -1, 3_600_000}[s.random.IntN(3)], []int64{-1, -1, 200_000}[s.random.IntN(3)]
	s.ids++
	m := &model{id: protocol.PartitionID{Topic: protocol.TopicID{s.ids}}, topic: topic, config: c, versions: []version{{}}}
	var err error
	if m.log, err = s.store.Create(m.id, topic, c); s.check(err) {
		m.log.SetOwner(m)
		m.change(func(v *version) { v.exists = true })
		s.models = append(s.models, m)
	}
}

func (s *simulation) remove(m *model) {
	s.note("remove %s", m.topic)
	m.change(func(v *version) { v.exists = false })
	s.check([]func(*Log) error{s.store.Delete, s.store.SetAside}[s.random.IntN(2)](m.log))
}

func (s *simulation) append(m *model) {
	timestamps := make([]int64, 1+s.random.IntN(3))
	for i := range timestamps {
		timestamps[i] = s.now.UnixMilli() - s.random.Int64N(20)*10_000
	}
	header, id := noProducer, s.random.Int64N(4)
	if id > 0 {
		header = protocol.BatchHeader{ProducerID: id, BaseSequence: s.random.Int32N(1000), Transactional: id > 1}
	}
	b := s.batch(header, s.random.IntN(1<<(6+s.random.IntN(9))), timestamps...)
	if s.random.IntN(5) == 0 && id > 1 {
		b = protocol.MarkerBatch(id, 0, s.random.IntN(2) == 0, 0, s.now.UnixMilli())
	}
	m.epoch += s.random.Int32N(11) / 10
	var err error
	if id == 0 {
		_, err = m.log.Append(b, m.epoch, producers.FromClient, 0)
	} else {
		b.SetBaseOffset(m.now().end + s.random.Int64N(9)/8*5)
		b.SetLeaderEpoch(m.epoch)
		err = m.log.AppendReplicated(b)
	}
	s.note("append to %s %d bytes at %d", m.topic, len(b), b.BaseOffset())
	if s.check(err) {
		m.change(func(v *version) { v.batches, v.end, v.appended = append(v.batches, b), b.NextOffset(), true })
	}
}

func (s *simulation) maintain() {
	s.now = s.now.Add([]time.Duration{0, 0, 3 * time.Second, 6 * time.Minute}[s.random.IntN(4)])
	s.note("maintain")
	s.store.Maintain()
	for _, m := range s.live() {
		if start := m.log.Offsets().Start; start != m.now().start {
			if start > m.now().highWatermark {
				s.t.Fatalf("retention moved the start to %d, above the watermark", start)
			}
			m.change(func(v *version) { v.start, v.lossy = start, true })
		}
	}
}

func (s *simulation) truncate(m *model) {
	end := max(s.offsetIn(m.now()), m.now().end-s.random.Int64N(1<<s.random.IntN(8)))
	s.note("truncate %s at %d", m.topic, end)
	m.change(func(v *version) {
		if v.end = end; len(v.from(end)) > 0 {
			v.end = min(end, v.from(end)[0].BaseOffset())
		}
		v.batches, v.start, v.highWatermark = v.batches[:v.before(end)], min(v.start, v.end), min(v.highWatermark, v.end)
	})
	s.check(m.log.Truncate(end))
}

func (s *simulation) reset(m *model) {
	start := s.random.Int64N(m.now().end + 10)
	s.note("reset %s at %d", m.topic, start)
	m.change(func(v *version) {
		v.batches, v.start, v.highWatermark, v.end, v.lossy = nil, start, start, start, false
	})
	s.check(m.log.Reset(start))
}

func (s *simulation) replace(m *model) {
	sealed := m.log.Sealed()
	if len(sealed) == 0 {
		return
	}
	sealed = sealed[s.random.IntN(len(sealed)):]
	base, end, keep := sealed[0].Base, sealed[s.random.IntN(len(sealed))].End, s.random.IntN(4)
	s.note("replace %s from %d to %d", m.topic, base, end)
	m.change(func(v *version) {
		v.lossy, v.batches = true, slices.DeleteFunc(slices.Clone(v.batches), func(b protocol.Batch) bool {
			return b.LastOffset() >= base && b.LastOffset() < end && s.random.IntN(3) >= keep
		})
	})
	s.check(m.log.Replace(base, end, func(write func(protocol.Batch) error) (err error) {
		v := m.now()
		for _, b := range v.batches[v.before(base):v.before(end)] {
			err = errors.Join(err, write(b))
		}
		return err
	}))
}

func (s *simulation) move(m *model) {
	dir := s.dirs[s.random.IntN(len(s.dirs))]
	s.note("move %s to %s", m.topic, dir)
	err := moveNow(s.store, m.log, dir)
	if errors.Is(err, errNameContested) && slices.ContainsFunc(s.live(), func(other *model) bool { return other != m && other.topic == m.topic }) {
		return
	}
	if s.check(err) && m.log.Dir() != dir {
		s.t.Fatalf("the log is in %s", m.log.Dir())
	}
}

func (s *simulation) inspect(m *model) {
	s.note("inspect %s", m.topic)
	s.disk.StopAt(0)
	s.verify(m.log, m.now())
}

// crash stops the machine, perhaps again during recovery, and checks what comes back.
func (s *simulation) crash() {
	for {
		if s.random.IntN(3) == 0 {
			s.note("kill")
			s.disk = s.disk.Kill()
		} else {
			s.note("power cut")
			s.disk = s.disk.PowerCut()
		}
		s.limits.JournalBytes = blockSize * []int64{12, 40, 96}[s.random.IntN(3)]
		s.disk.StopAt(s.random.IntN(2) * s.random.IntN(60))
		err := s.open()
		if !s.disk.Stopped() {
			s.ok(err)
			break
		}
	}
	s.disk.StopAt(0)
	for _, d := range s.store.Dirs() {
		s.ok(d.Err)
	}
	s.attach()
	for _, m := range s.models {
		s.recognize(m)
	}
	s.models = s.live()
	if got := len(s.store.Logs()); got != len(s.models) {
		s.t.Fatalf("%d logs came back, want %d", got, len(s.models))
	}
}

// recognize finds which version of a log was recovered. Having been seen, that one must now last.
func (s *simulation) recognize(m *model) {
	var batches []protocol.Batch
	var offsets Offsets
	if m.log = s.store.Log(m.id); m.log != nil {
		var err error
		batches, err = scanAll(m.log)
		s.ok(err)
		offsets = m.log.Offsets()
	}
	for _, v := range slices.Backward(m.versions) {
		if !v.matches(m.log, batches) {
			continue
		}
		if m.versions = []version{v}; v.exists {
			m.log.SetOwner(m)
			m.log.SetConfig(m.config)
			s.verify(m.log, v)
		}
		return
	}
	oldest := m.versions[0]
	s.t.Fatalf("%s (present: %v) came back with %+v, which is none of its %d versions since start %d, watermark %d, end %d",
		m.topic, m.log != nil, offsets, len(m.versions), oldest.start, oldest.highWatermark, oldest.end)
}
