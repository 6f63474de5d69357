package simulator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/coordinator/share"
	"github.com/weirmq/weir/simulator/history"
)

// queueWorker is one session of a share consumer. It stays with one process, leader or not, until something fails.
// After the faults it also leaves one that has nothing for it, since a real consumer would be asking every leader.
type queueWorker struct {
	*task
	broker     *process
	connection share.Connection
	member     string
	epoch      int32
	held       map[*partition][]heldOffset
}

type heldOffset struct {
	offset   int64
	gap      bool
	delivery *history.Delivery // nil unless the partition is judged
}

func work(t *task) {
	for ; !t.queue.drained; t.backOff() {
		p := t.processOf(t.route(pick(t.simulation, t.queue.partitions...)))
		if p == nil || !p.serving || t.clients.idle {
			continue
		}
		t.queue.members++
		w := &queueWorker{task: t, broker: p, member: "m" + strconv.Itoa(t.queue.members), held: map[*partition][]heldOffset{}}
		w.notef("%s connects to node %d", w.member, p.id)
		for rounds := 1 + t.random.IntN(20); rounds > 0 && !t.queue.drained && w.exchange() == nil; rounds-- {
			if !t.faulty && len(w.held) == 0 {
				break
			}
			if t.faulty && t.chance(0.03) {
				t.sleep(t.between(lockDuration/2, 2*lockDuration))
			}
			t.sleep(t.between(0, t.shape.thinkTime/4))
		}
		w.die()
	}
}

// die leaves records unacknowledged. The broker may never see the connection close.
func (w *queueWorker) die() {
	for _, p := range w.queue.partitions {
		w.judge(p, func() history.Verdict { return history.Abandon })
	}
	if !w.faulty || w.chance(0.7) {
		w.send(w.broker.host, event{run: func() { w.connection.Close(w.broker.clock()) }})
	}
}

func (w *queueWorker) verdict() history.Verdict {
	if w.faulty && w.chance(0.15) {
		return pick(w.simulation, history.Release, history.Release, history.Reject)
	}
	return history.Accept
}

func (w *queueWorker) judge(p *partition, choose func() history.Verdict) (acks []kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch) {
	for _, held := range w.held[p] {
		verdict := choose()
		if held.delivery != nil {
			w.queue.histories[p].Judging(held.delivery, verdict)
		}
		if held.gap && verdict != history.Renew {
			verdict = history.Verdict(share.Gap)
		}
		if n := len(acks); n == 0 || acks[n-1].LastOffset+1 != held.offset {
			acks = append(acks, kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{FirstOffset: held.offset})
		}
		last := &acks[len(acks)-1]
		last.LastOffset, last.AcknowledgeTypes = held.offset, append(last.AcknowledgeTypes, int8(verdict))
	}
	return acks
}

// exchange renews all that the worker holds, or else gives its verdicts and fetches more.
func (w *queueWorker) exchange() error {
	req := &kmsg.ShareFetchRequest{Version: 2, GroupID: new(queueGroup), MemberID: &w.member, ShareSessionEpoch: w.epoch}
	choose := func() history.Verdict { return history.Renew }
	if req.IsRenewAck = len(w.held) > 0 && w.chance(0.1); !req.IsRenewAck {
		choose, req.MaxWaitMillis, req.MinBytes, req.MaxBytes = w.verdict, 300, pick[int32](w.simulation, 1, 1, 500), pick[int32](w.simulation, 500, 1<<20, 1<<20)
		req.MaxRecords, req.BatchSize, req.ShareAcquireMode = pick[int32](w.simulation, 2, 20, 500), 5, pick[int8](w.simulation, 0, 1)
	}
	asked, sentAt, judged := map[*partition]history.Moment{}, w.now, w.held
	for _, p := range w.queue.partitions {
		req.Topics = append(req.Topics, kmsg.ShareFetchRequestTopic{
			TopicID: p.id.Topic, Partitions: []kmsg.ShareFetchRequestTopicPartition{{Partition: p.id.Index, AcknowledgementBatches: w.judge(p, choose)}},
		})
		if h := w.queue.histories[p]; h != nil {
			asked[p] = h.Now()
		}
	}
	resp, err := exchange(w.task, w.broker.host, 2*requestTimeout, nil, func(t *task) (*kmsg.ShareFetchResponse, error) { return w.serve(t, req) })
	if err != nil {
		return err
	}
	if w.epoch++; !req.IsRenewAck {
		w.held = map[*partition][]heldOffset{}
	}
	refused := 0
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			reply := &topic.Partitions[i]
			p := w.partitionByID(topic.TopicID, reply.Partition)
			w.takeReceipt(p, judged[p], kerr.ErrorForCode(reply.AcknowledgeErrorCode), sentAt)
			w.takeRecords(p, reply, history.Delivery{Member: w.member, Asked: asked[p], Received: w.now, HeldUntil: sentAt + lockDuration})
			if err := kerr.ErrorForCode(reply.ErrorCode); err != nil && !retriable(err) {
				w.fail(fmt.Errorf("%s cannot fetch %s: %w", w.member, p, err))
			} else if err != nil {
				refused++
			}
		}
	}
	if refused == len(w.queue.partitions) {
		return kerr.NotLeaderForPartition
	}
	return nil
}

