package coordinator

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/protocol"
)

// Host is a machine's only way to the world: its log, clock, timers and replies. It may be used only
// inside the machine's methods, operations and timers.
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
	held          []heldReply  // by rising offset and deadline
	ready         []readyReply // to deliver once the shard is unlocked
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

func (h *Host) hold(reply readyReply) {
	h.held = append(h.held, heldReply{reply, h.written, h.now.Add(h.commitTimeout)})
}

// settle readies the replies that have waited long enough.
func (h *Host) settle() {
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
