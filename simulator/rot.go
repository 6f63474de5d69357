package simulator

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/simulator/history"
	"github.com/weirmq/weir/storage/vfs"
)

// In a run with rot, one node's segments decay and no disk is wiped, so a sound copy always remains.
const rottenNode = 1

func (p *process) rots() bool { return p.shape.rot && p.id == rottenNode }

// flipBit damages one batch in a segment file.
func flipBit(t *task, _ *process) {
	partition := pick(t.simulation, t.partitions...)
	log := t.logOn(rottenNode, partition)
	if log == nil {
		return
	}
	disk, dir := t.processOf(rottenNode).node.disk, filepath.Join(log.Dir(), log.Name().String())
	names, err := disk.List(dir)
	if names = slices.DeleteFunc(names, func(name string) bool { return filepath.Ext(name) != ".log" }); err != nil || len(names) == 0 {
		return
	}
	path := filepath.Join(dir, pick(t.simulation, names...))
	data, err := vfs.ReadFile(disk, path)
	var batches [][2]int // position and size
	for rest := data; err == nil && len(rest) > 0; {
		var b protocol.Batch
		position := len(data) - len(rest)
		if b, rest, err = protocol.NextBatch(rest); err == nil && b.ChecksumOK() {
			batches = append(batches, [2]int{position, len(b)})
		}
	}
	if len(batches) == 0 {
		return
	}
	batch := pick(t.simulation, batches...)
	at := t.random.IntN(pick(t.simulation, protocol.BatchHeaderSize, batch[1]))
	if partition.policy == history.Compact || partition.policy == history.Opaque {
		at = max(at, 8) // No checksum covers the base offset, and a compacted log has gaps for it to move into.
	}
	t.notef("a bit flips in byte %d of the batch at %d of %s", at, batch[0], path)
	t.counts["bit flipped"]++
	disk.Flip(path, int64(batch[0]+at), 1<<t.random.IntN(8))
}

func (p *process) startRepairs() {
	p.every(4*time.Second, func(*task) { p.store.Scrub() })
	p.every(200*time.Millisecond, func(t *task) {
		t.activity = "a repair"
		if t.await(p.filesFree); len(p.store.WithBadRanges()) == 0 {
			return
		}
		p.perhapsStopWithin(0.1, 15)
		left := p.replicas.RestoreBadRanges(func(node int32, req *kmsg.FetchRequest) (*kmsg.FetchResponse, error) {
			resp, err := fetch(t, node, req, requestTimeout)
			t.await(p.filesFree)
			return resp.FetchResponse, err
		})
		if !left {
			p.counts["damage repaired"]++
		}
	})
}

// mended returns nil once the cluster is settled and a scrub finds nothing.
func (s *simulation) mended() error {
	if err := s.settled(); err != nil || !s.shape.rot {
		return err
	}
	p := s.processOf(rottenNode)
	if len(p.store.WithBadRanges()) == 0 {
		p.store.Scrub()
		p.poke()
	}
	for _, log := range p.store.WithBadRanges() {
		return fmt.Errorf("%s on node %d: %w", log.Name(), p.id, log.BadRanges()[0])
	}
	return s.settled()
}
