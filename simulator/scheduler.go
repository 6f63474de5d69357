package simulator

import (
	"container/heap"
	"fmt"
	"iter"
	"runtime/debug"
	"slices"
	"time"
)

// scheduler runs one thing at a time, in an order that depends only on the seed.
type scheduler struct {
	now     time.Duration // since the start
	events  eventQueue
	serial  uint64
	tasks   map[*task]bool // unfinished
	running *task
	failure error
}

// host is a process or a client: the tasks that die and pause together.
type host struct {
	*simulation
	id          int32
	dead        bool
	pausedUntil time.Duration
	waiting     []*task
	// steps counts the times that any of its tasks has run.
	steps int
	// interrupted, if set, reports whether the host died in the middle of a step.
	interrupted func() bool
}

// task is a coroutine. It runs until it waits, and nothing else runs meanwhile.
type task struct {
	*host
	next  func() (struct{}, bool)
	stop  func()
	yield func(struct{}) bool
	ready func() bool
	// activity is what it does to the disk, if anything.
	activity string
	// holdsLock means that other tasks may need a lock which this one has.
	holdsLock bool
}

type event struct {
	at     time.Duration
	serial uint64
	host   *host
	run    func()
}

type eventQueue []*event

func (q eventQueue) Len() int      { return len(q) }
func (q eventQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *eventQueue) Push(e any)   { *q = append(*q, e.(*event)) }

func (q eventQueue) Less(i, j int) bool {
	return q[i].at < q[j].at || q[i].at == q[j].at && q[i].serial < q[j].serial
}

func (q *eventQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

// after schedules run, which must not wait.
func (h *host) after(delay time.Duration, run func()) {
	h.serial++
	heap.Push(&h.events, &event{h.now + max(delay, 0), h.serial, h, run})
}

// step runs the next event, and the tasks that it makes ready.
func (s *simulation) step() {
	e := heap.Pop(&s.events).(*event)
	h := e.host
	s.now = e.at
	switch {
	case !h.alive():
	case s.now < h.pausedUntil:
		h.after(h.pausedUntil-s.now, e.run)
	default:
		s.trace.event(s.now, h.id, e.serial)
		e.run()
		for h.alive() && s.failure == nil && h.resumeOne() {
		}
	}
}

func (h *host) alive() bool { return !h.dead && (h.interrupted == nil || !h.interrupted()) }

func (h *host) resumeOne() bool {
	i := slices.IndexFunc(h.waiting, func(t *task) bool { return t.ready() })
	if i < 0 {
		return false
	}
	t := h.waiting[i]
	h.waiting = slices.Delete(h.waiting, i, i+1)
	h.steps++
	h.running = t
	t.next()
	h.running = nil
	return true
}

// unwind is the panic that ends a waiting task when the simulation is over.
type unwind struct{}

func (s *scheduler) endTasks() {
	for _, lockHolders := range []bool{true, false} {
		for t := range s.tasks {
			if t.dead = true; t.holdsLock == lockHolders {
				t.stop()
			}
		}
	}
}

// spawn starts a task.
func (h *host) spawn(run func(*task)) *task {
	t := &task{host: h, ready: func() bool { return true }}
	t.next, t.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			delete(h.tasks, t)
			if cause := recover(); cause != nil && cause != (unwind{}) {
				h.fail(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
			}
		}()
		t.yield = yield
		run(t)
	})
	h.tasks[t], h.waiting = true, append(h.waiting, t)
	h.after(0, func() {})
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

// park waits until ready, which is asked after each event of the task's own host. It returns false
// if the simulation is over.
func (t *task) park(ready func() bool) bool {
	t.ready, t.waiting = ready, append(t.waiting, t)
	return t.yield(struct{}{})
}

func (t *task) await(ready func() bool) {
	if !ready() && !t.park(ready) {
		panic(unwind{})
	}
}

// alarm returns a condition that becomes true after delay.
func (t *task) alarm(delay time.Duration) func() bool {
	rung := false
	t.after(delay, func() { rung = true })
	return func() bool { return rung }
}

func (t *task) sleep(delay time.Duration) { t.await(t.alarm(delay)) }

// awaitFor reports whether ready came true in time.
func (t *task) awaitFor(limit time.Duration, ready func() bool) bool {
	rung := t.alarm(limit)
	t.await(func() bool { return ready() || rung() })
	return ready()
}

// result waits for a call that answers through a callback.
func result[R any](t *task, start func(done func(R, error))) (value R, err error) {
	answered := false
	start(func(v R, e error) {
		if answered {
			t.fail(fmt.Errorf("a request was answered twice: %w, and then %w", err, e))
		}
		value, err, answered = v, e, true
	})
	t.await(func() bool { return answered })
	return value, err
}

// outcome is result for a call that gives only an error.
func outcome(t *task, start func(done func(error))) error {
	_, err := result(t, func(done func(struct{}, error)) { start(func(err error) { done(struct{}{}, err) }) })
	return err
}

func (s *scheduler) fail(err error) {
	if s.failure == nil && err != nil {
		s.failure = fmt.Errorf("at %v: %w", s.now, err)
	}
}
