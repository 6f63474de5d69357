package storage

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
	"github.com/weirmq/weir/storage/vfs"
)

// specimen is the files of a killed store. A fuzz target replaces one, with checksums that match.
type specimen struct {
	machine
	files   map[string][]byte
	log     *Log
	batches []protocol.Batch
	mark    mark
}

const (
	specimenJournal    = "/data/" + journalName
	specimenCheckpoint = "/data/" + checkpointName
	specimenSegment    = "/data/t-0/00000000000000000000.log"
	specimenIndex      = "/data/t-0/00000000000000000000.idx"
)

// newSpecimen checkpoints batches of the given sizes. The journal then gets what later does.
func newSpecimen(f *testing.F, sizes []int, later func(*machine, *Log)) *specimen {
	m := newMachine(f, 1)
	m.limits.JournalBytes = 8 * blockSize
	m.restart()
	s := &specimen{files: map[string][]byte{}, log: m.create("t", m.topic(1<<20))}
	s.batches = m.ack(s.log, sizes...)
	for _, b := range []protocol.Batch{m.batch(protocol.BatchHeader{ProducerID: 7}, 1, 5, 6), protocol.MarkerBatch(7, 0, false, 0, 7)} {
		must(s.log.Append(b, 1, producers.FromClient, 0))
		s.batches = append(s.batches, b)
	}
	m.ack(s.log)
	m.ok(m.store.Checkpoint())
	if later != nil {
		later(m, s.log)
		m.store.Commit()
	}
	contents, _, err := m.store.dirs[0].checkpoints.read()
	m.ok(err)
	for _, path := range []string{"/data/" + identityName, specimenJournal, specimenCheckpoint, specimenSegment, specimenIndex} {
		if data, err := vfs.ReadFile(m.disk, path); err == nil {
			s.files[path] = data
		}
	}
	s.machine, s.mark = *m, contents.mark
	return s
}

// openWith opens a copy in which one file has other contents.
func (s *specimen) openWith(t *testing.T, path string, contents []byte) (*machine, error) {
	m := s.machine
	m.t, m.disk, m.random = t, vfs.NewMem(1), rand.New(rand.NewPCG(1, 1))
	for name, data := range s.files {
		if name == path {
			data = contents
		}
		m.ok(vfs.MkdirAll(m.disk, filepath.Dir(name)))
		m.ok(vfs.With(m.disk, name, vfs.Create, func(f vfs.File) error { return vfs.Write(f, data, 0) }))
	}
	m.ok(m.disk.SyncAll("/"))
	m.disk.SetFault(func(op vfs.Op, path string) error {
		if op != vfs.OpRead && op != vfs.OpSync && !strings.HasPrefix(path+"/", "/data/") {
			t.Errorf("%s %s, outside the log directory", op, path)
		}
		return nil
	})
	return &m, m.open()
}

// records returns the records of a file's frames, from a position on.
func (s *specimen) records(path string, generation, from int64) (records []byte) {
	file := ring{must(s.disk.Open(path, 0)), int64(len(s.files[path]))}
	reader := frameReader{source: file, generation: generation, limit: from + file.size}
	must(reader.each(from, func(_ frameHeader, frame []byte) error {
		records = append(records, frame[frameHeaderSize:]...)
		return nil
	}))
	return records
}

func sealedFrame(generation, position int64, records []byte) []byte {
	frame := make([]byte, alignUp(int64(frameHeaderSize+len(records))))
	h := frameHeader{length: int64(frameHeaderSize + copy(frame[frameHeaderSize:], records)), generation: generation, position: position}
	h.put(frame)
	le.PutUint32(frame, crc32.Checksum(frame[4:h.length], castagnoli))
	return frame
}

// sealBatches gives each batch at the start of data its checksum.
func sealBatches(data []byte) {
	for b, rest, err := protocol.NextBatch(data); err == nil; b, rest, err = protocol.NextBatch(rest) {
		const checksumAt = 17
		binary.BigEndian.PutUint32(b[checksumAt:], crc32.Checksum(b.Checksummed(), castagnoli))
	}
}

// expectSound checks that each log is offline, or has ordered batches that a restart keeps.
func (m *machine) expectSound() {
	held := map[*Log][]protocol.Batch{}
	for _, l := range m.store.Logs() {
		_, _, _ = l.MaxTimestamp(l.Offsets().End) // It may meet a batch without readable records.
		batches, err := scanAll(l)
		if err != nil {
			if l.Err() == nil && len(l.BadRanges()) == 0 {
				m.t.Fatalf("%s reports no damage after %v", l.Name(), err)
			}
			continue
		}
		o := l.Offsets()
		if o.Start < 0 || o.Start > o.End || o.HighWatermark > o.End {
			m.t.Fatalf("%s has offsets %+v", l.Name(), o)
		}
		for i, b := range batches {
			if b.NextOffset() > o.End || i > 0 && b.BaseOffset() < batches[i-1].NextOffset() {
				m.t.Fatalf("batch %d of %s has offsets %d to %d, in a log of %+v", i, l.Name(), b.BaseOffset(), b.LastOffset(), o)
			}
		}
		held[l] = batches
	}
	if m.store.Dirs()[0].Err != nil {
		return
	}
	m.restart()
	for l, batches := range held {
		if got, err := scanAll(m.find(l)); err == nil && !sameBatches(got, batches) {
			m.t.Fatalf("%s had %d batches, and has %d after a restart", l.Name(), len(batches), len(got))
		}
	}
}

