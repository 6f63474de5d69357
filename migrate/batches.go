package migrate

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/weirmq/weir/protocol"
)

// adopt returns the whole batches in data, with their producers' IDs moved into the source's range.
// A bad batch is an error once it is the first.
func adopt(data []byte, source, maxBytes int) (batches []protocol.Batch, err error) {
	for {
		b, rest, err := protocol.NextBatch(data)
		switch {
		case errors.Is(err, protocol.ErrShortBatch):
			return batches, nil
		case err != nil && data[protocol.MagicAt] < protocol.BatchMagic:
			err = faultf(false, "the record at offset %d is in message format v%d, from before Kafka 0.11, and weir stores only v2; "+
				"once the source has deleted such records, start again with --skip-deleted", protocol.Batch(data).BaseOffset(), data[protocol.MagicAt])
		case err != nil:
			err = fmt.Errorf("the source sent a %w", err)
		case len(b) > maxBytes:
			err = faultf(false, "the batch at offset %d takes %d bytes; raise socket.request.max.bytes here, which is %d, and start again", b.BaseOffset(), len(b), maxBytes)
		case !b.ChecksumOK():
			err = fmt.Errorf("the source's batch at offset %d does not match its checksum", b.BaseOffset())
		}
		if err != nil && len(batches) == 0 {
			return nil, err
		} else if err != nil {
			return batches, nil
		}
		if id := b.ProducerID(); id >= 0 {
			b.SetProducerID(copiedProducerID(source, id))
		}
		batches, data = append(batches, b), rest
	}
}

func errDiverged(end int64) error {
	return faultf(true, "the source has truncated its log: it no longer holds what was copied just before offset %d", end)
}

// continueFrom checks batches that were fetched from the anchor on, and returns those from end.
func continueFrom(anchor protocol.Batch, batches []protocol.Batch, end int64, compacted bool) ([]protocol.Batch, error) {
	if len(batches) == 0 || batches[0].BaseOffset() > anchor.LastOffset() {
		if !compacted {
			return nil, errDiverged(end)
		}
		return batches, nil
	}
	same, err := sameOrigin(anchor, batches[0])
	if err == nil && !same {
		err = errDiverged(end)
	}
	return batches[1:], err
}

// sameOrigin reports whether two batches were one before compaction, here or at the source, thinned them.
func sameOrigin(a, b protocol.Batch) (bool, error) {
	if a.BaseOffset() != b.BaseOffset() || a.LastOffset() != b.LastOffset() || a.IsControl() != b.IsControl() ||
		a.ProducerID() != b.ProducerID() || a.ProducerEpoch() != b.ProducerEpoch() || a.BaseSequence() != b.BaseSequence() {
		return false, nil
	}
	if a.Checksum() == b.Checksum() {
		return true, nil
	}
	digests, same := map[int64][sha256.Size]byte{}, true
	compare := func(r protocol.Record) error {
		digest := sha256.Sum256(append(append(fmt.Append(nil, r.Timestamp, len(r.Key), r.Value == nil), r.Key...), r.Value...))
		other, both := digests[r.Offset]
		digests[r.Offset], same = digest, same && (!both || other == digest)
		return nil
	}
	err := errors.Join(a.EachRecord(compare), b.EachRecord(compare))
	return same, err
}

// firstRemoval finds the first place from end on where compaction has taken records, and the batch
// before it, which is nil if it is not among these.
func firstRemoval(batches []protocol.Batch, end int64) (before protocol.Batch, offset int64, found bool) {
	for _, b := range batches {
		if b.BaseOffset() > end || b.RecordCount() <= b.LastOffsetDelta() {
			return before, end, true
		}
		before, end = b, b.NextOffset()
	}
	return nil, 0, false
}

// filler returns an empty batch that takes a log past offset.
func filler(offset int64) protocol.Batch {
	b := protocol.EmptyBatch(protocol.NoTimestamp)
	b.SetBaseOffset(offset)
	return b
}

func isFiller(b protocol.Batch) bool {
	return b.RecordCount() == 0 && b.ProducerID() < 0 && b.MaxTimestamp() == protocol.NoTimestamp
}
