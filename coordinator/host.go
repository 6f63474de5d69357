package coordinator

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
)

// ErrTooLarge is the error of an append whose records do not fit in one batch.
var ErrTooLarge = protocol.Errorf(kerr.UnknownServerError, "the state to store exceeds the internal topic's max.message.bytes")

// keptBatchBytes is the most buffer that a shard holds on to between appends.
const keptBatchBytes = 64 << 10

// Host is a machine's only way to the world: its log, clock, timers and replies. It may be used only
// inside the machine's methods, operations, timers and OnCommit functions.
type Host struct {
	index   int32
	epoch   int32
	log     Log
	logger  *zap.Logger
	machine Machine
	now     time.Time

	// Invariant: the machine holds exactly the records below written, and committed <= written.
	written, committed int64
	// broken is set when the log took a record that the machine refused, which breaks that invariant.
	broken error

	batch         Batch
	commitTimeout time.Duration
	held          []heldReply    // by rising offset and deadline
	continuations []continuation // by rising offset
	ready         []readyReply   // to deliver once the shard is unlocked
	timers        timerHeap
	timersSet     uint64
}

type readyReply struct {
	done func(error)
	err  error
}

type heldReply struct {
	readyReply
	offset   int64
	deadline time.Time
}

type continuation struct {
	offset int64
	run    func()
}

// Index returns the shard's partition number.
func (h *Host) Index() int32 { return h.index }

// Epoch returns the partition's leader epoch, which Kafka calls the coordinator epoch.
func (h *Host) Epoch() int32 { return h.epoch }

// Now returns the time at which the current operation or timer began.
func (h *Host) Now() time.Time { return h.now }

// Logger returns a logger that names the shard.
func (h *Host) Logger() *zap.Logger { return h.logger }

// Reply calls done(nil) once everything appended so far is committed. If the epoch ends first, or the commit
// takes too long, done gets the error for the client. It runs outside the shard, so it may submit
// operations, but it must neither block nor touch the machine.
func (h *Host) Reply(done func(error)) { h.hold(readyReply{done: done}) }

// OnCommit calls run inside the shard once everything appended so far is committed, however long that
// takes, but never before the current operation returns. It is dropped if the epoch ends first.
func (h *Host) OnCommit(run func()) {
	h.continuations = append(h.continuations, continuation{h.written, run})
}

func (h *Host) hold(reply readyReply) {
	h.held = append(h.held, heldReply{reply, h.written, h.now.Add(h.commitTimeout)})
}

// settle runs the continuations, and readies the replies, that have waited long enough.
func (h *Host) settle() {
	for len(h.continuations) > 0 && h.continuations[0].offset <= h.committed && h.broken == nil {
		run := h.continuations[0].run
		h.continuations[0].run = nil
		h.continuations = h.continuations[1:]
		run()
	}
	settled := 0
	for _, reply := range h.held {
		if reply.offset > h.committed {
			if reply.deadline.After(h.now) {
				break
			}
			reply.err = protocol.Errorf(kerr.CoordinatorNotAvailable, "the coordinator's state was not replicated within %v", h.commitTimeout)
		}
		h.ready = append(h.ready, reply.readyReply)
		settled++
	}
	clear(h.held[:settled])
	if settled == len(h.held) {
		h.held = h.held[:0]
	} else {
		h.held = h.held[settled:]
	}
}

// Batch gathers records that take effect together or not at all. A host has one, which Begin empties.
type Batch struct {
	host    *Host
	builder protocol.BatchBuilder
	guard   producers.Guard
	limit   int
}

// Begin starts a batch.
func (h *Host) Begin() *Batch {
	return h.begin(protocol.BatchHeader{ProducerID: -1, ProducerEpoch: -1, BaseSequence: -1}, 0)
}

// BeginTransactional starts a batch inside a producer's transaction.
func (h *Host) BeginTransactional(producerID int64, producerEpoch int16, guard producers.Guard) *Batch {
	return h.begin(protocol.BatchHeader{ProducerID: producerID, ProducerEpoch: producerEpoch, Transactional: true}, guard)
}

func (h *Host) begin(header protocol.BatchHeader, guard producers.Guard) *Batch {
	h.batch.host, h.batch.guard, h.batch.limit = h, guard, h.log.MaxBatchBytes()
	h.batch.builder.Reset(header)
	return &h.batch
}

// Add copies a record into the batch. A nil value is a tombstone.
func (b *Batch) Add(key, value []byte) {
	if b.builder.Len() <= b.limit { // past the limit Append fails, so there is no point in growing
		b.builder.Add(b.host.now.UnixMilli(), key, value)
	}
}

// HalfFull tells work that need not be atomic when to append and begin another batch.
func (b *Batch) HalfFull() bool { return b.builder.Len() >= b.limit/2 }

// Append writes the batch to the log and applies it to the machine. On an error it has done neither.
func (b *Batch) Append() error {
	if b.builder.Count() == 0 {
		return nil
	}
	batch := b.builder.Finish()
	if len(batch) > keptBatchBytes {
		b.builder = protocol.BatchBuilder{}
	}
	if len(batch) > b.limit {
		return ErrTooLarge
	}
	return b.host.append(batch, producers.FromCoordinator, b.guard)
}

// Append writes and applies a batch of one record.
func (h *Host) Append(key, value []byte) error {
	batch := h.Begin()
	batch.Add(key, value)
	return batch.Append()
}

// AppendMarker writes and applies a control batch, which ends a producer's transaction.
func (h *Host) AppendMarker(marker protocol.Batch, origin producers.Origin) error {
	return h.append(marker, origin, 0)
}

func (h *Host) append(batch protocol.Batch, origin producers.Origin, guard producers.Guard) error {
	if h.broken != nil {
		return errUnavailable
	}
	end, err := h.log.Append(batch, origin, guard)
	if err != nil {
		return ClientError(err)
	}
	h.written = end
	if h.broken = h.apply(batch); h.broken != nil {
		return errUnavailable
	}
	return nil
}

func (h *Host) apply(batch protocol.Batch) error {
	var err error
	switch {
	case batch.RecordCount() == 0: // emptied by compaction
	case batch.IsControl():
		var commit bool
		if commit, _, err = batch.Marker(); err == nil {
			h.machine.ApplyMarker(batch.ProducerID(), commit)
		}
	default:
		producerID := int64(-1)
		if batch.IsTransactional() {
			producerID = batch.ProducerID()
		}
		err = batch.EachRecord(func(record protocol.Record) error { return h.machine.Apply(record, producerID) })
	}
	if err != nil {
		return fmt.Errorf("batch at offset %d: %w", batch.BaseOffset(), err)
	}
	return nil
}

// ClientError turns a partition's error into one that a coordinator's client knows how to handle.
func ClientError(err error) error {
	switch {
	case errors.Is(err, kerr.NotEnoughReplicas), errors.Is(err, kerr.UnknownTopicOrPartition):
		return protocol.Errorf(kerr.CoordinatorNotAvailable, "%v", err)
	case errors.Is(err, kerr.NotLeaderForPartition), errors.Is(err, kerr.KafkaStorageError),
		errors.Is(err, kerr.FencedLeaderEpoch), errors.Is(err, kerr.UnknownLeaderEpoch):
		return protocol.Errorf(kerr.NotCoordinator, "%v", err)
	}
	return err
}
