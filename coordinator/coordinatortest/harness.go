// Package coordinatortest drives a coordinator's machine by hand, on a log in memory.
package coordinatortest

import (
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
)

// ErrPending is the value of a reply that has not been released.
var ErrPending = errors.New("no reply yet")

// Log is a coordinator.Log whose high watermark moves only on Commit.
type Log struct {
	// AppendErr, while set, fails every append.
	AppendErr error
	// MaxBytes is the size of the largest batch.
	MaxBytes int

	mu             sync.Mutex
	batches        []protocol.Batch
	end, committed int64
}

// NewLog returns an empty log.
func NewLog() *Log { return &Log{MaxBytes: 1 << 20} }

// Bounds implements coordinator.Log.
func (l *Log) Bounds() (start, end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return 0, l.end
}

// Committed implements coordinator.Log.
func (l *Log) Committed() (int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.committed, nil
}

// Scan implements coordinator.Log.
func (l *Log) Scan(from, upto int64, each func(protocol.Batch) error) error {
	l.mu.Lock()
	batches := l.batches
	l.mu.Unlock()
	for _, batch := range batches {
		if batch.LastOffset() < from || batch.BaseOffset() >= upto {
			continue
		}
		if err := each(batch); err != nil {
			return err
		}
	}
	return nil
}

// Append implements coordinator.Log.
func (l *Log) Append(batch protocol.Batch, _ producers.Origin, _ producers.Guard) (int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.AppendErr != nil {
		return 0, l.AppendErr
	}
	batch.SetBaseOffset(l.end)
	l.batches = append(l.batches, slices.Clone(batch))
	l.end = batch.NextOffset()
	return l.end, nil
}

// MaxBatchBytes implements coordinator.Log.
func (l *Log) MaxBatchBytes() int { return l.MaxBytes }

// Commit moves the high watermark to the log end and reports whether it moved.
func (l *Log) Commit() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	moved := l.committed < l.end
	l.committed = l.end
	return moved
}

// DropUncommitted cuts the log at the high watermark, as a change of leader may.
func (l *Log) DropUncommitted() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.batches = slices.DeleteFunc(l.batches, func(b protocol.Batch) bool { return b.BaseOffset() >= l.committed })
	l.end = l.committed
}

// Harness is a runtime with one shard, number 0, and a clock that moves only on Advance.
type Harness[M coordinator.Machine] struct {
	Runtime *coordinator.Runtime[M]
	Log     *Log
	Now     time.Time
	Epoch   int32
}

// New returns a harness that is serving an empty log.
func New[M coordinator.Machine](newMachine func(*coordinator.Host) M) *Harness[M] {
	h := &Harness[M]{Log: NewLog(), Now: time.UnixMilli(1_700_000_000_000), Epoch: -1}
	h.Runtime = coordinator.New(coordinator.Options[M]{
		Logger:     zap.NewNop(),
		Now:        func() time.Time { return h.Now },
		Partitions: func() int { return 1 },
		NewMachine: newMachine,
	})
	h.Reload()
	return h
}

// Reload starts a new epoch, with a machine rebuilt from the whole log.
func (h *Harness[M]) Reload() {
	h.Epoch++
	h.Runtime.Lead(0, h.Epoch, h.Log)
	h.Runtime.Load()
	h.Commit()
}

// Commit commits all that is appended, and all that is appended as a result.
func (h *Harness[M]) Commit() {
	for h.Log.Commit() {
		h.Runtime.HighWatermarkMoved(0)
	}
}

// Submit runs op without committing. The result is ErrPending until the reply is released.
func (h *Harness[M]) Submit(op func(M) error) *error {
	result := new(ErrPending)
	h.Runtime.Submit(0, op, func(err error) { *result = err })
	return result
}

// Do runs op, commits, and returns the reply.
func (h *Harness[M]) Do(op func(M) error) error {
	result := h.Submit(op)
	h.Commit()
	return *result
}

// Advance moves the clock, firing each timer at its own time and committing what it appends.
func (h *Harness[M]) Advance(by time.Duration) {
	until := h.Now.Add(by)
	for next, ok := h.Runtime.NextTick(); ok && !next.After(until); next, ok = h.Runtime.NextTick() {
		if next.After(h.Now) {
			h.Now = next
		}
		h.Runtime.Tick()
		h.Commit()
	}
	h.Now = until
}
