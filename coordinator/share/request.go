package share

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/async"
	groups "github.com/weirmq/weir/coordinator/group"
	"github.com/weirmq/weir/protocol"
	"github.com/weirmq/weir/replication"
)

const recordLimitMode = 1

// Caller is who sent a request.
type Caller struct {
	Connection *Connection
	// MayRead says whether the caller may read a topic. It must not call the manager.
	MayRead func(topic string) bool
	// Unsure means that the node's metadata may lag, so a topic it has not heard of may exist.
	Unsure bool
}

// Request is one ShareFetch or ShareAcknowledge in progress. Call Poll until it returns true, waiting between
// calls for Changed or Deadline, and then send Response and Records. To give up before that, call Abandon.
type Request struct {
	// Response lacks the records. Records[i] belongs to its i-th partition, and the caller takes over the pins.
	Response kmsg.ShareFetchResponse
	Records  [][]protocol.Span

	group   *group
	session *session // nil if the request was refused as a whole
	caller  Caller
	wake    chan struct{}

	want               appetite
	minBytes, maxBytes int
	sources            []source
	receipts           []receipt

	// A request first looks for records, if it wants any, and then waits for its changes to be stored.
	hunting, hungry, awaiting bool
	deadline                  time.Time
	storeTimeout              time.Duration

	// released is set if it returns records. Fetches that were waiting then go first, or one member that fails
	// everything would use up a record's deliveries while the others stood idle.
	released  bool
	dismissed bool // see queue.dismissWaiting
}

// source is a partition that a request fetches from.
type source struct {
	entry *entry
	queue *queue
	err   error

	version uint64 // that reserved picks
	picks   []run
	spans   []protocol.Span
}

// receipt is the outcome of one partition's acknowledgements.
type receipt struct {
	id      protocol.PartitionID
	queue   *queue // nil unless they changed it
	version uint64
	err     error
}

// BeginFetch starts serving req, and keeps no reference to its lists.
func (m *Manager) BeginFetch(req *kmsg.ShareFetchRequest, caller Caller, now time.Time) *Request {
	return m.begin(req, true, caller, now)
}

// BeginAcknowledge is BeginFetch for a ShareAcknowledge, whose reply is Request.Acknowledged.
func (m *Manager) BeginAcknowledge(req *kmsg.ShareAcknowledgeRequest, caller Caller, now time.Time) *Request {
	fetch := &kmsg.ShareFetchRequest{
		Version: req.Version, GroupID: req.GroupID, MemberID: req.MemberID, ShareSessionEpoch: req.ShareSessionEpoch, IsRenewAck: req.IsRenewAck,
	}
	for _, topic := range req.Topics {
		partitions := make([]kmsg.ShareFetchRequestTopicPartition, len(topic.Partitions))
		for i, p := range topic.Partitions {
			partitions[i].Partition = p.Partition
			for _, a := range p.AcknowledgementBatches {
				partitions[i].AcknowledgementBatches = append(partitions[i].AcknowledgementBatches, acknowledgement(a))
			}
		}
		fetch.Topics = append(fetch.Topics, kmsg.ShareFetchRequestTopic{TopicID: topic.TopicID, Partitions: partitions})
	}
	return m.begin(fetch, false, caller, now)
}

