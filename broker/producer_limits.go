package broker

import (
	"errors"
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
	// maxInFlight is how many requests an idempotent producer sends before it hears of the first.
	maxInFlight = 5
)

// Every client retries NOT_ENOUGH_REPLICAS, and keeps its sequence numbers.
var (
	errTooManyProducers = protocol.Errorf(kerr.NotEnoughReplicas,
		"the broker remembers too many producer IDs to take a new one now: reuse producers, or raise memory.max.bytes")
	errOvertaking = protocol.Errorf(kerr.NotEnoughReplicas, "the batch was not written, since an earlier one on this connection was refused")
)

// producerGate decides whether a connection may bring a partition a producer that it does not know.
// When room is short, connections that keep bringing new IDs are refused first.
type producerGate struct {
	lastID    int64
	changes   int
	changedAt time.Time

	requests    int64
	refused     map[*replication.Partition]int64 // the last request in which each refused a batch
	lastRefusal int64
}

func (g *producerGate) beginRequest() {
	if g.requests++; g.requests > g.lastRefusal+maxInFlight {
		g.refused = nil
	}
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
	// A partition believes any first sequence number, so a later batch could pass a refused one for good.
	overtakes := g.refused != nil && b.BaseSequence() > 0 && g.refused[p] > 0 && g.requests <= g.refused[p]+maxInFlight
	switch {
	case !noRoom && !overtakes, p.Log().KnowsProducer(id):
		return nil
	case noRoom:
		g.noteRefusal(p, errTooManyProducers)
		return errTooManyProducers
	}
	return errOvertaking
}

// noteRefusal remembers a refusal that the producer will retry and that may end at any moment.
func (g *producerGate) noteRefusal(p *replication.Partition, err error) {
	if errors.Is(err, errOvertaking) || !errors.Is(err, kerr.NotEnoughReplicas) && !errors.Is(err, kerr.KafkaStorageError) && !errors.Is(err, errSwollen) {
		return
	}
	if g.refused == nil {
		g.refused = map[*replication.Partition]int64{}
	}
	g.refused[p], g.lastRefusal = g.requests, g.requests
}
