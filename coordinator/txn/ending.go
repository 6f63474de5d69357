package txn

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/coordinator"
	"github.com/weirmq/weir/protocol"
)

const (
	// holdLimit is how long a request waits for the previous transaction's markers. They take about one
	// sync, far less than the back-off of a client that is told CONCURRENT_TRANSACTIONS.
	holdLimit = time.Second
	// maxHeld bounds the requests that wait on one transactional ID.
	maxHeld = 64

	firstMarkerRetry = 5 * time.Millisecond
	lastMarkerRetry  = 250 * time.Millisecond
	// complainEvery is the number of failed deliveries between warnings.
	complainEvery = 120
)

// Marker is the outcome of a transaction, addressed to its partitions.
type Marker struct {
	Producer
	Commit           bool
	CoordinatorEpoch int32
	V2               bool // the epoch is above the transaction's
	Partitions       []protocol.TopicPartition
}

// ending carries a decided transaction to its partitions. It is not durable: a new coordinator finds the
// decision in the log and starts again, and a partition that gets a marker twice ignores the second.
type ending struct {
	machine  *machine
	entry    *entry
	unmarked []protocol.TopicPartition
	failures int
	retry    *coordinator.Timer

	held      []heldRequest
	holdTimer *coordinator.Timer
}

type heldRequest struct {
	op   func(*machine) error
	done func(error)
}

func (m *machine) beginEnding(e *entry) {
	end := &ending{machine: m, entry: e, unmarked: e.partitions}
	m.endings[e.id] = end
	end.send()
}

// send delivers the marker, but only once the decision is committed: a partition must never learn an
// outcome that the next coordinator could reverse. One delivery is under way at a time.
func (end *ending) send() {
	m, e := end.machine, end.entry
	marker := Marker{Producer: e.Producer, Commit: e.committed(), CoordinatorEpoch: m.host.Epoch(), V2: e.v2, Partitions: end.unmarked}
	index := m.host.Index()
	report := func(failed []protocol.TopicPartition) {
		m.submit(index, func(current *machine) error {
			if current == m {
				end.delivered(failed)
			}
			return nil
		}, func(error) {}) // If the shard has moved, so has the duty to finish.
	}
	m.host.Reply(func(err error) {
		if err != nil || len(marker.Partitions) == 0 {
			report(marker.Partitions)
		} else {
			m.deliver(marker, report)
		}
	})
}

func (end *ending) delivered(failed []protocol.TopicPartition) {
	m, e := end.machine, end.entry
	end.unmarked = slices.SortedFunc(slices.Values(failed), protocol.TopicPartition.Compare)
	var err error
	if len(failed) == 0 {
		if err = m.write(e.id, e.completed()); err == nil {
			end.finish()
			return
		}
	}
	if end.retry == nil {
		end.retry = m.host.NewTimer(end.send)
	}
	end.retry.Reset(min(firstMarkerRetry<<min(end.failures, 8), lastMarkerRetry))
	if end.failures++; end.failures%complainEvery == 0 {
		m.host.Logger().Warn("a transaction cannot end yet; still trying", zap.String("transactional_id", e.id),
			zap.Stringers("partitions_without_marker", end.unmarked), zap.Error(err))
	}
}

// finish runs the held requests at once, so that their records share a sync with the completion.
func (end *ending) finish() {
	m := end.machine
	delete(m.endings, end.entry.id)
	end.holdTimer.Stop()
	for _, request := range end.held {
		if held, err := m.runOrHold(end.entry.id, request); !held {
			m.reply(request.done, err)
		}
	}
}

// runOrHold runs a request, unless it has to wait for id's transaction to end. A held request is
// answered later; otherwise the caller answers it with err.
func (m *machine) runOrHold(id string, request heldRequest) (held bool, err error) {
	err = request.op(m)
	end := m.endings[id]
	if !errors.Is(err, errEnding) || len(end.held) >= maxHeld {
		return false, err
	}
	if len(end.held) == 0 {
		end.holdTimer = m.host.NewTimer(end.refuseHeld)
		end.holdTimer.Reset(holdLimit)
	}
	end.held = append(end.held, request)
	return true, nil
}

func (end *ending) refuseHeld() {
	for _, request := range end.held {
		end.machine.reply(request.done, kerr.ConcurrentTransactions)
	}
	end.held = nil
}

func (m *machine) reply(done func(error), result error) {
	m.host.Reply(func(err error) { done(cmp.Or(err, result)) })
}

// submitHolding is the runtime's Submit for a request that may be held.
func (w world) submitHolding(index int32, id string, request heldRequest) {
	var held bool
	w.submit(index, func(m *machine) (err error) {
		held, err = m.runOrHold(id, request)
		return err
	}, func(err error) {
		if !held {
			request.done(err)
		}
	})
}