func (m *Manager) begin(req *kmsg.ShareFetchRequest, fetching bool, caller Caller, now time.Time) *Request {
	cfg := m.options.Replicas.Config()
	r := &Request{caller: caller, wake: make(chan struct{}, 1), deadline: now, storeTimeout: cfg.OffsetsCommitTimeout}
	r.Response.Version = req.Version
	if err := checkRequest(req, fetching); err != nil {
		return r.refuse(err)
	}
	g := m.lockGroup(*req.GroupID, req.ShareSessionEpoch == OpenEpoch)
	if g == nil {
		return r.refuse(kerr.ShareSessionNotFound)
	}
	defer g.mu.Unlock() // The first Poll sends the acknowledgements, along with what it reserves.
	s, err := g.sessionFor(req, fetching, caller.Connection)
	if errors.Is(err, kerr.ShareSessionLimitReached) {
		r.deadline = now.Add(time.Duration(req.MaxWaitMillis) * time.Millisecond) // or the client would spin
	}
	if err != nil {
		return r.refuse(err)
	}
	r.group, r.session = g, s
	r.Response.AcquisitionLockTimeoutMillis = int32(g.settings().ShareRecordLockDuration.Milliseconds())
	s.advance(r)
	if !fetching || hasAcknowledgements(req) {
		r.acknowledge(req, now)
	}
	switch {
	case req.ShareSessionEpoch == CloseEpoch:
		s.leave(now, true)
	case fetching:
		s.update(req)
		if !req.IsRenewAck {
			r.prepareFetch(req, cfg.FetchMaxBytes, now)
		}
	}
	return r
}

func checkRequest(req *kmsg.ShareFetchRequest, fetching bool) error {
	opening := req.ShareSessionEpoch == OpenEpoch
	var fault string
	switch {
	case req.GroupID == nil || len(*req.GroupID) > groups.MaxIDBytes:
		fault = "the group ID is null or too long"
	case req.MemberID == nil || !groups.IsShareMemberID(*req.MemberID):
		fault = "a member ID takes 1 to 36 characters"
	case req.IsRenewAck && req.MaxBytes|req.MinBytes|req.MaxRecords|req.MaxWaitMillis != 0:
		fault = "a renewal fetches nothing, so its limits and its wait must be 0"
	case req.ShareAcquireMode < 0 || req.ShareAcquireMode > recordLimitMode:
		fault = "the acquire mode is unknown"
	case opening && !fetching:
		return protocol.Errorf(kerr.InvalidShareSessionEpoch, "only a fetch can open a share session")
	case opening && hasAcknowledgements(req):
		fault = "the request that opens a share session cannot acknowledge"
	default:
		return nil
	}
	return protocol.Errorf(kerr.InvalidRequest, "%s", fault)
}

func hasAcknowledgements(req *kmsg.ShareFetchRequest) bool {
	for i := range req.Topics {
		for j := range req.Topics[i].Partitions {
			if len(req.Topics[i].Partitions[j].AcknowledgementBatches) > 0 {
				return true
			}
		}
	}
	return false
}

func (g *group) sessionFor(req *kmsg.ShareFetchRequest, fetching bool, connection *Connection) (s *session, err error) {
	if req.ShareSessionEpoch != OpenEpoch {
		if s, err = g.resume(*req.MemberID, req.ShareSessionEpoch); err != nil {
			return nil, err
		}
	}
	if fetching && req.ShareSessionEpoch != CloseEpoch && !g.manager.fits(s, req) {
		return nil, protocol.Errorf(kerr.ShareSessionLimitReached, "the share sessions of this broker hold %d partitions", g.manager.maxEntries())
	}
	if s == nil {
		return g.open(*req.MemberID, connection)
	}
	return s, nil
}

func (r *Request) refuse(err error) *Request {
	r.Response.ErrorCode, r.Response.ErrorMessage = protocol.CodeOf(err), protocol.MessageOf(err)
	return r
}

func (r *Request) acknowledge(req *kmsg.ShareFetchRequest, now time.Time) {
	tried := false
	for i := range req.Topics {
		asked := &req.Topics[i]
		topic := r.group.manager.options.Replicas.Topic(replication.TopicRef{ID: asked.TopicID, ByID: true})
		for j := range asked.Partitions {
			acks := asked.Partitions[j].AcknowledgementBatches
			out := receipt{id: protocol.PartitionID{Topic: asked.TopicID, Index: asked.Partitions[j].Partition}}
			switch out.err = checkForm(acks, req.IsRenewAck); {
			case topic != nil && out.err != nil:
			case topic != nil && !r.caller.MayRead(topic.Name):
				out.err = kerr.TopicAuthorizationFailed
			case !topic.Has(out.id.Index):
				_, out.err = r.group.locate(out.id, false, r.caller.Unsure)
			case len(acks) > 0:
				out.err, tried = r.apply(&out, acks, req.ShareSessionEpoch == CloseEpoch, now), true
			}
			r.receipts = append(r.receipts, out)
		}
	}
	if !tried { // Only then does Kafka leave out the partitions that had nothing to acknowledge.
		r.receipts = slices.DeleteFunc(r.receipts, func(out receipt) bool { return out.err == nil })
	}
}

