package broker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/quota"
	"github.com/weirmq/weir/replication"
	"github.com/weirmq/weir/security/acl"
	"github.com/weirmq/weir/storage/producers"
)

const (
	firstProduceWithHints = 10
	firstProduceByID      = 13
)

// produceReply is the answer to a Produce request whose batches are on their way to disk.
type produceReply struct {
	timing
	conn          *conn
	correlationID int32
	response      kmsg.ProduceResponse
	// writes and results hold one entry for each partition, in the request's order.
	writes  []partitionWrite
	results []kmsg.ProduceResponseTopicPartition
	// surplus is what the reply keeps besides its writes, in entries: long names, empty topics and records' errors.
	surplus int
	// unfinished counts the writes that wait, plus one while the request is being handled.
	unfinished atomic.Int32
}

// partitionWrite is one partition's part of a Produce request.
type partitionWrite struct {
	reply     *produceReply
	partition *replication.Partition
	topic     replication.TopicRef
	records   []byte // as sent
	batch     protocol.Batch
	guard     producers.Guard
	err       error
}

var (
	produceReplies = sync.Pool{New: func() any { return new(produceReply) }}
	failedWrite    = kmsg.ProduceResponseTopicPartition{
		BaseOffset: -1, LogAppendTime: -1, LogStartOffset: -1, CurrentLeader: kmsg.NewProduceResponseTopicPartitionCurrentLeader(),
	}
)

// produce appends the request's batches and returns without waiting for the disk. v7 allows zstd,
// v8 adds record errors, v10 leader hints, v12 transactions v2 and v13 topic IDs.
func (n *Node) produce(c *conn, body []byte) error {
	req := &c.produceRequest
	if err := c.decode(req, body); err != nil {
		return err
	}
	defer forget(&req.Topics) // They point into the connection's buffer.
	reply := produceReplies.Get().(*produceReply)
	reply.begin(c, req)
	c.producers.order.beginRequest()
	if c.usage != nil {
		c.usage.charge(quota.Produce, float64(c.usage.bytes))
		reply.response.ThrottleMillis = c.usage.throttleMillis()
	}
	n.validateWrites(c, req, reply)
	if req.TransactionID != nil {
		n.verifyWrites(c.ctx, req, reply.writes)
	}
	if req.Acks == 0 {
		reply.append(req, c.now)
		return reply.dismiss()
	}
	if err := c.replies.add(reply); err != nil {
		return err
	}
	reply.append(req, c.now)
	if reply.unfinished.Add(-1) == 0 {
		c.replies.flush()
	}
	return nil
}

func (r *produceReply) begin(c *conn, req *kmsg.ProduceRequest) {
	count := 0
	for i := range req.Topics {
		count += len(req.Topics[i].Partitions)
	}
	r.conn, r.correlationID, r.timing = c, c.header.CorrelationID, c.timing()
	r.response = kmsg.ProduceResponse{Version: req.Version, Topics: r.response.Topics[:0]}
	r.writes, r.results = slices.Grow(r.writes[:0], count), slices.Grow(r.results[:0], count)
	r.surplus = 0
	r.unfinished.Store(1)
}

