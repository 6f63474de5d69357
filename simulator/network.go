package simulator

import (
	"errors"
	"slices"
	"time"
)

// The addresses that are not brokers, which count from 1.
const (
	clientAddress = -1
	storeAddress  = 0
)

var (
	errRefused  = errors.New("connection refused or broken")
	errTimedOut = errors.New("no answer")
)

// network delays every message on its own, so messages overtake each other, as a request does that
// is still in an abandoned connection.
type network struct {
	cut map[[2]int32]int // how many faults block each direction, if any do
	// The chances that a message is dropped, or arrives long after its sender has given up.
	dropChance, strayChance float64
}

func (s *simulation) reaches(from, to int32) bool {
	return len(s.cut) == 0 || s.cut[[2]int32{from, to}] == 0
}

func (h *host) send(to *host, arrival event) {
	switch {
	case h.life == to.life:
		to.schedule(0, arrival)
	case !h.reaches(h.id, to.id) || h.chance(h.dropChance):
	case h.chance(h.strayChance):
		to.schedule(h.between(20*time.Millisecond, 3*time.Second), arrival)
	default:
		to.schedule(h.between(100*time.Microsecond, h.shape.latency), arrival)
	}
}

// pendingCall is a request as its sender sees it.
type pendingCall struct {
	caller *task
	err    error
	ended  bool // it has an answer, or the caller has given up
}

func (c *pendingCall) end(err error) {
	if !c.ended {
		c.err, c.ended = err, true
		c.caller.wake()
	}
}

// breakConnections is what the kernel does for a process that has ended.
func (h *host) breakConnections() {
	for _, c := range h.calls {
		h.send(c.caller.host, event{run: func() { c.end(errRefused) }})
	}
}

// exchange runs serve on another host, and waits for its answer, or until giveUp, which may be nil.
func exchange[R any](t *task, to *host, timeout time.Duration, giveUp func() bool, serve func(*task) (R, error)) (none R, err error) {
	c := &struct {
		pendingCall
		value R
	}{pendingCall: pendingCall{caller: t, err: errTimedOut}}
	server := to.newTask(func(server *task) {
		if value, err := serve(server); to.alive() {
			c.value = value
			to.send(t.host, event{run: func() { c.end(err) }})
		}
	})
	server.serves, to.calls = &c.pendingCall, append(to.calls, &c.pendingCall)
	if t.alive() {
		t.send(to, event{task: server})
	}
	t.wait(timeout, giveUp)
	i := slices.Index(to.calls, server.serves)
	if c.ended, to.calls = true, slices.Delete(to.calls, i, i+1); c.err != nil {
		return none, c.err
	}
	return c.value, nil
}

// call is exchange with whichever process now serves on a node.
func call[R any](t *task, node int32, timeout time.Duration, serve func(*task, *process) (R, error)) (none R, err error) {
	p := t.processOf(node)
	if p == nil || !p.serving {
		t.sleep(time.Millisecond)
		return none, errRefused
	}
	return exchange(t, p.host, timeout, nil, func(t *task) (R, error) { return serve(t, p) })
}

// request is call for a request that gives only an error.
func request(t *task, node int32, timeout time.Duration, serve func(*task, *process) error) error {
	_, err := call(t, node, timeout, func(t *task, p *process) (struct{}, error) { return struct{}{}, serve(t, p) })
	return err
}