// serve runs on the broker.
func (w *queueWorker) serve(t *task, req *kmsg.ShareFetchRequest) (*kmsg.ShareFetchResponse, error) {
	p, flips := w.broker, w.counts["bit flipped"]
	r := p.shares.BeginFetch(req, share.Caller{Connection: &w.connection, MayRead: func(string) bool { return true }, Unsure: true}, p.clock())
	for !r.Poll(p.clock()) {
		changed := r.Changed()
		t.awaitFor(r.Deadline().Sub(p.clock()), func() bool { return len(changed) > 0 })
	}
	err, records := kerr.ErrorForCode(r.Response.ErrorCode), r.Records
	for _, topic := range r.Response.Topics {
		for i := range topic.Partitions {
			var data buffer
			err = errors.Join(err, data.readSpans(records[0]))
			topic.Partitions[i].Records, records = data.bytes, records[1:]
		}
	}
	if p.rots() && w.counts["bit flipped"] != flips {
		// The records were checked before the wait. A real node sends them from its page cache, which
		// the simulated disk lacks, so this reply is lost instead.
		err = errors.Join(err, errRefused)
	}
	return &r.Response, err
}

func (w *queueWorker) takeReceipt(p *partition, judged []heldOffset, err error, sentAt time.Duration) {
	if len(judged) > 0 {
		w.notef("%s: verdicts on %s from %d to %d: %v", w.member, p, judged[0].offset, judged[len(judged)-1].offset, err)
	}
	switch {
	case errors.Is(err, kerr.InvalidRecordState):
		w.counts["verdict of a former holder refused"]++
	case err != nil && !retriable(err):
		w.fail(fmt.Errorf("%s cannot acknowledge %s: %w", w.member, p, err))
	case err == nil:
		for _, held := range judged {
			if held.delivery != nil {
				w.counts["verdict confirmed"]++
				w.queue.histories[p].Confirmed(held.delivery)
				held.delivery.HeldUntil = sentAt + lockDuration // It counts only after a renewal.
			}
		}
	}
}

func (w *queueWorker) takeRecords(p *partition, reply *kmsg.ShareFetchResponseTopicPartition, d history.Delivery) {
	reading := w.beginReading(p, history.Read{Reader: w.member}, nil)
	w.fail(reading.addAll(reply.Records))
	for _, acquired := range reply.AcquiredRecords {
		w.notef("%s acquires %s from %d to %d, delivery %d", w.member, p, acquired.FirstOffset, acquired.LastOffset, acquired.DeliveryCount)
		for offset := acquired.FirstOffset; offset <= acquired.LastOffset; offset++ {
			i, found := slices.BinarySearchFunc(reading.Records, offset, func(r history.Record, offset int64) int { return cmp.Compare(r.Offset, offset) })
			held := heldOffset{offset: offset, gap: !found}
			if h := w.queue.histories[p]; h != nil && found {
				d.Record, d.Count = reading.Records[i], int(acquired.DeliveryCount)
				held.delivery, w.queue.offsets[d.Value] = h.Delivered(d), offset
			}
			w.held[p] = append(w.held[p], held)
		}
	}
}
