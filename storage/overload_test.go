package storage

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/storage/producers"
	"github.com/weirmq/weir/storage/vfs"
)

func TestReadersThatNeverFinishKeepOnlySoMuchOfTheTail(t *testing.T) {
	m := newMachine(t, 1)
	l := m.create("t", m.topic(1<<30))
	var held []protocol.Span
	var want []byte
	for offset := int64(0); offset < 400; offset += 2 {
		want = append(want, m.ack(l, 100, int(m.limits.ChunkBytes))[0]...)
		var err error
		held, _, err = l.Read(offset, offset+1, 1<<20, true, held)
		m.ok(err)
		m.store.Maintain()
	}
	pinned := map[*chunk]bool{}
	for _, span := range held {
		if c, ok := span.Pin.(*chunk); ok {
			pinned[c] = true
		}
	}
	if size := int64(len(pinned)) * m.limits.ChunkBytes; size > 2*m.limits.CacheBytes {
		t.Fatalf("readers of %d bytes keep %d, with a cache of %d", len(want), size, m.limits.CacheBytes)
	}
	if !bytes.Equal(drain(held), want) {
		t.Fatal("the readers' bytes changed")
	}
	spans, _, err := l.Read(399, 400, 1<<20, true, nil)
	m.ok(err)
	if _, shared := spans[0].Pin.(*chunk); !shared {
		t.Fatal("reads still copy after the slow readers have gone")
	}
}

func TestAHungDirectoryRefusesItsOwnWritersAndHoldsBackNoOthers(t *testing.T) {
	m := newMachine(t, 1, "/a", "/b")
	stuck, healthy := m.create("t", m.topic(1<<30)), m.create("u", m.topic(1<<30))
	want := m.add(stuck, int(m.limits.backlogBytes()+m.limits.ChunkBytes))
	m.disk.SetFault(func(vfs.Op, string) error {
		m.disk.SetFault(nil)
		m.now = m.now.Add(m.broker.LogDirFailureTimeout + time.Second)
		if _, err := healthy.Append(m.batch(noProducer, 1, 1), 0, producers.FromClient, 0); err != nil || m.store.Throttle(endedContext(t)) != nil {
			t.Errorf("a writer to the healthy directory is held back (append: %v)", err)
		}
		if _, err := stuck.Append(m.batch(noProducer, 1, 1), 0, producers.FromClient, 0); !errors.Is(err, kerr.KafkaStorageError) {
			t.Errorf("an append to the hung directory gave %v", err)
		}
		return nil
	})
	m.store.Commit()
	want = append(want, m.ack(stuck, 10)...)
	m.expect(stuck, want)
}

func TestABusyDirectoryHoldsBackOnlyItsOwnWriters(t *testing.T) {
	m := newMachine(t, 1, "/a", "/b")
	busy, idle := m.create("t", m.topic(1<<30)), m.create("u", m.topic(1<<30))
	m.add(busy, int(m.limits.backlogBytes()+m.limits.ChunkBytes))
	if busy.Throttle(endedContext(t)) == nil {
		t.Error("a writer got past a full backlog")
	}
	m.ok(idle.Throttle(endedContext(t)))
}
