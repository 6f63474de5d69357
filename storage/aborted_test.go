package storage

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
)

func TestRecordsDeletedDuringAReadDoNotPassForCommitted(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(100))
	m.transaction(l, 7, 0)
	m.ackBatch(l, protocol.MarkerBatch(7, 0, false, 0, 1))
	m.ack(l, 1)
	if aborted := must(l.AbortedInRead(0, 2)); len(aborted) != 1 {
		t.Fatalf("the aborted transactions are %v", aborted)
	}
	m.ok(l.AdvanceStart(2))
	m.ok(m.store.Checkpoint())
	if aborted, err := l.AbortedInRead(0, 2); !errors.Is(err, kerr.OffsetOutOfRange) {
		t.Fatalf("after their deletion the answer is %v and %v", aborted, err)
	}
}
