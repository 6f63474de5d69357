package producers

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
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
	dst = appendVarints(append(dst, snapshotVersion), int64(len(s.producers)))
	var previousID int64
	for _, p := range s.producers {
		dst = appendVarints(dst, p.id-previousID, int64(p.epoch), int64(p.coordinatorEpoch), p.txnFirstOffset,
			p.lastOffset, p.lastTimestamp, p.idleSinceMs, int64(p.count))
		for _, w := range p.batches[:p.count] {
			dst = appendVarints(dst, p.lastOffset-w.lastOffset, p.lastTimestamp-w.timestamp, int64(w.lastSequence), int64(w.lastOffsetDelta))
		}
		previousID = p.id
	}
	dst = appendVarints(dst, int64(len(s.unstable.ended)))
	for _, e := range s.unstable.ended {
		dst = appendVarints(dst, e.firstOffset, e.markerOffset)
	}
	return dst
}

func appendVarints(dst []byte, values ...int64) []byte {
	for _, v := range values {
		dst = binary.AppendVarint(dst, v)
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
	r := varintReader{rest: snapshot[1:]}
	var restored State
	var id int64
	for i := range r.count(len(r.rest)) {
		step := r.next()
		r.damaged = r.damaged || step < 0 || step == 0 && i > 0
		id += step
		p := r.producer()
		if r.damaged {
			break
		}
		restored.producers = append(restored.producers, slot{id, p})
		if p.inTransaction() {
			restored.unstable.begin(p.txnFirstOffset)
		}
	}
	slices.Sort(restored.unstable.open)
	for range r.count(len(r.rest)) {
		restored.unstable.ended = append(restored.unstable.ended, ended{r.next(), r.next()})
	}
	if r.damaged || len(r.rest) > 0 {
		return errors.New("producer snapshot is damaged")
	}
	*s = restored
	return nil
}

type varintReader struct {
	rest    []byte
	damaged bool
}

func (r *varintReader) next() int64 {
	v, n := binary.Varint(r.rest)
	if n <= 0 {
		r.damaged = true
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

func (r *varintReader) count(limit int) int {
	n := r.next()
	if n < 0 || n > int64(limit) {
		r.damaged = true
		return 0
	}
	return int(n)
}

func (r *varintReader) producer() *producer {
	p := &producer{
		epoch: int16(r.next()), coordinatorEpoch: int32(r.next()), txnFirstOffset: r.next(),
		lastOffset: r.next(), lastTimestamp: r.next(), idleSinceMs: r.next(), count: uint8(r.count(remembered)),
	}
	for i := range p.count {
		p.batches[i] = written{p.lastOffset - r.next(), p.lastTimestamp - r.next(), int32(r.next()), int32(r.next())}
	}
	return p
}
