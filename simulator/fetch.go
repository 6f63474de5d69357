package simulator

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/security"
)

// fetched is a response whose records lie in a buffer that is to be recycled.
type fetched struct {
	*kmsg.FetchResponse
	*buffer
}

// buffer comes back at the end of the run if its message is lost.
type buffer struct{ bytes []byte }

func (sim *Simulator) takeBuffer() (b *buffer) {
	if last := len(sim.spareBuffers) - 1; last >= 0 {
		b, sim.spareBuffers = sim.spareBuffers[last], sim.spareBuffers[:last]
	} else {
		b = new(buffer)
		sim.buffers = append(sim.buffers, b)
	}
	b.bytes = b.bytes[:0]
	return b
}

func (sim *Simulator) recycle(b *buffer) {
	if b != nil {
		sim.spareBuffers = append(sim.spareBuffers, b)
	}
}

// transmit passes a message through its encoding. The copy must keep no bytes of it.
func (s *simulation) transmit(message interface{ AppendTo([]byte) []byte }, to interface{ ReadFrom([]byte) error }) {
	s.value = message.AppendTo(s.value[:0])
	s.fail(to.ReadFrom(s.value))
}

// fetch sends req to a node. As on a real connection, the records travel beside the encoded response.
func fetch(t *task, node int32, req *kmsg.FetchRequest, timeout time.Duration) (fetched, error) {
	received := &kmsg.FetchRequest{Version: req.Version}
	t.transmit(req, received)
	return call(t, node, timeout, func(t *task, p *process) (resp fetched, err error) {
		f := p.replicas.BeginFetch(received, security.Principal{}, true, p.clock())
		for !f.Poll(p.clock()) {
			changed := f.Changed()
			t.awaitFor(f.Deadline().Sub(p.clock()), func() bool { return len(changed) > 0 })
		}
		defer f.Close()
		resp = fetched{&kmsg.FetchResponse{Version: received.Version}, t.takeBuffer()}
		t.transmit(&f.Response, resp.FetchResponse)
		records := f.Records
		for _, topic := range resp.Topics {
			for i := range topic.Partitions {
				start := len(resp.bytes)
				err = errors.Join(err, resp.readSpans(records[0]))
				topic.Partitions[i].RecordBatches, records = slices.Clip(resp.bytes[start:]), records[1:]
			}
		}
		return resp, err
	})
}

func (b *buffer) readSpans(spans []protocol.Span) error {
	defer protocol.ReleaseSpans(spans)
	b.bytes = slices.Grow(b.bytes, protocol.SpansLen(spans))
	for _, span := range spans {
		if span.File == nil {
			b.bytes = append(b.bytes, span.Bytes...)
			continue
		}
		start := len(b.bytes)
		b.bytes = b.bytes[:start+span.Length]
		if _, err := span.File.ReadAt(b.bytes[start:], span.Offset); err != nil {
			return err
		}
	}
	return nil
}

func (p *process) startFetchers(t *task) {
	for started := 0; ; started++ {
		t.await(func() bool { return len(p.replicas.Fetchers()) > started })
		fetcher := p.replicas.Fetchers()[started]
		p.spawn(func(t *task) {
			for {
				p.replicate(t, fetcher)
			}
		})
	}
}

func (p *process) replicate(t *task, fetcher *replication.Fetcher) {
	req, retryAt := fetcher.NextRequest(p.clock())
	if req == nil {
		changed := func() bool { return len(fetcher.Changed()) > 0 }
		if retryAt.IsZero() {
			t.await(changed)
		} else if !t.awaitFor(retryAt.Sub(p.clock()), changed) {
			return
		}
		<-fetcher.Changed()
		return
	}
	resp, err := fetch(t, fetcher.Leader, req, p.settings.ReplicaSocketTimeout)
	defer t.recycle(resp.buffer)
	if err != nil {
		fetcher.Fail(err, p.clock())
		return
	}
	for _, topic := range resp.Topics {
		for _, reply := range topic.Partitions {
			if reply.DivergingEpoch.EndOffset >= 0 || reply.ErrorCode == kerr.OffsetOutOfRange.Code {
				t.await(p.filesFree)
				t.activity = "a truncation"
				p.perhapsStopWithin(0.15, 8)
				p.counts["follower diverged"]++
				p.notef("%s diverges from node %d, which starts at %d: %+v",
					p.partitionByID(topic.TopicID, reply.Partition), fetcher.Leader, reply.LogStartOffset, reply.DivergingEpoch)
			}
		}
	}
	fetcher.Handle(resp.FetchResponse, p.clock())
	t.activity = ""
}
