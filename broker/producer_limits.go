package broker

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/storage"
)

const (
	// A connection floods if its producer ID changes more than maxProducerChanges times without a calm spell.
	maxProducerChanges = 16
	producerCalmSpell  = 10 * time.Minute
)

// Every client retries NOT_ENOUGH_REPLICAS, and keeps its sequence numbers.
var errTooManyProducers = protocol.Errorf(kerr.NotEnoughReplicas,
	"the broker remembers too many producer IDs to take a new one now: reuse producers, or raise memory.max.bytes")

// producerGate decides whether a connection may bring a partition a producer that it does not know.
// When room is short, connections that keep bringing new IDs are refused first.
type producerGate struct {
	lastID    int64
	changes   int
	changedAt time.Time
	order     producerOrder
}

func (g *producerGate) admit(p *replication.Partition, b protocol.Batch, now time.Time) error {
	id := b.ProducerID()
	if id < 0 {
		return nil
	}
	if id != g.lastID {
		if now.Sub(g.changedAt) > producerCalmSpell {
			g.changes = 0
		}
		g.lastID, g.changes, g.changedAt = id, g.changes+1, now
	}
	crowding := p.Log().Crowding()
	noRoom := crowding == storage.Full || crowding == storage.Crowded && g.changes > maxProducerChanges
	if noRoom && !p.Log().KnowsProducer(id) {
		return errTooManyProducers
	}
	return nil
}