func FuzzJournal(f *testing.F) {
	s := newSpecimen(f, []int{1}, func(m *machine, l *Log) {
		l.SetConfig(m.topic(100))
		m.ack(l, 1)
		m.ok(l.AdvanceStart(1))
		m.add(l, 1)
		m.ok(l.Truncate(l.Offsets().End - 1))
		m.ok(m.store.Delete(m.create("u", m.topic(100))))
	})
	records := s.records(specimenJournal, s.mark.generation, s.mark.replayFrom)
	reset := record{recordReset, s.log.incarnation, le.AppendUint64(nil, 50)}
	header := reset.header()
	f.Add(records)
	f.Add(slices.Concat(records, header[:], reset.payload))
	f.Fuzz(func(t *testing.T, records []byte) {
		framed := append(make([]byte, frameHeaderSize), records[:min(len(records), 2*blockSize)]...)
		_ = eachRecord(framed, func(r record, _ int) error { sealBatches(r.payload); return nil }) // Recovery finds the same fault.
		journal := make([]byte, s.mark.journalBytes)
		frame, at := sealedFrame(s.mark.generation, s.mark.replayFrom, framed[frameHeaderSize:]), s.mark.replayFrom%s.mark.journalBytes
		copy(journal, frame[copy(journal[at:], frame):])
		if m, err := s.openWith(t, specimenJournal, journal); err == nil {
			m.expectSound()
		}
	})
}

func FuzzCheckpoint(f *testing.F) {
	s := newSpecimen(f, []int{1}, func(m *machine, l *Log) {
		m.ok(m.store.Delete(m.create("u", m.topic(100))))
		m.ack(l, 1)
		m.ok(m.store.Checkpoint())
	})
	f.Add(s.records(specimenCheckpoint, 0, 0))
	f.Fuzz(func(t *testing.T, records []byte) {
		if m, err := s.openWith(t, specimenCheckpoint, sealedFrame(0, 0, records)); err == nil {
			m.expectSound()
		}
	})
}

// FuzzFrames damages the frames themselves. The reader returns only those that were written, and
// never passes off damage to a synced one as a torn end.
func FuzzFrames(f *testing.F) {
	var file []byte
	for i := range int64(3) {
		frame := sealedFrame(0, i*blockSize, nil)
		le.PutUint64(frame[32:], uint64(i*blockSize)) // All before it were synced.
		le.PutUint32(frame, crc32.Checksum(frame[4:frameHeaderSize], castagnoli))
		file = append(file, frame...)
	}
	f.Add(uint8(1), file[blockSize:][:frameHeaderSize])
	f.Fuzz(func(t *testing.T, block uint8, damage []byte) {
		at := int64(block%3) * blockSize
		damaged := slices.Clone(file)
		copy(damaged[at:at+blockSize], damage)
		reader := frameReader{source: bytes.NewReader(damaged), limit: int64(len(damaged))}
		end, err := reader.each(0, func(h frameHeader, frame []byte) error {
			if crc32.Checksum(frame[4:], castagnoli) != le.Uint32(damaged[h.position:]) {
				t.Fatalf("the frame at %d does not match its checksum", h.position)
			}
			return nil
		})
		if err == nil && end < 2*blockSize {
			t.Fatalf("the frames end at %d, and no damage is reported", end)
		}
	})
}

func FuzzSegment(f *testing.F) {
	s := newSpecimen(f, []int{1, 20, 3}, nil)
	f.Add(s.files[specimenSegment])
	f.Fuzz(func(t *testing.T, segment []byte) {
		segment = slices.Clone(segment)
		sealBatches(segment)
		m, err := s.openWith(t, specimenSegment, segment)
		m.ok(err)
		if bytes.HasPrefix(segment, s.files[specimenSegment]) {
			m.expect(m.find(s.log), s.batches)
		}
		m.expectSound()
	})
}

// FuzzIndex checks that an index that does not match its checksums does no harm, and that no other
// makes a read start anywhere but at a batch.
func FuzzIndex(f *testing.F) {
	s := newSpecimen(f, slices.Repeat([]int{indexInterval / 2}, 9), nil)
	f.Add(s.files[specimenIndex], false, uint8(5))
	f.Add(s.files[specimenIndex], true, uint8(3))
	f.Fuzz(func(t *testing.T, index []byte, sealed bool, pick uint8) {
		index = slices.Clone(index)
		for at := 0; sealed && at+indexEntrySize <= len(index); at += indexEntrySize {
			le.PutUint32(index[at+indexEntrySize-4:], newSegment(0).indexChecksum(int64(at/indexEntrySize), index[at:]))
		}
		m, err := s.openWith(t, specimenIndex, index)
		m.ok(err)
		want := s.batches[int(pick)%len(s.batches)]
		spans, _, err := m.find(s.log).Read(want.BaseOffset(), want.NextOffset(), len(want), true, nil)
		got := drain(spans)
		if !sealed && !bytes.Equal(got, want) || len(got) > 0 && !slices.ContainsFunc(s.batches, func(b protocol.Batch) bool { return bytes.HasPrefix(got, b) }) {
			t.Fatalf("reading offset %d gave %d bytes that are not its batch (%v)", want.BaseOffset(), len(got), err)
		}
	})
}
