package simulator

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/simulator/history"
)

const maxBatchRecords = 3

var errDeleted = errors.New("the topic was deleted")

type clients struct {
	idle, finishing bool
	// busy holds the writers that have yet to finish, with the last error of each.
	busy      map[string]error
	consumers []*consumer
	registers []register
	written   int64 // makes each value and committed offset unique
}

// writer is a client that changes something.
type writer struct {
	*task
	name string
}

func (s *simulation) startClients() {
	s.clients.busy = map[string]error{}
	for _, p := range s.writable {
		s.startProducer(p)
	}
	s.startWriter("hasty", writer.produceHastily)
	s.clients.registers = append(s.clients.registers, s.registerOf("group"), s.registerOf("txn-a"), s.registerOf("txn-b"))
	s.startWriter("group", func(w writer) { w.repeat(func() bool { return w.commitOffset(w.registerOf(w.name)) }) })
	if s.shape.group != noGroup {
		s.startMembers()
	}
	s.startWriter("txn-a", writer.transact)
	s.startWriter("txn-b", writer.transact)
	for _, n := range s.nodes {
		s.startConsumer(n.id, true)
		s.startConsumer(n.id, false)
	}
}

func (s *simulation) startProducer(p *partition) {
	s.startWriter("producer-"+p.label, func(w writer) { w.produceIdempotently(p) })
	if p.name.Topic == transientTopic { // No life may see the offsets of another.
		r := register{transientTopic, p}
		s.clients.registers = append(s.clients.registers, r)
		s.startWriter(r.String(), func(w writer) {
			w.fetchOffset(r)
			w.repeatFor(p, func() bool { return w.commitOffset(r) })
		})
	}
}

func (s *simulation) startWriter(name string, run func(writer)) {
	s.clients.busy[name] = nil
	s.newHost(clientAddress).spawn(func(t *task) {
		run(writer{t, name})
		delete(s.clients.busy, name)
	})
}

func (s *simulation) writersFinished() error {
	for _, name := range slices.Sorted(maps.Keys(s.clients.busy)) {
		return errors.Join(fmt.Errorf("%s is stuck", name), s.clients.busy[name])
	}
	return nil
}

// repeat does rounds of work until one that began after the faults has succeeded.
func (w writer) repeat(round func() bool) { w.repeatFor(nil, round) }

// repeatFor also ends once p, which may be nil, is deleted.
func (w writer) repeatFor(p *partition, round func() bool) {
	for p == nil || !p.deleted {
		w.sleep(w.between(0, w.shape.thinkTime))
		for w.clients.idle {
			w.backOff()
		}
		if last := w.clients.finishing; round() && last {
			return
		}
	}
}

// route returns the partition's leader according to any broker, whose metadata may be stale.
func (s *simulation) route(partition *partition) int32 {
	if p := pick(s, s.nodes...).process; p != nil {
		return p.leaderOf(partition)
	}
	return -1
}

// insist repeats a request to a partition's leader for as long as a real client would.
func insist[R any](w writer, partition *partition, serve func(*task, *process) (R, error)) (R, error) {
	for {
		value, err := call(w.task, w.route(partition), requestTimeout, serve)
		if !retriable(err) {
			return value, err
		}
		if partition.deleted {
			return value, errDeleted
		}
		w.clients.busy[w.name] = err
		w.backOff()
	}
}

func (t *task) backOff() { t.sleep(t.between(5*time.Millisecond, 150*time.Millisecond)) }

// retriable includes a gap in sequences, which a batch meets if it overtakes another or reaches a
// deposed leader. A gap that is a loss stays, and the writer is then found to be stuck.
func retriable(err error) bool {
	return errors.Is(err, errRefused) || errors.Is(err, errTimedOut) || kerr.IsRetriable(err) ||
		errors.Is(err, kerr.ConcurrentTransactions) || errors.Is(err, kerr.OutOfOrderSequenceNumber)
}

// batch is records on their way to a partition.
type batch struct {
	partition *partition
	bytes     protocol.Batch
	writes    []*history.Write
	within    *transactor // nil outside a transaction
}

// newBatch makes up records that are like template.
func (w writer) newBatch(p *partition, header protocol.BatchHeader, template history.Write) *batch {
	b := &batch{partition: p}
	builder := &w.builder
	builder.Reset(header)
	for range 1 + w.random.IntN(maxBatchRecords) {
		template.Key, template.Value = "k"+strconv.Itoa(w.random.IntN(12)), ""
		var value []byte
		// Only its acknowledgement tells which write a tombstone is, so it must be sure to get one.
		if p.policy != history.Compact || template.Txn != nil || template.Producer == "" || !w.chance(0.3) {
			value, template.Value = w.newValue()
		}
		builder.Add(w.wallClock().UnixMilli(), []byte(template.Key), value)
		b.writes = append(b.writes, w.history.Sending(p.label, template))
	}
	b.bytes = slices.Clone(builder.Finish())
	return b
}

func (w writer) acknowledge(b *batch, offset int64) {
	w.notef("%s: %s is at offset %d of %s", w.name, b.writes[0].Value, offset, b.partition)
	w.counts["batch acknowledged"]++
	for i, write := range b.writes {
		w.history.Acknowledged(write, offset+int64(i))
	}
}

// deliver sends a batch with acks=all until it gets a definite answer.
func (w writer) deliver(b *batch) error {
	offset, err := insist(w, b.partition, func(t *task, p *process) (int64, error) {
		offset, err := p.produce(t, b, true)
		if b.within != nil && !b.within.v2 && b.partition.policy != history.Keep && errors.Is(err, kerr.OutOfOrderSequenceNumber) {
			return 0, errAbandoned // A replica that was copied late may know the producer only by a marker.
		}
		return offset, err
	})
	if err == nil {
		w.acknowledge(b, offset)
	}
	return err
}

func (w writer) failUnlessDeleted(err error) {
	if !errors.Is(err, errDeleted) {
		w.fail(err)
	}
}

// produceIdempotently keeps several batches in flight where the log keeps what recognises each.
func (w writer) produceIdempotently(p *partition) {
	id, err := insist(w, p, func(_ *task, p *process) (int64, error) {
		if id, ok := p.takeProducerID(); ok {
			return id, nil
		}
		return 0, kerr.CoordinatorLoadInProgress
	})
	w.failUnlessDeleted(err)
	header := protocol.BatchHeader{ProducerID: id}
	w.repeatFor(p, func() bool {
		count, delivered := 1, 0
		if p.policy == history.Keep && header.BaseSequence > 0 {
			count += w.random.IntN(5)
		}
		for i := range count {
			b := w.newBatch(p, header, history.Write{Producer: w.name})
			header.BaseSequence += int32(len(b.writes))
			w.spawn(func(t *task) {
				t.sleep(time.Duration(i) * t.shape.latency / 2)
				w.failUnlessDeleted(writer{t, w.name}.deliver(b))
				delivered++
			})
		}
		w.await(func() bool { return delivered == count })
		return true
	})
}

// produceHastily writes with acks=1 and never retries. In a cluster that promises nothing, but it
// leaves deposed leaders with records to truncate.
func (w writer) produceHastily() {
	w.repeat(func() bool {
		b := w.newBatch(pick(w.simulation, w.writable...), protocol.BatchHeader{ProducerID: -1, ProducerEpoch: -1, BaseSequence: -1}, history.Write{})
		offset, err := call(w.task, w.route(b.partition), requestTimeout, func(t *task, p *process) (int64, error) { return p.produce(t, b, false) })
		if err == nil && w.shape.nodes == 1 {
			w.acknowledge(b, offset)
		}
		return err == nil
	})
}
