package coordinator

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/weirmq/weir/async"
	"github.com/weirmq/weir/protocol"
)

const (
	// loadPatience is how long an operation waits for a loading shard. Most loads take milliseconds, far
	// less than the back-off of a client that is told to retry.
	loadPatience = time.Second
	// maxParked bounds the operations that wait for one shard to load.
	maxParked = 4096
	// reloadDelay separates attempts to load a log that could not be read.
	reloadDelay = 10 * time.Second
)

var (
	errUnavailable = protocol.Errorf(kerr.CoordinatorNotAvailable, "the coordinator could not load its state; see the broker's log")
	errResigned    = errors.New("the shard's epoch ended")
)

type phase int

const (
	unloaded   phase = iota // waits for Load
	loading                 // Load is reading the log, outside the lock
	catchingUp              // loaded; waits for the high watermark to reach the log end
	serving
	failed // waits for retryAt
	resigned
)

// shard is one partition during one leader epoch.
type shard[M Machine] struct {
	runtime *Runtime[M]
	index   int32
	epoch   int32
	log     Log
	logger  *zap.Logger
	ended   atomic.Bool // lets a load stop early
	moved   atomic.Bool // the high watermark has moved, and whoever next has the lock must read it
	// due is when tick has work, as a time after the runtime began. ticking is set while a tick awaits the lock.
	due     atomic.Int64
	ticking atomic.Bool

	mu      sync.Mutex
	phase   phase
	host    *Host
	machine M // set from catchingUp on
	parked  []parkedOp[M]
	retryAt time.Time
}

type parkedOp[M Machine] struct {
	op       func(M) error
	done     func(error)
	deadline time.Time
}

func (s *shard[M]) newHost() *Host {
	options := &s.runtime.options
	return &Host{index: s.index, epoch: s.epoch, log: s.log, logger: s.logger, now: options.Now(), commitTimeout: options.CommitTimeout}
}

func (s *shard[M]) lock() {
	s.mu.Lock()
	s.host.now = s.runtime.options.Now()
}

func (s *shard[M]) unlock() {
	s.finishStep()
	s.followWatermark()
}

// followWatermark leaves the work to whoever holds or awaits the lock, who comes here on unlocking.
func (s *shard[M]) followWatermark() {
	for s.moved.Load() && s.mu.TryLock() {
		s.moved.Store(false)
		s.host.now = s.runtime.options.Now()
		s.readWatermark()
		s.finishStep()
	}
}

// finishStep settles what the step made due, then delivers replies outside the lock.
func (s *shard[M]) finishStep() {
	h := s.host
	if s.phase == serving {
		if h.settle(); h.broken != nil {
			s.fail(h.broken)
		}
	}
	ready := h.ready
	h.ready = nil
	s.scheduleTick()
	s.mu.Unlock()
	s.runtime.deliver(ready)
}

func (s *shard[M]) scheduleTick() {
	h, began, due := s.host, s.runtime.began, never
	if len(s.parked) > 0 {
		due = s.parked[0].deadline.Sub(began)
	}
	if s.phase == failed {
		due = min(due, s.retryAt.Sub(began))
	}
	if s.phase == serving && len(h.timers) > 0 {
		due = min(due, h.timers[0].at.Sub(began))
	}
	if len(h.held) > 0 {
		due = min(due, h.held[0].deadline.Sub(began))
	}
	s.due.Store(int64(due))
	s.runtime.tickBy(int64(due))
}

func (s *shard[M]) answer(done func(error), err error) {
	s.host.ready = append(s.host.ready, readyReply{done, err})
}

func (s *shard[M]) submit(op func(M) error, done func(error)) {
	s.lock()
	defer s.unlock()
	switch {
	case s.phase == serving:
		s.host.hold(readyReply{done, op(s.machine)})
	case s.phase == resigned:
		s.answer(done, kerr.NotCoordinator)
	case s.phase == failed:
		s.answer(done, errUnavailable)
	case len(s.parked) >= maxParked:
		s.answer(done, kerr.CoordinatorLoadInProgress)
	default:
		s.parked = append(s.parked, parkedOp[M]{op, done, s.host.now.Add(loadPatience)})
	}
}

// load rebuilds the machine from the log, if that is due.
func (s *shard[M]) load() {
	s.lock()
	due := s.phase == unloaded
	if due {
		s.phase = loading
	}
	s.unlock()
	if !due {
		return
	}

	host := s.newHost()
	machine := s.runtime.options.NewMachine(host)
	host.machine = machine
	start, end := s.log.Bounds()
	host.written = end
	err := s.log.Scan(start, end, func(batch protocol.Batch) error {
		if s.ended.Load() {
			return errResigned
		}
		return host.apply(batch)
	})

	s.lock()
	defer s.unlock()
	switch {
	case s.phase != loading:
	case err != nil:
		s.fail(err)
	default:
		s.logger.Debug("loaded", zap.Int64("offsets", end-start), zap.Duration("took", s.host.now.Sub(host.now)))
		host.now = s.host.now
		s.phase, s.host, s.machine = catchingUp, host, machine
		s.readWatermark()
	}
}

// readWatermark asks the log instead of trusting a notification, which may belong to another epoch.
func (s *shard[M]) readWatermark() {
	if s.phase != catchingUp && s.phase != serving {
		return
	}
	h := s.host
	committed, err := s.log.Committed()
	if err != nil {
		s.end(resigned, kerr.NotCoordinator)
		return
	}
	h.committed = max(h.committed, committed)
	if s.phase == serving || h.committed < h.written {
		return
	}
	s.phase = serving
	s.machine.Start()
	for _, parked := range s.parked {
		h.hold(readyReply{parked.done, parked.op(s.machine)})
	}
	s.parked = nil
}

func (s *shard[M]) tick() {
	s.lock()
	defer s.unlock()
	s.ticking.Store(false)
	now := s.host.now
	expired := 0
	for ; expired < len(s.parked) && !s.parked[expired].deadline.After(now); expired++ {
		s.answer(s.parked[expired].done, kerr.CoordinatorLoadInProgress)
	}
	s.parked = slices.Delete(s.parked, 0, expired)
	if s.phase == serving {
		s.host.fireTimers()
	}
	if s.phase == failed && !s.retryAt.After(now) {
		s.phase = unloaded
		async.Wake(s.runtime.loadDue)
	}
}

func (s *shard[M]) fail(err error) {
	s.logger.Error("the coordinator cannot use its log and will try again", zap.Error(err), zap.Duration("after", reloadDelay))
	s.end(failed, errUnavailable)
	s.retryAt = s.host.now.Add(reloadDelay)
}

func (s *shard[M]) resign() {
	s.ended.Store(true)
	s.lock()
	defer s.unlock()
	s.end(resigned, kerr.NotCoordinator)
}

// end discards the machine and fails everything that waits on it.
func (s *shard[M]) end(next phase, cause error) {
	h := s.host
	if s.phase == serving {
		s.machine.Stop()
	}
	for _, reply := range h.held {
		s.answer(reply.done, cause)
	}
	for _, parked := range s.parked {
		s.answer(parked.done, cause)
	}
	var none M
	s.phase, s.machine, s.parked = next, none, nil
	h.machine, h.held, h.timers = nil, nil, nil
}
