package simulator

import (
	"errors"
	"time"
)

// The addresses that are not brokers, which count from 1.
const (
	clientAddress     = -1
	controllerAddress = 0 // the metadata store is there too
)

var (
	errRefused  = errors.New("connection refused")
	errTimedOut = errors.New("no answer")
)

// network delays every message on its own, so messages overtake each other, as a request does that
// is still in an abandoned connection.
type network struct {
	cut map[[2]int32]int // how many faults block each direction
	// The chances that a message is dropped, or arrives long after its sender has given up.
	dropChance, strayChance float64
}

func (s *simulation) reaches(from, to int32) bool { return s.cut[[2]int32{from, to}] == 0 }

func (h *host) send(to *host, arrive func()) {
	switch {
	case !h.alive():
	case h == to:
		to.after(0, arrive)
	case !h.reaches(h.id, to.id) || h.chance(h.dropChance):
	case h.chance(h.strayChance):
		to.after(h.between(20*time.Millisecond, 3*time.Second), arrive)
	default:
		to.after(h.between(100*time.Microsecond, h.shape.latency), arrive)
	}
}

// exchange runs serve on another host, and waits for its answer.
func exchange[R any](t *task, to *host, timeout time.Duration, serve func(*task) (R, error)) (R, error) {
	var value, none R
	var err error
	answered := false
	t.send(to, func() {
		to.spawn(func(server *task) {
			v, e := serve(server)
			to.send(t.host, func() { value, err, answered = v, e, true })
		})
	})
	if !t.awaitFor(timeout, func() bool { return answered || to.dead }) {
		return none, errTimedOut
	}
	if !answered {
		return none, errRefused
	}
	return value, err
}

// call is exchange with whichever process now serves on a node.
func call[R any](t *task, node int32, timeout time.Duration, serve func(*task, *process) (R, error)) (none R, err error) {
	p := t.processOf(node)
	if p == nil || !p.serving {
		t.sleep(time.Millisecond)
		return none, errRefused
	}
	return exchange(t, p.host, timeout, func(t *task) (R, error) { return serve(t, p) })
}

// request is call for a request that gives only an error.
func request(t *task, node int32, timeout time.Duration, serve func(*task, *process) error) error {
	_, err := call(t, node, timeout, func(t *task, p *process) (struct{}, error) { return struct{}{}, serve(t, p) })
	return err
}