func (r *Request) apply(out *receipt, acks []acknowledgement, closing bool, now time.Time) error {
	q := r.group.queues[out.id]
	if q == nil || q.start < 0 {
		_, err := r.group.locate(out.id, true, r.caller.Unsure)
		return cmp.Or(err, protocol.Errorf(kerr.UnknownTopicOrPartition, "the group has fetched nothing of this partition from this broker"))
	}
	if _, ok := q.bounds(); !ok {
		return q.ended
	}
	t := q.terms(now, closing)
	if err := q.acknowledge(r.session.member, acks, t); err != nil {
		return err
	}
	if slices.ContainsFunc(acks, func(a acknowledgement) bool { return slices.Contains(a.AcknowledgeTypes, Release) }) {
		if r.released = true; closing {
			q.dismissWaiting()
		}
	}
	// A renewal changes nothing that is stored, but only a write shows that this node may still grant it.
	out.queue, out.version = q, q.changed()
	r.group.tickBy(now.Add(t.ShareRecordLockDuration))
	return nil
}

// Changed is signalled when polling again may give another result.
func (r *Request) Changed() <-chan struct{} { return r.wake }

// Deadline is when Poll next stops waiting.
func (r *Request) Deadline() time.Time { return r.deadline }

// Hunting reports whether the request is still looking for records.
func (r *Request) Hunting() bool { return r.hunting }

// Bytes returns the size of the records that the request has found.
func (r *Request) Bytes() (bytes int) {
	for i := range r.sources {
		bytes += protocol.SpansLen(r.sources[i].spans)
	}
	return bytes
}

func (r *Request) raise() { async.Wake(r.wake) }

// Poll reports whether the response is ready.
func (r *Request) Poll(now time.Time) bool {
	if r.session == nil {
		return !now.Before(r.deadline)
	}
	r.group.mu.Lock()
	defer r.group.unlock()
	select {
	case <-r.wake:
	default:
	}
	if r.hunting && !r.hunt(now) {
		return false
	}
	if !r.awaiting {
		r.stopHunting()
		r.awaiting, r.deadline = true, now.Add(r.storeTimeout)
		r.eachChange(func(q *queue, _ uint64) { q.awaiting = append(q.awaiting, r) })
	}
	pending := false
	r.eachChange(func(q *queue, version uint64) { pending = pending || q.stored < version && q.ended == nil })
	if pending && now.Before(r.deadline) {
		return false
	}
	r.respond(now)
	r.finish()
	return true
}

// Abandon ends a request that will not be answered. Its acknowledgements stand.
func (r *Request) Abandon() {
	if r.session == nil {
		return
	}
	r.group.mu.Lock()
	defer r.group.unlock()
	r.stopHunting()
	for i := range r.sources {
		r.sources[i].giveBack()
	}
	r.finish()
}

func (r *Request) eachChange(visit func(q *queue, version uint64)) {
	for i := range r.receipts {
		if out := &r.receipts[i]; out.queue != nil {
			visit(out.queue, out.version)
		}
	}
	for i := range r.sources {
		if s := &r.sources[i]; s.version > 0 {
			visit(s.queue, s.version)
		}
	}
}

func (r *Request) finish() {
	r.eachChange(func(q *queue, _ uint64) { q.awaiting = without(q.awaiting, r) })
	if r.session.request == r {
		r.session.request = nil
	}
}
