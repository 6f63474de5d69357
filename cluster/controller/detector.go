package controller

import (
	"maps"
	"slices"
	"time"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

// timing holds the periods of failure detection.
type timing struct {
	interval time.Duration // between heartbeats
	session  time.Duration // of silence, before a broker is fenced
	tick     time.Duration // between the controller's checks
	// suspect replaces session for a node that there is other evidence against. It is long enough
	// for a live node to reconnect and be heard.
	suspect time.Duration
}

func timingOf(cfg *config.Broker) timing {
	t := timing{interval: cfg.BrokerHeartbeatInterval, session: cfg.BrokerSessionTimeout}
	t.tick = min(t.interval, 50*time.Millisecond)
	t.suspect = min(t.interval+t.session/6, t.session/2)
	return t
}

// detector is the controller's pure view of which brokers are alive.
type detector struct {
	timing
	self     int32
	watches  map[int32]*watch
	lastTick time.Time
	// Until believeUntil even the silence of most brokers is believed, because the previous
	// controller could not hear them either.
	believeUntil time.Time
}

// watch follows one registered process.
type watch struct {
	incarnation protocol.UUID
	fenced      bool
	leaving     bool // it has announced its shutdown
	deadline    time.Time
	heard       bool // a heartbeat came, and neither the deadline nor a broken connection since
}

// verdict is what the controller should do now.
type verdict struct {
	fence, unfence []int32
	isolated       bool // yield: the fault is more likely here than in most of the cluster
}

func newDetector(t timing, self int32, now time.Time) *detector {
	return &detector{timing: t, self: self, watches: map[int32]*watch{}, lastTick: now}
}

// follow tracks the brokers of image. One not seen before has a whole session to be heard.
func (d *detector) follow(image *metadata.Image, now time.Time) {
	maps.DeleteFunc(d.watches, func(id int32, _ *watch) bool { return image.Brokers[id] == nil })
	for id, broker := range image.Brokers {
		if w := d.watches[id]; w == nil || w.incarnation != broker.Incarnation {
			d.watches[id] = &watch{incarnation: broker.Incarnation, deadline: now.Add(d.session)}
		}
		d.watches[id].fenced, d.watches[id].leaving = broker.Fenced, broker.ShuttingDown
	}
}

func (d *detector) heartbeat(beat heartbeat, now time.Time) {
	if w := d.watches[beat.Node]; w != nil && w.incarnation == beat.Incarnation {
		w.deadline, w.heard = now.Add(d.session), true
	}
}

// suspectNode shortens a node's session, after its connection broke. One that was shutting down has
// most likely done so, however long a session is.
func (d *detector) suspectNode(node int32, now time.Time) {
	grace := d.suspect
	if w := d.watches[node]; w != nil && w.leaving {
		grace = min(grace, 2*d.interval)
	}
	d.hasten(node, now.Add(grace))
}

func (d *detector) hasten(node int32, deadline time.Time) {
	if w := d.watches[node]; w != nil && w.deadline.After(deadline) {
		w.deadline, w.heard = deadline, false
	}
}

// succession is how a node came to be the controller.
type succession struct {
	predecessor int32
	// fate is broken or unanswered if the predecessor seemed dead, and otherwise answered.
	fate           outcome
	afterIsolation bool // the predecessor yielded because it heard too few brokers
}

// inherit takes in what the succession says about the brokers. When a controller dies, the living
// are already looking for the next one, and any that died with it should not cost a whole session more.
func (d *detector) inherit(s succession, now time.Time) {
	if s.afterIsolation {
		d.believeUntil = now.Add(3 * d.session)
	}
	if s.fate == answered {
		return
	}
	for node := range d.watches {
		d.hasten(node, now.Add(d.session/2))
	}
	if d.suspectNode(s.predecessor, now); s.fate == broken {
		d.hasten(s.predecessor, now.Add(d.suspect/2))
	}
}

func (d *detector) hears(node int32) bool { return d.watches[node] != nil && d.watches[node].heard }

// advance must be called every tick. Time for which this process did not run is not held against
// the others, whose heartbeats may be waiting to be read.
func (d *detector) advance(now time.Time) {
	paused := now.Sub(d.lastTick) - 2*d.tick
	d.lastTick = now
	for _, w := range d.watches {
		if paused > 0 {
			w.deadline = w.deadline.Add(paused)
			if limit := now.Add(d.session); w.deadline.After(limit) {
				w.deadline = limit
			}
		}
		w.heard = w.heard && w.deadline.After(now)
	}
}

// judge speaks as of the last advance.
func (d *detector) judge() verdict {
	var v verdict
	nodes, quiet := 1, 0 // This node counts as one that is heard.
	for _, id := range slices.Sorted(maps.Keys(d.watches)) {
		w := d.watches[id]
		left := w.deadline.Sub(d.lastTick)
		if w.fenced {
			if w.heard {
				v.unfence = append(v.unfence, id)
			}
			continue
		}
		if left <= 0 {
			v.fence = append(v.fence, id)
		}
		if id != d.self {
			nodes++
			if left < d.session/2 {
				quiet++
			}
		}
	}
	if len(v.fence) > 0 && 2*quiet > nodes && d.lastTick.After(d.believeUntil) {
		return verdict{isolated: true}
	}
	return v
}