func (n *Node) validateWrites(c *conn, req *kmsg.ProduceRequest, reply *produceReply) {
	finder, nowMs, swelling := n.findTopics(c.ctx), c.now.UnixMilli(), 0
	refused := n.authorizeTransaction(&c.call, req)
	for i := range req.Topics {
		asked, first := &req.Topics[i], len(reply.results)
		ref := replication.TopicRef{Name: asked.Topic, ID: asked.TopicID, ByID: req.Version >= firstProduceByID}
		if reply.surplus += len(asked.Topic) / nameBytesPerEntry; len(asked.Partitions) == 0 {
			reply.surplus++
		}
		var topic *replication.Topic
		denied := refused
		for j := range asked.Partitions {
			index := asked.Partitions[j].Partition
			if denied == nil && !topic.Has(index) {
				topic, denied = finder.permitted(&c.call, acl.Write, ref, index)
			}
			w := partitionWrite{reply: reply, topic: ref, records: asked.Partitions[j].Records}
			w.partition, w.err = topic.Locate(ref, index, finder.unsure)
			result := failedWrite
			result.Partition = index
			switch records := asked.Partitions[j].Records; {
			case denied != nil:
				w.err = denied
			case !topic.Has(index):
			case req.Acks < -1 || req.Acks > 1:
				w.err = kerr.InvalidRequiredAcks
			case protocol.IsInternalTopic(topic.Name):
				w.err = protocol.Errorf(kerr.InvalidTopicException, "only a coordinator may write to %s", topic.Name)
			case topic.Mirror != nil: // before its transaction could enrol the partition
				w.err = replication.ErrMirrored(topic.Name)
			case w.err == nil && swelling > 0 && !c.maySwell(swelling):
				w.err = errSwollen
			case w.err == nil:
				w.batch, w.err = protocol.ValidateProduced(records, req.Version, w.partition.Config(), nowMs)
				if w.err != nil && refusedForContents(records, w.err) {
					result.LogStartOffset = w.partition.Log().Offsets().Start
				}
				grown := c.holdSwelling(w.swelling(records))
				if swelling += grown; w.err != nil {
					reply.surplus += grown / entryBytes
				}
				if w.err == nil && w.batch.IsTransactional() { // Verifying it takes room already.
					w.err = c.producers.admit(w.partition, w.batch, c.now)
				}
			}
			reply.writes, reply.results = append(reply.writes, w), append(reply.results, result)
		}
		reply.response.Topics = append(reply.response.Topics,
			kmsg.ProduceResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: reply.results[first:]})
	}
}

func (n *Node) authorizeTransaction(c *call, req *kmsg.ProduceRequest) error {
	switch {
	case req.TransactionID != nil && n.acls == nil, !hasTransactionalBatch(req):
		return nil
	case req.TransactionID == nil:
		return protocol.Errorf(kerr.TransactionalIDAuthorizationFailed, "the request has a transactional batch and no transactional ID")
	}
	return n.authorize(c, acl.Write, acl.TransactionalID(*req.TransactionID))
}

func hasTransactionalBatch(req *kmsg.ProduceRequest) bool {
	for i := range req.Topics {
		for j := range req.Topics[i].Partitions {
			if b, _, err := protocol.NextBatch(req.Topics[i].Partitions[j].Records); err == nil && b.IsTransactional() {
				return true
			}
		}
	}
	return false
}

// refusedForContents picks out the refusals that Kafka sends with the log start offset.
func refusedForContents(records []byte, refusal error) bool {
	_, rest, err := protocol.NextBatch(records)
	return err == nil && len(rest) == 0 && (errors.Is(refusal, kerr.InvalidRecord) || errors.Is(refusal, kerr.InvalidTimestamp))
}

func (r *produceReply) append(req *kmsg.ProduceRequest, now time.Time) {
	options := replication.AppendOptions{Origin: producers.FromClient, AllReplicas: req.Acks == -1, LeaderEpoch: -1}
	if options.AllReplicas {
		options.Deadline = now.Add(time.Duration(req.TimeoutMillis) * time.Millisecond)
	}
	// Counting every write as waiting first keeps one that ends early from finishing the reply.
	c, notWaiting := r.conn, int32(len(r.writes))
	r.unfinished.Add(notWaiting)
	for i := range r.writes {
		w, result := &r.writes[i], &r.results[i]
		records, batch := w.records, w.batch
		w.records, w.batch = nil, nil // The reply outlives their memory.
		err := w.err
		if err == nil && w.partition.Log().Throttle(c.ctx) != nil {
			err = kerr.NotLeaderForPartition // The connection is ending, and every client tries again after this error.
		}
		if err == nil {
			err = cmp.Or(c.producers.order.admit(w.topic, result.Partition, batch), c.producers.admit(w.partition, batch, now))
		}
		if err != nil {
			w.err = err
			c.producers.order.noteRefusal(w.topic, result.Partition, records, err)
			continue
		}
		if options.Guard = w.guard; req.Acks != 0 {
			options.Waiter = w
		}
		appended, err := w.partition.Append(batch, options)
		result.LogStartOffset = w.partition.Log().Offsets().Start
		if err != nil {
			w.err = err
			c.producers.order.noteRefusal(w.topic, result.Partition, records, err)
			continue
		}
		notWaiting--
		result.BaseOffset = appended.BaseOffset
		if w.partition.Config().LogAppendTime || appended.Duplicate {
			result.LogAppendTime = appended.Timestamp
		}
	}
	r.unfinished.Add(-notWaiting)
}

