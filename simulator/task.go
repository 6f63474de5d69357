package simulator

import (
	"fmt"
	"iter"
	"runtime/debug"
	"slices"
	"time"

	"github.com/weirmq/weir/cluster/controller"
)

const forever = controller.Forever

// task is a coroutine. It runs until it waits, and nothing else runs meanwhile.
type task struct {
	*host
	run    func(*task)
	worker *worker
	parked bool
	ready  func() bool // set while it is in its host's waiting list
	timer  uint64
	// serves is the call that it answers, if any.
	serves *pendingCall
	// activity is what it does to the disk, if anything.
	activity string
	// holdsLock means that other tasks may need a lock which this one has.
	holdsLock bool
}

// worker is a stack for one task after another. Growing a new one costs more than most tasks do.
type worker struct {
	task  *task // nil while idle
	next  func() (struct{}, bool)
	stop  func()
	yield func(struct{}) bool
}

func (s *Simulator) takeWorker() *worker {
	if last := len(s.idle) - 1; last >= 0 {
		w := s.idle[last]
		s.idle = s.idle[:last]
		return w
	}
	w := new(worker)
	w.next, w.stop = iter.Pull(func(yield func(struct{}) bool) {
		for w.yield = yield; w.task != nil; yield(struct{}{}) {
			w.task.runToEnd()
			w.task, s.idle = nil, append(s.idle, w)
		}
	})
	s.workers = append(s.workers, w)
	return w
}

// unwind is the panic that ends a waiting task when the simulation is over.
type unwind struct{}

func (t *task) runToEnd() {
	defer func() {
		if cause := recover(); cause != nil && cause != (unwind{}) {
			t.fail(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
	}()
	t.run(t)
}

func (t *task) resume() {
	if t.worker == nil {
		t.worker = t.takeWorker()
		t.worker.task = t
	}
	t.steps++
	t.running = t
	t.worker.next()
	t.running = nil
}

func (s *simulation) endTasks() {
	s.over = true
	for _, lockHolders := range []bool{true, false} {
		for _, w := range s.workers {
			if t := w.task; t != nil {
				if t.dead = true; t.holdsLock == lockHolders {
					t.resume()
				}
			}
		}
	}
}

// newTask returns a task that starts when it is woken.
func (h *host) newTask(run func(*task)) *task { return &task{host: h, run: run, parked: true} }

// spawn starts a task.
func (h *host) spawn(run func(*task)) *task {
	t := h.newTask(run)
	h.schedule(0, event{task: t})
	return t
}

// every starts a task that repeats a job at random intervals of about period.
func (h *host) every(period time.Duration, job func(*task)) {
	h.spawn(func(t *task) {
		for {
			t.sleep(t.between(period/2, 3*period/2))
			job(t)
		}
	})
}

// wake ends the task's wait. Only its own process may call it.
func (t *task) wake() {
	if t.ready != nil {
		i := slices.Index(t.waiting, t)
		t.waiting = slices.Delete(t.waiting, i, i+1)
	}
	if t.parked {
		t.runnable = append(t.runnable, t)
	}
	t.parked, t.ready, t.timer = false, nil, 0
}

// park waits until limit, until ready, which may be nil, or until it is woken. It returns false if
// the simulation is over.
func (t *task) park(limit time.Duration, ready func() bool) bool {
	if t.over {
		return false
	}
	if ready != nil {
		if ready() {
			return true
		}
		t.ready, t.waiting = ready, append(t.waiting, t)
	}
	if t.parked = true; limit != forever {
		t.schedule(limit, event{task: t, armed: &t.timer})
	}
	t.worker.yield(struct{}{})
	return !t.over
}

func (t *task) wait(limit time.Duration, ready func() bool) {
	if !t.park(limit, ready) {
		panic(unwind{})
	}
}

func (t *task) await(ready func() bool) { t.wait(forever, ready) }

func (t *task) sleep(delay time.Duration) { t.wait(max(delay, 0), nil) }

// awaitFor reports whether ready came true in time.
func (t *task) awaitFor(limit time.Duration, ready func() bool) bool {
	t.wait(max(limit, 0), ready)
	return ready()
}

// result waits for a call that answers through a callback.
func result[R any](t *task, start func(done func(R, error))) (R, error) {
	var answer struct {
		value R
		err   error
		given bool
	}
	start(func(value R, err error) {
		if answer.given {
			t.fail(fmt.Errorf("a request was answered twice: %w, and then %w", answer.err, err))
		}
		answer.value, answer.err, answer.given = value, err, true
		t.wake()
	})
	if !answer.given {
		t.wait(forever, nil)
	}
	return answer.value, answer.err
}

// outcome is result for a call that gives only an error.
func outcome(t *task, start func(done func(error))) error {
	_, err := result(t, func(done func(struct{}, error)) { start(func(err error) { done(struct{}{}, err) }) })
	return err
}
