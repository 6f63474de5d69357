// Package balancer decides which replicas and leaders should move, so that brokers carry even
// loads, partitions span racks, and drained and dead brokers are emptied.
//
// It is pure: the controller gives it images, brokers' reports and the time, and makes the moves.
package balancer

import (
	"slices"
	"time"

	"github.com/weirmq/weir/cluster/metadata"
	"github.com/weirmq/weir/config"
	"github.com/weirmq/weir/protocol"
)

// Move gives a partition other replicas, or the same ones in another order. With none it cancels
// the balancer's move in progress. It is void if the partition has changed since it was planned.
type Move struct {
	Partition      protocol.PartitionID
	PartitionEpoch int32
	Replicas       []int32 `json:",omitzero"`
	Reason         Reason
}

// Reason is why a partition moves.
type Reason string

// The reasons.
const (
	Draining    Reason = "a broker is being drained"
	Dead        Reason = "a broker has stayed down"
	Racks       Reason = "its replicas share a rack"
	Replicas    Reason = "replicas are uneven"
	Leaders     Reason = "leaders are uneven"
	Paused      Reason = "balancing is paused"
	Unreachable Reason = "its new broker is down or being drained"
)

// Balancer is one controller's knowledge of the load. A new controller starts afresh, which only delays moves.
type Balancer struct {
	loads
	// since is when each broker, registered or only named as a replica, last came up or went down.
	since map[int32]presence

	rounds              int
	plannedAt           time.Time
	settings            config.Balancing
	revision, deletions int64
	busy                bool // the last round left moves in progress
	spreading           bool // an imbalance has passed the wide tolerance, and is being taken down to the narrow one
}

type presence struct {
	up bool
	at time.Time
}

// New returns a balancer that knows no load.
func New() *Balancer { return &Balancer{loads: newLoads(), since: map[int32]presence{}} }

// Plan returns the moves to start now. It may be called often: it looks at the partitions once an
// interval, or while moves are finishing.
func (b *Balancer) Plan(image *metadata.Image, cfg *config.Broker, now time.Time) []Move {
	settings := cfg.Balancing()
	blind := false
	for _, id := range image.BrokerIDs() {
		up := image.Brokers[id].Active()
		b.see(id, up, now)
		blind = blind || up && b.disks[id].reports == 0 && now.Sub(b.since[id].at) < settings.Interval
	}
	if blind && b.rounds == 0 {
		return nil // A drain that a new controller takes over would count every partition, and every disk, as empty.
	}
	changed := settings.Enable != b.settings.Enable || !slices.Equal(settings.Drained, b.settings.Drained)
	if len(image.Brokers) < 2 || !changed && now.Sub(b.plannedAt) < settings.Interval && (!b.busy || image.Revision == b.revision) {
		return nil
	}
	b.rounds, b.plannedAt, b.settings, b.revision = b.rounds+1, now, settings, image.Revision
	if image.Deletions != b.deletions {
		b.deletions = image.Deletions
		b.forgetDeleted(image)
	}

	c := newCluster(image, cfg, &b.loads, b.rounds)
	settled := true
	for _, broker := range c.brokers {
		b.see(broker.id, broker.up, now)
		unchanged := now.Sub(b.since[broker.id].at)
		broker.absent = !broker.up && unchanged >= settings.Interval
		broker.dead = !broker.up && settings.Enable && unchanged >= settings.DeadAfter
		// A restart or an upgrade would otherwise look like an imbalance.
		settled = settled && (broker.leaving() || broker.up && unchanged >= settings.Interval && b.hasHeard(broker.id))
	}
	c.setShares()
	c.cancelHopeless(settings.Enable)
	c.evacuate()
	if settings.Enable && settled {
		c.mendRacks()
		before := len(c.moves)
		if !b.spreading {
			c.spread(wide, 1)
		}
		if b.spreading || len(c.moves) > before {
			c.spread(narrow, maxMovesARound)
			b.spreading = len(c.moves) > before || c.inProgress > 0
		}
	}
	b.busy = len(c.moves)+c.inProgress > 0
	return c.moves
}

func (b *Balancer) see(id int32, up bool, now time.Time) {
	if last, seen := b.since[id]; !seen || last.up != up {
		b.since[id] = presence{up, now}
	}
}