// Done implements replication.Waiter.
func (w *partitionWrite) Done(err error) {
	reply, queue := w.reply, &w.reply.conn.replies // Once finished, the reply may be reused at any time.
	if w.err = err; reply.unfinished.Add(-1) == 0 {
		queue.ready.add(queue)
	}
}

func (r *produceReply) key() kmsg.Key { return kmsg.Produce }

func (r *produceReply) finished() bool { return r.unfinished.Load() == 0 }

func (r *produceReply) weight() int { return len(r.writes) + 1 + r.surplus }

// encode adds the finished reply to out and recycles it.
func (r *produceReply) encode(out *protocol.Output) {
	if slices.ContainsFunc(r.writes, func(w partitionWrite) bool { return w.err != nil }) {
		r.describeFailures()
	}
	out.AddResponse(r.correlationID, &r.response)
	r.recycle()
}

func (r *produceReply) describeFailures() {
	hints := leaderHints{node: r.conn.node, listener: r.conn.listenerName}
	writes := r.writes
	for _, topic := range r.response.Topics {
		ref := replication.TopicRef{Name: topic.Topic, ID: topic.TopicID, ByID: r.response.Version >= firstProduceByID}
		for i := range topic.Partitions {
			if result, err := &topic.Partitions[i], writes[i].err; err != nil {
				describeFailure(result, err)
				r.meter.countProduceError(result.ErrorCode)
				if r.response.Version >= firstProduceWithHints {
					result.CurrentLeader.LeaderID, result.CurrentLeader.LeaderEpoch = hints.leader(ref, result.Partition, result.ErrorCode)
				}
			}
		}
		writes = writes[len(topic.Partitions):]
	}
	for _, b := range hints.brokers {
		r.response.Brokers = append(r.response.Brokers, kmsg.ProduceResponseBroker{NodeID: b.id, Host: b.host, Port: b.port, Rack: b.rack})
	}
}

func describeFailure(result *kmsg.ProduceResponseTopicPartition, err error) {
	result.ErrorCode, result.ErrorMessage = protocol.CodeOf(err), protocol.MessageOf(err)
	result.BaseOffset, result.LogAppendTime = -1, -1
	if errors.Is(err, kerr.NotLeaderForPartition) {
		result.LogStartOffset = -1 // Only the leader can vouch for it.
	}
	if faults, ok := errors.AsType[*protocol.RecordErrors](err); ok {
		for _, fault := range faults.Records {
			result.ErrorRecords = append(result.ErrorRecords,
				kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: fault.Index, ErrorMessage: &fault.Message})
		}
	}
}

// dismiss ends an acks=0 request. Closing the connection is the only way to tell its client of a failure.
func (r *produceReply) dismiss() error {
	defer r.recycle()
	r.observe()
	for i := range r.writes {
		if err := r.writes[i].err; err != nil {
			r.meter.countProduceError(protocol.CodeOf(err))
			return fmt.Errorf("a write with acks=0 failed: %w", err)
		}
	}
	return nil
}

func (r *produceReply) recycle() {
	clear(r.writes)
	r.conn = nil
	produceReplies.Put(r)
}
