package storage

import (
	"testing"
	"time"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
)

func (m *machine) write(l *Log, id int64, sequence int32) Appended {
	return must(l.Append(m.batch(protocol.BatchHeader{ProducerID: id, BaseSequence: sequence}, 1, 1), 0, producers.FromClient, 0))
}

func newCrowdedMachine(t *testing.T, ids int64) (m *machine, quiet, flooded *Log) {
	m = newMachine(t, 1)
	m.limits.Producers = 40
	m.restart()
	quiet, flooded = m.create("quiet", m.topic(1<<20)), m.create("flooded", m.topic(1<<20))
	m.write(quiet, 0, 0)
	m.write(quiet, 0, 1)
	for id := range ids {
		m.write(flooded, 1+id, 0)
	}
	m.store.Commit()
	return m, quiet, flooded
}

func TestAFloodOfProducersIsForgottenFirstAndNobodyEarly(t *testing.T) {
	m, quiet, flooded := newCrowdedMachine(t, 39)
	m.restart()
	quiet, flooded = m.find(quiet), m.find(flooded)
	if m.pass(14 * time.Minute); quiet.Crowding() != Full || !m.write(flooded, 1, 0).Duplicate {
		t.Fatalf("after 14 minutes the store remembers %d producers", m.store.ProducerCount())
	}
	if m.pass(time.Minute); quiet.Crowding() != Roomy || flooded.KnowsProducer(1) || !m.write(quiet, 0, 1).Duplicate {
		t.Fatalf("after 15 minutes the store remembers %d producers, want only the steady one", m.store.ProducerCount())
	}
	if m.ok(m.store.Delete(quiet)); m.store.ProducerCount() != 0 {
		t.Fatalf("%d producers outlive their log", m.store.ProducerCount())
	}
}

func TestAFollowerFarPastItsLimitForgetsTheOldest(t *testing.T) {
	m, _, flooded := newCrowdedMachine(t, 60)
	if m.store.Maintain(); m.store.ProducerCount() > 50 || flooded.KnowsProducer(1) || !flooded.KnowsProducer(60) {
		t.Fatalf("the store remembers %d producers", m.store.ProducerCount())
	}
}
