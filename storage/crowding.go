package storage

import (
	"time"

	"go.uber.org/zap"

	"github.com/weirmq/weir/storage/producers"
)

const (
	// producerBytes is what one producer takes in one partition, with its part of the snapshots.
	producerBytes = 256
	shedInterval  = 30 * time.Second
)

// Crowding says how much room is left for the state of new producers. A producer that is forgotten
// can write a batch twice, so the room is kept by refusing new ones.
type Crowding int8

// The degrees of crowding.
const (
	Roomy   Crowding = iota
	Crowded          // silent producers are being forgotten early
	Full
)

// Crowding returns the worse of the log's and the whole store's. It takes no lock.
func (l *Log) Crowding() Crowding {
	own, all, limit := l.producerCount.Load(), l.store.producerCount.Load(), l.store.limits.Producers
	switch {
	case own >= producers.FullAt || all >= limit:
		return Full
	case own >= producers.CrowdedAt || all >= limit/4:
		return Crowded
	}
	return Roomy
}

// KnowsProducer reports whether a producer's next batch needs no new state.
func (l *Log) KnowsProducer(id int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.Knows(id)
}

// ProducerCount returns how many producers the logs remember, counting each once for every partition.
func (s *Store) ProducerCount() int64 { return s.producerCount.Load() }

// countProducers brings the counts up to date. The caller holds l.mu.
func (l *Log) countProducers() {
	var count int64
	if l.removal == nil {
		count = int64(l.producers.Len())
	}
	if change := count - l.producerCount.Load(); change != 0 {
		l.producerCount.Store(count)
		l.store.producerCount.Add(change)
	}
	if count >= producers.CrowdedAt && !l.home().crowded.Load() {
		l.home().crowded.Store(true)
	}
}

// shedProducers makes room in crowded logs, if that is due. The caller holds d.io.
func (d *dir) shedProducers(now time.Time) {
	s := d.store
	if !d.crowded.Load() && s.producerCount.Load() < s.limits.Producers/4 || !due(&d.schedule.shed, shedInterval, now) {
		return
	}
	d.crowded.Store(false)
	logs := d.sortedLogs()
	for _, passersOnly := range [...]bool{true, false} {
		for _, l := range logs {
			l.shed(func() { l.producers.Shed(now.UnixMilli(), passersOnly) })
		}
	}
	// Only followers get this far, when their leaders have more memory. The alternative is to run out.
	if s.producerCount.Load() > s.limits.Producers+s.limits.Producers/4 {
		s.logger.Error("forgetting producers that may still resend: this node follows more than it has memory for; raise memory.max.bytes")
		for _, l := range logs {
			l.shed(l.producers.ForgetOldest)
		}
	}
	if d.crowded.Load() || s.producerCount.Load() >= s.limits.Producers/4 {
		s.logger.Warn("so many producer IDs are in use that new ones may have to wait; look for a client that makes a producer for each message",
			zap.Int64("remembered", s.producerCount.Load()), zap.Int64("limit", s.limits.Producers))
	}
}

func (l *Log) shed(forget func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.countProducers(); l.producers.Len() == 0 || l.Crowding() == Roomy || l.err() != nil {
		return
	}
	before := l.producers.Len()
	if forget(); l.producers.Len() < before {
		l.countProducers()
		l.home().journal.touch(l)
	}
}
