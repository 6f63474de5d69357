package simulator

import (
	"fmt"
	"slices"
	"time"
)

// scheduler runs one thing at a time, in an order that depends only on the seed.
type scheduler struct {
	now      time.Duration // since the start
	events   eventQueue
	serial   uint64
	runnable []*task
	running  *task
	steps    int // how often a task has run
	failure  error
	over     bool
}

// life is what the hosts of one process share.
type life struct {
	dead        bool
	pausedUntil time.Duration
	// interrupted, if set, reports whether the process died in the middle of a step.
	interrupted func() bool
	calls       []*pendingCall // to it
}

// host is a client, or a part of a process. A task's condition is looked at only after something
// has happened on its own host.
type host struct {
	*simulation
	*life
	id      int32
	waiting []*task
}

func (s *simulation) newHost(id int32) *host { return &host{simulation: s, life: new(life), id: id} }

func (l *life) alive() bool { return !l.dead && (l.interrupted == nil || !l.interrupted()) }

func (h *host) schedule(delay time.Duration, e event) {
	h.serial++
	if e.host = h; e.armed != nil {
		*e.armed = h.serial
	}
	h.events.push(h.now+max(delay, 0), h.serial, e)
}

// after schedules run, which must not wait.
func (h *host) after(delay time.Duration, run func()) { h.schedule(delay, event{run: run}) }

// poke has the host look at its conditions, after something elsewhere has changed them.
func (h *host) poke() { h.after(0, nil) }

// step runs the next event, and the tasks that it makes ready.
func (s *simulation) step() {
	due, e := s.events.pop()
	h := e.host
	s.now = due.at
	switch {
	case e.armed != nil && *e.armed != due.serial, !h.alive():
		return
	case s.now < h.pausedUntil:
		h.schedule(h.pausedUntil-s.now, e)
		return
	}
	s.trace.event(s.now, h.id, due.serial)
	if e.run != nil {
		e.run()
	}
	if e.task != nil {
		e.task.wake()
	}
	for more := true; more; more = h.alive() && s.failure == nil && h.wakeOne() {
		for i := 0; i < len(s.runnable); i++ {
			if t := s.runnable[i]; t.alive() && s.failure == nil {
				if t.resume(); t.host != h {
					t.poke()
				}
			}
		}
		s.runnable = s.runnable[:0]
	}
}

func (h *host) wakeOne() bool {
	i := slices.IndexFunc(h.waiting, func(t *task) bool { return t.ready() })
	if i >= 0 {
		h.waiting[i].wake()
	}
	return i >= 0
}

func (s *scheduler) fail(err error) {
	if s.failure == nil && err != nil {
		s.failure = fmt.Errorf("at %v: %w", s.now, err)
	}
}
