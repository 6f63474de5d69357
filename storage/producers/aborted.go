package producers

import (
	"slices"

	"github.com/weirmq/weir/protocol"
)

// Aborted is a transaction whose records read_committed consumers must skip.
type Aborted struct {
	ProducerID  int64
	FirstOffset int64
	LastOffset  int64 // of the marker
	LastStable  int64 // every transaction that began below this had ended by the marker
}

// Holds reports whether b is one of the transaction's batches, or its marker.
func (a Aborted) Holds(b protocol.Batch) bool {
	return b.IsTransactional() && b.ProducerID() == a.ProducerID && a.FirstOffset <= b.LastOffset() && b.BaseOffset() <= a.LastOffset
}

// IsAborted reports whether any of the transactions holds b.
func IsAborted(b protocol.Batch, aborted []Aborted) bool {
	return b.IsTransactional() && slices.ContainsFunc(aborted, func(a Aborted) bool { return a.Holds(b) })
}
