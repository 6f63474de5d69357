package producers

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weirmq/weir/protocol/varint"
)

// A snapshot is a version byte and then zigzag varints. Its container supplies the checksum.
//
//	producer count
//	  ID (less the previous one), epoch, coordinator epoch, transaction's first offset,
//	  last offset, last timestamp, idle since, batch count
//	    last offset and timestamp (both back from the producer's), last sequence, last offset delta
//	ended count
//	  first offset, marker offset
const snapshotVersion = 1

// AppendSnapshot appends the state, without verifications in progress, to dst.
func (s *State) AppendSnapshot(dst []byte) []byte {
	dst = varint.Append(append(dst, snapshotVersion), int64(len(s.producers)))
	var previousID int64
	for _, p := range s.producers {
		dst = varint.Append(dst, p.id-previousID, int64(p.epoch), int64(p.coordinatorEpoch), p.txnFirstOffset,
			p.lastOffset, p.lastTimestamp, p.idleSinceMs, int64(p.count))
		for _, w := range p.batches[:p.count] {
			dst = varint.Append(dst, p.lastOffset-w.lastOffset, p.lastTimestamp-w.timestamp, int64(w.lastSequence), int64(w.lastOffsetDelta))
		}
		previousID = p.id
	}
	dst = varint.Append(dst, int64(len(s.unstable.ended)))
	for _, e := range s.unstable.ended {
		dst = varint.Append(dst, e.firstOffset, e.markerOffset)
	}
	return dst
}

// Restore replaces the state with a snapshot's; no bytes mean no state. On error it changes nothing.
func (s *State) Restore(snapshot []byte) error {
	if len(snapshot) == 0 {
		*s = State{}
		return nil
	}
	if snapshot[0] != snapshotVersion {
		return fmt.Errorf("producer snapshot has version %d, and this release reads version %d", snapshot[0], snapshotVersion)
	}
	r := varint.NewReader(snapshot[1:])
	var restored State
	var id int64
	for i := range r.Count() {
		previous := id
		if id += r.Int(); id < previous || id == previous && i > 0 {
			r.Fail()
		}
		p := readProducer(&r)
		if r.Failed() {
			break
		}
		restored.producers = append(restored.producers, slot{id, p})
		if p.inTransaction() {
			restored.unstable.begin(p.txnFirstOffset)
		}
	}
	slices.Sort(restored.unstable.open)
	for range r.Count() {
		restored.unstable.ended = append(restored.unstable.ended, ended{r.Int(), r.Int()})
	}
	if !r.Complete() {
		return errors.New("producer snapshot is damaged")
	}
	*s = restored
	return nil
}

func readProducer(r *varint.Reader) *producer {
	p := &producer{
		epoch: int16(r.Int()), coordinatorEpoch: int32(r.Int()), txnFirstOffset: r.Int(),
		lastOffset: r.Int(), lastTimestamp: r.Int(), idleSinceMs: r.Int(),
	}
	count := r.Count()
	if count > remembered {
		r.Fail()
		return p
	}
	p.count = uint8(count)
	for i := range count {
		p.batches[i] = written{p.lastOffset - r.Int(), p.lastTimestamp - r.Int(), int32(r.Int()), int32(r.Int())}
	}
	return p
}
